//! `archive.extracted`

mod reading;

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use brine_files::Landing;
use brine_proto::files::{self, At};
use brine_proto::tls::Fingerprint;
use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::functions::types::HostPath;
use crate::states::arguments::yes;
use crate::states::disk::source::Source;
use crate::states::disk::{self, Access, Links, Owner, Spot};
use crate::states::plan::{Plan, Result, State, Step};
use crate::states::scope::Scope;
use reading::{Archive, Kind};

const MAX_ENTRIES: usize = 1_000_000;
/// Paths in the changes.
const MAX_LISTED: usize = 100;

/// Unpacks a zip or tar file, if any of its entries is missing. No entry can leave the folder. A tar file may be packed with gzip, or with xz, bzip2 or zstd where the host has that program.
#[derive(Deserialize, JsonSchema)]
pub struct Extracted {
    /// The folder. It is made if it is missing.
    name: HostPath,
    #[serde(flatten)]
    source: Source,
    /// Unpack it again when its sum is not the one of last time.
    #[serde(default)]
    source_hash_update: bool,
    /// Do nothing, and fetch nothing, while this path exists.
    if_missing: Option<PathBuf>,
    /// Unpack it in every run.
    #[serde(default)]
    overwrite: bool,
    /// Before it is unpacked, remove the files and folders that it has at its top.
    #[serde(default)]
    clean: bool,
    /// Before it is unpacked, remove the folder itself.
    #[serde(default)]
    clean_parent: bool,
    /// Replace a file where it has a folder, and the other way round.
    #[serde(default)]
    force: bool,
    /// If false, it need not have exactly one folder at its top.
    #[serde(default = "yes")]
    enforce_toplevel: bool,
    /// Of tar's options, `--strip-components=N` and `--no-same-owner`. Those for compression and `v` are passed over.
    #[serde(default)]
    options: String,
    #[serde(flatten)]
    owner: Owner,
    /// Give that owner to all under this path, and not to the entries.
    enforce_ownership_on: Option<HostPath>,
}

/// Through `cap_std`, so that a link which an entry has made cannot lead a later one outside.
fn unpack(archive: &Archive, folder: &Path, owner: Access) -> io::Result<()> {
    let (top, mut folders) =
        (Dir::from_std_file(Spot::find(folder, Links::Follow)?.open_folder()?), Vec::new());
    archive.visit(&mut |entry, data| {
        let (path, access) = (
            &entry.path,
            Access {
                uid: owner.uid.or(entry.access.uid),
                gid: owner.gid.or(entry.access.gid),
                ..entry.access
            },
        );
        path.parent().map_or(Ok(()), |parent| top.create_dir_all(parent))?;
        match entry.kind {
            Kind::Folder => top.create_dir_all(path).map(|()| folders.push((entry.path, access))),
            Kind::Link(target) => Landing::beneath(&top, path)?.link(&target),
            Kind::HardLink(target) => {
                let _ = top.remove_file(path);
                top.hard_link(target, &top, path)
            }
            Kind::File => Landing::beneath(&top, path)?.write_with(access, 0o644, |mut file| {
                io::copy(data, &mut file)?;
                entry.modified.map_or(Ok(()), |time| file.set_modified(time))
            }),
        }
    })?;
    // Last, since a mode may forbid writing.
    folders.into_iter().rev().try_for_each(|(path, access)| {
        let folder = top.open(path)?.into_std();
        fchown(&folder, access.uid, access.gid)?;
        access.mode.map_or(Ok(()), |mode| folder.set_permissions(Permissions::from_mode(mode)))
    })
}

/// Whether each is a folder. Those that are only on the way to an entry are there too.
fn list(archive: &Archive) -> io::Result<BTreeSet<(PathBuf, bool)>> {
    let mut entries = BTreeSet::new();
    archive.visit(&mut |entry, _| {
        entries.extend(
            entry
                .path
                .ancestors()
                .skip(1)
                .filter(|folder| *folder != Path::new(""))
                .map(|folder| (folder.into(), true)),
        );
        entries.insert((entry.path, matches!(entry.kind, Kind::Folder)));
        if entries.len() > MAX_ENTRIES {
            Err(io::Error::other(format!("it has over {MAX_ENTRIES} entries")))
        } else {
            Ok(())
        }
    })?;
    Ok(entries)
}

impl Extracted {
    fn strip(&self) -> std::result::Result<usize, String> {
        let (text, mut strip) = (self.options.replace('=', " "), 0);
        let mut words = text.split_whitespace();
        while let Some(word) = words.next() {
            match word {
                "--strip" | "--strip-components" => {
                    strip = words
                        .next()
                        .and_then(|count| count.parse().ok())
                        .ok_or("write --strip-components=N")?
                }
                "--gzip" | "--bzip2" | "--xz" | "--zstd" | "--verbose" | "--no-same-owner" => {}
                _ if word
                    .strip_prefix('-')
                    .unwrap_or(word)
                    .chars()
                    .all(|letter| "xfvazjJp".contains(letter)) => {}
                _ => {
                    return Err(format!(
                        "Brine unpacks archives itself, and does not support `{word}` in options"
                    ));
                }
            }
        }
        Ok(strip)
    }

