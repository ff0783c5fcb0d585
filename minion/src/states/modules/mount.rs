//! `mount.mounted`

use std::fs;
use std::path::{Path, PathBuf};

use brine_proto::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::functions::types::HostPath;
use crate::states::arguments::{Line, Number, Texts, Word, yes};
use crate::states::disk::{self, Access, Put, text};
use crate::states::plan::{Plan, Result, State, Step, lack};
use crate::states::scope::{Scope, program};

/// The options that the kernel shows as they were given, whatever the file system.
const VISIBLE: [&str; 9] =
    ["ro", "rw", "nosuid", "nodev", "noexec", "noatime", "nodiratime", "sync", "dirsync"];

/// As in `/etc/fstab` and `/proc/self/mounts`.
fn escape(text: &str) -> String {
    text.chars()
        .map(|c| if " \t\n\\".contains(c) { format!("\\{:03o}", u32::from(c)) } else { c.into() })
        .collect()
}

/// Its real path, if it has one.
fn device_of(name: &str) -> String {
    let by_tag = name.split_once('=').map(|(tag, value)| {
        format!("/dev/disk/by-{}/{}", tag.to_lowercase(), value.trim_matches('"'))
    });
    let real = Some(by_tag.unwrap_or(name.into()))
        .filter(|path| path.starts_with("/dev/"))
        .and_then(|path| fs::canonicalize(path).ok());
    real.map_or(name.trim_end_matches('/').into(), |path| disk::name(&path))
}

/// Mounts a file system, and lists it in `/etc/fstab`. It is remounted if its options there change, or if a flag such as `ro` is not in force.
#[derive(Deserialize, JsonSchema)]
pub struct Mounted {
    /// The mount point.
    name: HostPath,
    /// The device, a `UUID=` or `LABEL=`, or a share.
    device: Line,
    /// The type of the file system.
    fstype: Word,
    /// Its options. Default `defaults`.
    opts: Option<Texts>,
    /// Make the mount point.
    #[serde(default)]
    mkmnt: bool,
    /// If false, only the table is changed.
    #[serde(default = "yes")]
    mount: bool,
    /// If false, the table is left alone.
    #[serde(default = "yes")]
    persist: bool,
    /// The table. Default `/etc/fstab`.
    config: Option<PathBuf>,
    /// The fifth field there. Default 0.
    dump: Option<Number>,
    /// The sixth. Default 0.
    pass_num: Option<Number>,
}

impl Mounted {
    fn options(&self) -> std::result::Result<Vec<String>, String> {
        Ok(self
            .opts
            .as_ref()
            .map(Texts::words)
            .transpose()?
            .filter(|words| !words.is_empty())
            .unwrap_or(vec!["defaults".into()]))
    }

    /// Also tells whether the table had other options.
    fn in_table<'a>(&self, point: &Path, options: &str) -> Result<(Option<Step<'a>>, bool)> {
        let path = self.config.clone().unwrap_or("/etc/fstab".into());
        let number = |number: Option<Number>| number.map_or(0, |number| number.0).to_string();
        let fields = [
            escape(&self.device),
            escape(&disk::name(point)),
            self.fstype.to_string(),
            options.into(),
            number(self.dump),
            number(self.pass_num),
        ];
        let old = text::read(&path)?.unwrap_or_default();
        let mut lines: Vec<&str> = old.lines().collect();
        let is_own = |line: &&str| {
            !line.trim_start().starts_with('#')
                && line
                    .split_whitespace()
                    .nth(1)
                    .is_some_and(|own| Path::new(own) == Path::new(&fields[1]))
        };
        let (line, at) = (
            format!(
                "{}\t\t{}\t{}\t{}\t{} {}",
                fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]
            ),
            lines.iter().position(is_own),
        );
        let had: Vec<&str> = at
            .map(|at| lines[at].split_whitespace().chain(["0", "0"]).take(6).collect())
            .unwrap_or_default();
        match at {
            _ if had == fields => return Ok((None, false)),
            Some(at) => lines[at] = &line,
            None => lines.push(&line),
        }
        let step = Put::text(&path, &text::of_lines(lines))
            .step_as(json!({"persist": if at.is_some() { "update" } else { "new" }}))?;
        Ok((step, had.get(3).is_some_and(|had| *had != options)))
    }

    fn in_kernel<'a>(
        &self,
        scope: &'a Scope,
        point: &Path,
        has_new_options: bool,
    ) -> Result<Vec<Step<'a>>> {
        let (table, options) = (Path::new("/proc/self/mounts"), self.options()?);
        let real = escape(&disk::name(&fs::canonicalize(point).unwrap_or(point.into())));
        let mounts = String::from_utf8_lossy(&fs::read(table).at("read", table)?).into_owned();
        let active = mounts
            .lines()
            .rev()
            .map(|line| line.split(' ').collect::<Vec<_>>())
            .find(|fields| fields.len() > 3 && fields[1] == real);
        let mount = |before: &str| {
            Ok::<_, crate::states::plan::Fault>(program(&["mount"])?.args([
                "-t",
                &self.fstype,
                "-o",
                &format!("{before}{}", options.join(",")),
                "--",
                &self.device,
                &disk::name(point),
            ]))
        };
        let (wanted, mut steps) = (device_of(&self.device), Vec::new());
        // Others, such as `none` and the source of a bind, are not shown as they were given.
        let is_comparable = (wanted.starts_with("/dev/") || wanted.contains(":/"))
            && !options.iter().any(|option| option.ends_with("bind"));
        match active {
            Some(fields)
                if is_comparable
                    && device_of(fields[0]) != escape(&wanted)
                    && fields[0] != "/dev/root" =>
            {
                steps.push(Step::new(
                    json!({"umount": format!("Forced unmount because {} was mounted", fields[0])}),
                    scope.work(program(&["umount"])?.args([disk::name(point)])),
                ));
            }
            Some(fields) => {
                let is_missing = |option: &String| {
                    VISIBLE.contains(&&**option) && !fields[3].split(',').any(|had| had == option)
                };
                let remount = (has_new_options || options.iter().any(is_missing))
                    .then(|| mount("remount,"))
                    .transpose()?;
                return Ok(remount
                    .map(|command| {
                        Step::new(
                            json!({"umount": "Forced remount because options changed"}),
                            scope.work(command),
                        )
                    })
                    .into_iter()
                    .collect());
            }
            None if point.exists() => {}
            None if self.mkmnt => {
                let point = point.to_owned();
                steps.push(Step::new(json!({}), move || {
                    disk::make_folders(&point, Access::default())
                }));
            }
            None => return Err(lack("Mount directory is not present: add `mkmnt: True`.")),
        }
        steps.push(Step::new(json!({"mount": true}), scope.work(mount("")?)));
        Ok(steps)
    }
}

impl State for Mounted {
    fn check(&self) -> std::result::Result<(), String> {
        self.options().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let point = self.name.plain()?;
        let (entry, has_new_options) = if self.persist {
            self.in_table(&point, &self.options()?.join(","))?
        } else {
            (None, false)
        };
        let (steps, name) = (
            if self.mount { self.in_kernel(scope, &point, has_new_options)? } else { Vec::new() },
            point.display(),
        );
        let plan = Plan::settled("Target is in the correct state").or(
            steps,
            format!("{name} would be mounted"),
            "Target was successfully mounted",
        );
        Ok(plan.or(
            entry,
            format!("The entry of {name} in the fstab would be written"),
            "Wrote its entry in the fstab",
        ))
    }
}
