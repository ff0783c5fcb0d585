//! `archive.extracted`

mod compression;
mod contents;
mod reading;
mod record;
mod sparse;
mod tar_file;
mod unpack;
mod zip_file;

use std::path::{Path, PathBuf};

use brine_module_api::arguments::yes;
use brine_module_api::disk::source::{Found, Source};
use brine_module_api::disk::{self, Access, Links, Owner, ResolvedPath};
use brine_module_api::state::footprint::{self, Footprint};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sys::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use contents::Contents;
use reading::Archive;
use record::Record;
use unpack::unpack;

/// Paths in the changes.
const MAX_LISTED: usize = 100;

/// Unpacks a zip or tar file, if any of its entries is missing. It is checked to its end before anything is written, and no entry can leave the folder. A tar file may be packed with gzip, bzip2, xz, lzma or zstd.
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

/// The paths that are not there yet, without those under one of them.
fn missing(folder: &Path, contents: &Contents) -> Result<Vec<PathBuf>> {
    let mut missing: Vec<PathBuf> = Vec::new();
    let inside = contents.paths().map(|(path, _)| folder.join(path));
    for path in [folder.to_owned()].into_iter().chain(inside) {
        if !missing.last().is_some_and(|top| path.starts_with(top))
            && disk::look(&path, Links::Keep)?.is_none()
        {
            missing.push(path);
        }
    }
    Ok(missing)
}

