//! The state `archive.extracted`.

use std::path::{Path, PathBuf};

use brine_module_api::arguments::yes;
use brine_module_api::disk::source::{ResolvedSource, Source};
use brine_module_api::disk::{self, Access, Links, Owner};
use brine_module_api::state::footprint::{self, Footprint};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sys::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{Archive, Contents, Destination, Record};

/// The most paths that the changes list.
const MAX_LISTED: usize = 100;

/// Unpacks a zip or tar file, if any of its entries is missing from the folder. The archive is
/// checked to its end before anything is written, and no entry can leave the folder. A tar file may
/// be compressed with gzip, bzip2, xz, lzma or zstd.
#[derive(Deserialize, JsonSchema)]
pub struct Extracted {
    /// The absolute path of the folder to unpack into. It is made if it is missing.
    name: HostPath,
    #[serde(flatten)]
    source: Source,
    /// Unpack the archive again if its checksum differs from the one that this state last unpacked.
    /// Default false.
    #[serde(default)]
    source_hash_update: bool,
    /// A path whose existence shows that the archive is unpacked. While it exists, the state
    /// fetches nothing and does nothing, unless its last unpacking was interrupted.
    if_missing: Option<PathBuf>,
    /// Unpack the archive in every run, even if no entry is missing. Default false.
    #[serde(default)]
    overwrite: bool,
    /// Before unpacking, remove the existing files and folders that have the names of the archive's
    /// top-level entries. Default false.
    #[serde(default)]
    clean: bool,
    /// Before unpacking, remove the folder `name` with all its contents. Default false.
    #[serde(default)]
    clean_parent: bool,
    /// Replace an existing file where the archive has a folder, and an existing folder where it has
    /// a file. Default false.
    #[serde(default)]
    force: bool,
    /// Fail unless the archive's top level is exactly one folder. It is not checked with
    /// `--strip-components`. Default true.
    #[serde(default = "yes")]
    enforce_toplevel: bool,
    /// Options for tar, as one text. Only `--strip-components=N` and `--no-same-owner` have an
    /// effect. Options for compression and verbosity are ignored.
    #[serde(default)]
    options: String,
    #[serde(flatten)]
    owner: Owner,
    /// An absolute path on which, and on everything under which, `user` and `group` are enforced.
    /// By default they are enforced on the archive's entries.
    enforce_ownership_on: Option<HostPath>,
}

/// Whether a word of `options` is a cluster of tar's short flags that change nothing here, such as
/// `-xzf`.
fn is_ignored_flags(word: &str) -> bool {
    word.strip_prefix('-').unwrap_or(word).chars().all(|letter| "xfvazjJp".contains(letter))
}

fn set_owner(paths: &[PathBuf], owner: Access) -> Result<()> {
    paths.iter().try_for_each(|path| disk::set_access(path, Links::Keep, owner))
}

/// Checks `options`, and returns the number that `--strip-components` gives, or 0.
fn strip_components(options: &str) -> std::result::Result<usize, String> {
    let text = options.replace('=', " ");
    let mut strip = 0;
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
            _ if is_ignored_flags(word) => {}
            _ => {
                return Err(format!(
                    "Brine unpacks archives itself, and does not support `{word}` in options"
                ));
            }
        }
    }
    Ok(strip)
}

/// Names `options` if they are ones that only the real `tar` or `unzip` has, which Salt runs.
pub fn lacks(arguments: &brine_sls::Keywords) -> Option<String> {
    strip_components(arguments.get("options")?.as_str()?).err().map(|_| "options".into())
}

impl Extracted {
    fn open(&self, scope: &Scope, source: &ResolvedSource) -> Result<(Archive, Contents)> {
        let shown = source.shown();
        let archive =
            Archive::open(source.open(scope)?, strip_components(&self.options)?, scope.umask);
        let archive = archive.at("unpack", shown.as_ref())?;
        let contents = Contents::of(&archive).at("unpack", shown.as_ref())?;
        Ok((archive, contents))
    }

    fn check_top_level(&self, contents: &Contents, shown: &str) -> Result<()> {
        let is_stripped = strip_components(&self.options)? > 0;
        let top_level: Vec<_> = contents.top_level().collect();
        if top_level.is_empty() {
            let cause = if is_stripped { " that --strip-components leaves" } else { "" };
            return Err(format!("{shown} has no entries{cause}.").into());
        }
        let is_one_folder = matches!(top_level[..], [(_, true)]);
        if self.enforce_toplevel && !is_stripped && !is_one_folder {
            return Err("Archive does not have a single top-level directory. To allow this, set enforce_toplevel to False.".into());
        }
        Ok(())
    }