    /// The paths that lack the owner.
    fn misowned(
        &self,
        folder: &Path,
        entries: &BTreeSet<(PathBuf, bool)>,
        owner: Access,
    ) -> Result<Vec<PathBuf>> {
        let paths: Vec<PathBuf> =
            match self.enforce_ownership_on.as_ref().map(HostPath::plain).transpose()? {
                _ if owner.uid.or(owner.gid).is_none() => Vec::new(),
                Some(top) if disk::is_folder(&top)? => {
                    disk::walk(&top, None)?.into_iter().map(|(path, _)| path).chain([top]).collect()
                }
                Some(top) => vec![top],
                None => entries.iter().map(|(path, _)| folder.join(path)).collect(),
            };
        let is_wrong = |path: PathBuf| {
            Ok(disk::look(&path, Links::Keep)?
                .filter(|it| disk::differences(owner, Some(it)) != json!({}))
                .map(|_| path))
        };
        paths.into_iter().map(is_wrong).filter_map(Result::transpose).collect()
    }

    /// What must go first, and whether any entry is missing.
    fn survey(
        &self,
        folder: &Path,
        entries: &BTreeSet<(PathBuf, bool)>,
    ) -> Result<(Vec<PathBuf>, bool)> {
        let (mut in_the_way, mut is_missing) = (Vec::new(), false);
        for (path, is_folder) in entries {
            let path = folder.join(path);
            match disk::look(&path, Links::Keep)? {
                None => is_missing = true,
                Some(it)
                    if it.is_dir() == *is_folder || (*is_folder && disk::is_folder(&path)?) => {}
                Some(_) if self.force || self.clean || self.clean_parent => in_the_way.push(path),
                Some(_) => {
                    return Err(format!(
                        "{} is in the way of an entry of another kind: add `force: True`.",
                        path.display()
                    )
                    .into());
                }
            }
        }
        let is_missing = is_missing || !in_the_way.is_empty();
        let tops = entries.iter().filter(|(path, _)| self.clean && path.components().count() == 1);
        Ok((
            in_the_way
                .into_iter()
                .chain(tops.map(|(path, _)| folder.join(path)))
                .chain(self.clean_parent.then(|| folder.into()))
                .collect(),
            is_missing,
        ))
    }
}

impl State for Extracted {
    fn check(&self) -> std::result::Result<(), String> {
        if self.source.is_given() {
            self.strip().and(self.source.check())
        } else {
            Err("give a source".into())
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        if let Some(path) = self.if_missing.as_ref().filter(|path| path.exists()) {
            return Ok(Plan::settled(format!("Path {} exists", path.display())));
        }
        let (folder, found, owner) =
            (self.name.plain()?, self.source.find(scope)?, self.owner.with(None)?);
        let (archive, shown, name) = (
            Archive::open(scope, &found.fetch(scope)?, self.strip()?)?,
            found.shown(),
            disk::name(&folder),
        );
        let entries = list(&archive).at("unpack", shown.as_ref())?;
        let tops: Vec<_> =
            entries.iter().filter(|(path, _)| path.components().count() == 1).collect();
        if self.enforce_toplevel && self.strip()? == 0 && !matches!(tops[..], [(_, true)]) {
            return Err("Archive does not have a single top-level directory. To allow this, set enforce_toplevel to False.".into());
        }
        let record = scope
            .shell
            .home()
            .data("archives")
            .join(Fingerprint::of(format!("{name} {}", scope.chunk.id).as_bytes()).hex());
        let sum = found.sum().filter(|_| self.source_hash_update).map(|sum| sum.0);
        let has_new_sum = sum.is_some() && files::read_optional(&record)? != sum;
        let (doomed, is_missing) = self.survey(&folder, &entries)?;

        let give = move |paths: Vec<PathBuf>| {
            paths.iter().try_for_each(|path| disk::set_access(path, Links::Keep, owner))
        };
        if !is_missing && !has_new_sum && !self.overwrite {
            let paths = self.misowned(&folder, &entries, owner)?;
            let step = (!paths.is_empty())
                .then(|| Step::new(json!({"updated ownership": true}), move || give(paths)));
            return Ok(Plan::settled("All files in archive are already present").or(
                step,
                "Ownership would be updated",
                "Updated ownership",
            ));
        }
        let listed: Vec<String> =
            entries.iter().take(MAX_LISTED).map(|(path, _)| disk::name(path)).collect();
        let (foreseen, done) = (
            format!("Archive {shown} would be extracted to {name}"),
            format!("{shown} extracted to {name}"),
        );
        let step =
            Step::new(json!({"extracted_files": listed, "entries": entries.len()}), move || {
                doomed.iter().try_for_each(|path| disk::remove(path))?;
                disk::make_folders(&folder, owner)?;
                let first_owner = if self.options.contains("--no-same-owner") {
                    Owner::default().in_full(None)?
                } else {
                    owner
                };
                unpack(&archive, &folder, first_owner).at("unpack", shown.as_ref())?;
                give(self.misowned(&folder, &entries, owner)?)?;
                let Some(sum) = sum else { return Ok(()) };
                files::create_private_dir(&scope.shell.home().data("archives"))?;
                Ok(files::write_private(&record, sum.as_bytes())?)
            });
        Ok(Plan::of(step, foreseen, done))
    }
}