/// Fails if a link that is there, and is not `doomed`, would lead entries out of the folder.
fn check_links(folder: &Path, contents: &Contents, doomed: &[PathBuf]) -> Result<()> {
    for (inside, _) in contents.paths().filter(|(_, is_folder)| *is_folder) {
        let path = folder.join(inside);
        if disk::look(&path, Links::Keep)?.is_some_and(|it| it.is_symlink())
            && !doomed.iter().any(|gone| path.starts_with(gone))
        {
            let top = ResolvedPath::find(folder, Links::Follow);
            top.and_then(|top| top.beneath(inside, Links::Follow)).at("unpack through", &path)?;
        }
    }
    Ok(())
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

    fn open(&self, scope: &Scope, found: &Found) -> Result<(Archive, Contents)> {
        let shown = found.shown();
        let archive = Archive::open(found.open(scope)?, self.strip()?, scope.umask);
        let archive = archive.at("unpack", shown.as_ref())?;
        let contents = Contents::of(&archive).at("unpack", shown.as_ref())?;
        Ok((archive, contents))
    }

    /// The paths that lack the owner.
    fn misowned(&self, folder: &Path, contents: &Contents, owner: Access) -> Result<Vec<PathBuf>> {
        let paths: Vec<PathBuf> =
            match self.enforce_ownership_on.as_ref().map(HostPath::plain).transpose()? {
                _ if owner.uid.or(owner.gid).is_none() => Vec::new(),
                Some(top) if disk::is_folder(&top)? => {
                    disk::walk(&top, None)?.into_iter().map(|(path, _)| path).chain([top]).collect()
                }
                Some(top) => vec![top],
                None => contents.paths().map(|(path, _)| folder.join(path)).collect(),
            };
        let is_wrong = |path: PathBuf| {
            Ok(disk::look(&path, Links::Keep)?
                .filter(|it| disk::differences(owner, Some(it)) != json!({}))
                .map(|_| path))
        };
        paths.into_iter().map(is_wrong).filter_map(Result::transpose).collect()
    }

    /// What must go first, and whether any entry is missing.
    fn survey(&self, folder: &Path, contents: &Contents) -> Result<(Vec<PathBuf>, bool)> {
        let (mut in_the_way, mut is_missing) = (Vec::new(), false);
        for (path, is_folder) in contents.paths() {
            let path = folder.join(path);
            match disk::look(&path, Links::Keep)? {
                None => is_missing = true,
                Some(it) if it.is_dir() == is_folder || (is_folder && disk::is_folder(&path)?) => {}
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
        let tops =
            contents.paths().filter(|(path, _)| self.clean && path.components().count() == 1);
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

    fn footprint(&self, scope: &Scope, within: &Path) -> Result<Vec<Footprint>> {
        let folder = self.name.plain()?;
        let mut footprint = Vec::from_iter(self.if_missing.clone().map(Footprint::Entry));
        if !footprint::overlap(&folder, within) {
            return Ok(footprint);
        }
        match self.source.find(scope).and_then(|found| self.open(scope, &found)) {
            Ok((_, contents)) => {
                let paths = contents.paths().map(|(path, _)| folder.join(path));
                footprint.extend(paths.chain([folder.clone()]).map(Footprint::Entry));
            }
            // The state has no need of its source any more, which may be gone.
            Err(_) if self.if_missing.is_some() => footprint.push(Footprint::Tree(folder)),
            Err(fault) => return Err(fault),
        }
        Ok(footprint)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let folder = self.name.plain()?;
        let record = Record::read(scope, &folder)?;
        if let Some(path) = self.if_missing.as_ref().filter(|path| path.exists())
            && !record.was_cut_short()
        {
            return Ok(Plan::unchanged(format!("Path {} exists", path.display())));
        }
        let (found, owner) = (self.source.find(scope)?, self.owner.with(None)?);
        let (archive, contents) = self.open(scope, &found)?;
        let shown = found.shown();
        let name = disk::name(&folder);
        let tops: Vec<_> =
            contents.paths().filter(|(path, _)| path.components().count() == 1).collect();
        if tops.is_empty() {
            let cause = if self.strip()? == 0 { "" } else { " that --strip-components leaves" };
            return Err(format!("{shown} has no entries{cause}.").into());
        }
        if self.enforce_toplevel && self.strip()? == 0 && !matches!(tops[..], [(_, true)]) {
            return Err("Archive does not have a single top-level directory. To allow this, set enforce_toplevel to False.".into());
        }
        let sum = match found.sum() {
            _ if !self.source_hash_update => None,
            Some(known) => Some(known.0),
            None => Some(archive.sum().at("read", shown.as_ref())?),
        };
        let is_stale = record.was_cut_short() || sum.as_ref().is_some_and(|sum| !record.has(sum));
        let (doomed, is_missing) = self.survey(&folder, &contents)?;

        let give = move |paths: Vec<PathBuf>| {
            paths.iter().try_for_each(|path| disk::set_access(path, Links::Keep, owner))
        };
        if !is_missing && !is_stale && !self.overwrite {
            let paths = self.misowned(&folder, &contents, owner)?;
            let step = (!paths.is_empty())
                .then(|| Step::new(json!({"updated ownership": true}), move || give(paths)));
            return Ok(Plan::unchanged("All files in archive are already present").or(
                step,
                "Ownership would be updated",
                "Updated ownership",
            ));
        }
        if let Some(source) = found.local_path()
            && doomed.iter().any(|gone| disk::leads_through(source, gone))
        {
            return Err(format!("Cleaning {name} would remove {shown}: keep it elsewhere.").into());
        }
        archive.verify().at("unpack", shown.as_ref())?;
        check_links(&folder, &contents, &doomed)?;
        let listed: Vec<String> =
            contents.paths().take(MAX_LISTED).map(|(path, _)| disk::name(path)).collect();
        let (predicted, done) = (
            format!("Archive {shown} would be extracted to {name}"),
            format!("{shown} extracted to {name}"),
        );
        let step = Step::new(
            json!({"extracted_files": listed, "entries": contents.paths().len()}),
            move || {
                record.begin()?;
                doomed.iter().try_for_each(|path| disk::remove(path))?;
                let new = missing(&folder, &contents)?;
                disk::make_folders(&folder, owner)?;
                let first_owner = if self.options.contains("--no-same-owner") {
                    Owner::default().in_full(None)?
                } else {
                    owner
                };
                let unpacked = unpack(&archive, &folder, new.contains(&folder), first_owner);
                if unpacked.is_err() {
                    // As on a full disk, which the remains would keep full.
                    new.iter().for_each(|path| drop(disk::remove(path)));
                }
                unpacked.at("unpack", shown.as_ref())?;
                give(self.misowned(&folder, &contents, owner)?)?;
                record.finish(sum.as_deref())
            },
        );
        Ok(Plan::of(step, predicted, done))
    }
}