    /// The paths that should have `owner`, and do not.
    fn with_wrong_owner(&self, destination: &Destination, owner: Access) -> Result<Vec<PathBuf>> {
        let paths: Vec<PathBuf> =
            match self.enforce_ownership_on.as_ref().map(HostPath::plain).transpose()? {
                _ if owner.uid.or(owner.gid).is_none() => Vec::new(),
                Some(top) if disk::is_folder(&top)? => {
                    disk::walk(&top, None)?.into_iter().map(|(path, _)| path).chain([top]).collect()
                }
                Some(top) => vec![top],
                None => destination.paths().collect(),
            };
        let mut wrong = Vec::new();
        for path in paths {
            if let Some(metadata) = disk::metadata(&path, Links::Keep)?
                && disk::differences(owner, Some(&metadata)) != json!({})
            {
                wrong.push(path);
            }
        }
        Ok(wrong)
    }

    /// The plan for an archive that need not be unpacked again.
    fn plan_ownership<'a>(&self, destination: &Destination, owner: Access) -> Result<Plan<'a>> {
        let paths = self.with_wrong_owner(destination, owner)?;
        let step = (!paths.is_empty()).then(|| {
            Step::new(json!({"updated ownership": true}), move || set_owner(&paths, owner))
        });
        let unchanged = Plan::unchanged("All files in archive are already present");
        Ok(unchanged.or(step, "Ownership would be updated", "Updated ownership"))
    }

    /// The paths that `clean` and `clean_parent` remove before the archive is unpacked.
    fn paths_to_clean(&self, Destination { folder, contents }: &Destination) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if self.clean {
            paths.extend(contents.top_level().map(|(path, _)| folder.join(path)));
        }
        if self.clean_parent {
            paths.push(folder.clone());
        }
        paths
    }
}

impl State for Extracted {
    fn check(&self) -> std::result::Result<(), String> {
        if !self.source.is_given() {
            return Err("give a source".into());
        }
        strip_components(&self.options)?;
        self.source.check()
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
            // With `if_missing` the state no longer needs its source, which may be gone. So keep
            // the whole folder.
            Err(_) if self.if_missing.is_some() => footprint.push(Footprint::Tree(folder)),
            Err(error) => return Err(error),
        }
        Ok(footprint)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let folder = self.name.plain()?;
        let record = Record::read(&scope.executor, &folder, &scope.chunk.id)?;
        if let Some(path) = self.if_missing.as_ref().filter(|path| path.exists())
            && !record.was_cut_short()
        {
            return Ok(Plan::unchanged(format!("Path {} exists", path.display())));
        }
        let source = self.source.find(scope)?;
        let owner = self.owner.with(None)?;
        let (archive, contents) = self.open(scope, &source)?;
        let shown = source.shown();
        let name = disk::name(&folder);
        self.check_top_level(&contents, &shown)?;
        let sum = match source.known_hash() {
            _ if !self.source_hash_update => None,
            Some(known) => Some(known.0),
            None => Some(archive.sum().at("read", shown.as_ref())?),
        };
        let is_stale = record.was_cut_short() || sum.as_ref().is_some_and(|sum| !record.has(sum));
        let destination = Destination { folder, contents };
        let survey = destination.survey(self.force || self.clean || self.clean_parent)?;
        if survey.is_complete && !is_stale && !self.overwrite {
            return self.plan_ownership(&destination, owner);
        }

        let mut to_remove = survey.conflicts;
        to_remove.extend(self.paths_to_clean(&destination));
        if let Some(local) = source.local_path()
            && to_remove.iter().any(|removed| disk::leads_through(local, removed))
        {
            return Err(format!("Cleaning {name} would remove {shown}: keep it elsewhere.").into());
        }
        archive.verify().at("unpack", shown.as_ref())?;
        destination.check_links(&to_remove)?;

        let paths = destination.contents.paths();
        let count = paths.len();
        let listed: Vec<String> =
            paths.take(MAX_LISTED).map(|(path, _)| disk::name(path)).collect();
        let predicted = format!("Archive {shown} would be extracted to {name}");
        let done = format!("{shown} extracted to {name}");
        let step = Step::new(json!({"extracted_files": listed, "entries": count}), move || {
            record.begin()?;
            to_remove.iter().try_for_each(|path| disk::remove(path))?;
            let entry_owner = if self.options.contains("--no-same-owner") {
                Owner::default().or_minion_user(None)?
            } else {
                owner
            };
            destination.extract(&archive, &shown, owner, entry_owner)?;
            set_owner(&self.with_wrong_owner(&destination, owner)?, owner)?;
            record.finish(sum.as_deref())
        });
        Ok(Plan::of(step, predicted, done))
    }
}
