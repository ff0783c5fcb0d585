//! `mount.mounted`

mod active;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brine_exec::Command;
use brine_module_api::arguments::{Line, Number, Texts, Word, yes};
use brine_module_api::disk::{self, Access, Links, Put, Text};
use brine_module_api::state::plan::{Plan, Report, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::{Scope, program};
use brine_module_api::types::HostPath;
use brine_sys::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use active::Active;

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

/// Mounts a file system, and lists it in `/etc/fstab`. It is remounted if its options there change, or if a flag such as `ro` is not in force. NFS and FUSE are unmounted and mounted for that.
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

    /// The step that writes its entry, and the options that the entry has had.
    fn in_table<'a>(&self, point: &Path) -> Result<(Option<Step<'a>>, Option<String>)> {
        let path = self.config.clone().unwrap_or("/etc/fstab".into());
        let number = |number: Option<Number>| number.map_or(0, |number| number.0).to_string();
        let fields = [
            escape(&self.device),
            escape(&disk::name(point)),
            self.fstype.to_string(),
            escape(&self.options()?.join(",")),
            number(self.dump),
            number(self.pass_num),
        ];
        let [device, place, fstype, options, dump, pass] = &fields;
        let line = format!("{device}\t\t{place}\t{fstype}\t{options}\t{dump} {pass}");
        let is_own = |line: &str| {
            let own = line.split_whitespace().nth(1);
            !line.trim_start().starts_with('#') && own.map(Path::new) == Some(Path::new(place))
        };
        let mut text = Text::read(&path)?.unwrap_or_default();
        let found = text.lines().enumerate().find(|(_, line)| is_own(line));
        let Some((at, old)) = found.map(|(at, line)| (at, line.to_owned())) else {
            text.extend([line]);
            return Ok((Put::edit(&path, &text).step_as(json!({"persist": "new"}))?, None));
        };
        let comment = [" #", "\t#"].iter().filter_map(|mark| old.find(mark)).min();
        let (entry, comment) = old.split_at(comment.unwrap_or(old.len()));
        let had: Vec<&str> = entry.split_whitespace().chain(["0", "0"]).take(6).collect();
        if had != fields {
            text.set(at, &format!("{line}{comment}"));
        }
        let step = Put::edit(&path, &text).step_as(json!({"persist": "update"}))?;
        Ok((step, had.get(3).map(|options| options.to_string())))
    }

    fn mount_command(&self, point: &Path, options: &str) -> Result<Command> {
        let words = ["-t", &self.fstype, "-o", options, "--", &self.device, &disk::name(point)];
        Ok(program(&["mount"])?.args(words))
    }

    /// The table of mounts does not show the source of a bind, but both paths lead to one inode.
    fn is_other_bound(&self, point: &Path) -> Result<bool> {
        let source = Path::new(&*self.device);
        // A bind hides a source that lies below its own mount point.
        if source.starts_with(point) {
            return Ok(false);
        }
        let identity =
            |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).at("find", path);
        Ok(identity(source)? != identity(point)?)
    }

    fn is_other_device(&self, active: &Active, point: &Path) -> Result<bool> {
        if active::is_bind(&self.options()?) {
            return self.is_other_bound(point);
        }
        let wanted = device_of(&self.device);
        // Others, such as `none`, are not shown as they were given.
        let is_comparable = wanted.starts_with("/dev/") || wanted.contains(":/");
        Ok(is_comparable
            && device_of(&active.device) != escape(&wanted)
            && active.device != "/dev/root")
    }

    /// If the new options are refused, the file system is mounted again with its old ones.
    fn mount_anew<'a>(&self, scope: &'a Scope, point: &Path, old: &str) -> Result<Step<'a>> {
        let unmount = program(&["umount"])?.args([disk::name(point)]);
        let mount = self.mount_command(point, &self.options()?.join(","))?;
        let put_back = self.mount_command(point, old)?;
        let changes = json!({"umount": "Forced unmount and mount because options changed"});
        Ok(Step::new(changes, move || {
            scope.check(unmount)?;
            let Err(refusal) = scope.check(mount) else { return Ok(()) };
            let fate = match scope.check(put_back) {
                Ok(_) => "It is mounted with its old options again.".into(),
                Err(fault) => {
                    format!("It is left unmounted, as the old options fail too: {}", fault.reason)
                }
            };
            Err(format!("{}\n{fate}", refusal.reason).into())
        }))
    }

    /// `listed` is the options in the table, before this state.
    fn in_kernel<'a>(
        &self,
        scope: &'a Scope,
        point: &Path,
        listed: Option<&str>,
    ) -> Result<Vec<Step<'a>>> {
        let options = self.options()?;
        let joined = options.join(",");
        let mut steps = Vec::new();
        match Active::at(point)? {
            Some(active) if self.is_other_device(&active, point)? => {
                // Fails if another user's link leads to a mount that is not theirs.
                disk::look(point, Links::Follow)?;
                steps.push(Step::new(
                    json!({"umount": format!("Forced unmount because {} was mounted", active.device)}),
                    scope.work(program(&["umount"])?.args([disk::name(point)])),
                ))
            }
            Some(active) => {
                let former = listed.filter(|listed| active::differ(listed, &escape(&joined)));
                if former.is_none() && active.lacks(&options).is_empty() {
                    return Ok(steps);
                }
                if !active.can_remount(&self.fstype) {
                    return Ok(vec![self.mount_anew(
                        scope,
                        point,
                        former.unwrap_or(&active.options),
                    )?]);
                }
                return Ok(vec![Step::new(
                    json!({"umount": "Forced remount because options changed"}),
                    scope.work(self.mount_command(point, &format!("remount,{joined}"))?),
                )]);
            }
            None if disk::look(point, Links::Follow)?.is_some() => {}
            None if self.mkmnt => {
                let point = point.to_owned();
                steps.push(Step::new(json!({}), move || {
                    disk::make_folders(&point, Access::default())
                }));
            }
            None => {
                return Err(missing_prerequisite(
                    "Mount directory is not present: add `mkmnt: True`.",
                ));
            }
        }
        steps.push(Step::new(
            json!({"mount": true}),
            scope.work(self.mount_command(point, &joined)?),
        ));
        Ok(steps)
    }

    /// With `nofail` or `bg`, `mount` exits with 0 although it has mounted nothing.
    fn confirm(&self, point: &Path, report: &mut Report) -> Result<()> {
        let options = self.options()?;
        let trouble = match Active::at(point)?.map(|active| active.lacks(&options)) {
            None => format!("nothing is mounted on {}", point.display()),
            Some(lacking) if lacking.is_empty() => return Ok(()),
            Some(lacking) => format!("these options are not in force: {}", lacking.join(",")),
        };
        if let Some(changes) = report.changes.as_object_mut() {
            changes.shift_remove("mount");
        }
        Err(format!("mount has succeeded, yet {trouble}.").into())
    }
}

impl State for Mounted {
    fn check(&self) -> std::result::Result<(), String> {
        self.options().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let point = self.name.plain()?;
        let name = disk::name(&point);
        let (entry, listed) = if self.persist { self.in_table(&point)? } else { (None, None) };
        let steps =
            if self.mount { self.in_kernel(scope, &point, listed.as_deref())? } else { Vec::new() };
        // It comes last, so that a device which may be missing gets its entry all the same.
        let confirm = (!steps.is_empty())
            .then(|| Step::open(json!({}), move |report| self.confirm(&point, report)));
        Ok(Plan::unchanged("Target is in the correct state")
            .or(steps, format!("{name} would be mounted"), "Target was successfully mounted")
            .or(
                entry,
                format!("The entry of {name} in the fstab would be written"),
                "Wrote its entry in the fstab",
            )
            .or(confirm, "", ""))
    }
}
