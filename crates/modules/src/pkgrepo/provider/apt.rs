//! Reads apt's source files, decides which file a repository goes in, and undoes a change that apt
//! refuses.

use std::io::Read;
use std::path::{Path, PathBuf};

use brine_exec::Executor;
use brine_module_api::disk::{self, Access, Content, Links, Put, Text};
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;
use brine_sys::files::At;

use super::files_in;
use super::sources::{Repository, SourceFile};

const MAIN: &str = "/etc/apt/sources.list";
const FOLDER: &str = "/etc/apt/sources.list.d";

/// A file that is missing counts as empty.
pub fn read(path: PathBuf) -> Result<SourceFile> {
    Ok(SourceFile { text: Text::read(&path)?.unwrap_or_default(), path })
}

/// Every source file that apt reads. The main file comes first, even if it is missing.
pub fn read_all() -> Result<Vec<SourceFile>> {
    let paths = [vec![MAIN.into()], files_in(FOLDER, ".list"), files_in(FOLDER, ".sources")];
    paths.concat().into_iter().filter(|path| has_valid_name(path)).map(read).collect()
}

/// Whether apt reads a file of this name. It ignores any other.
fn has_valid_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (name.ends_with(".list") || name.ends_with(".sources"))
        && !name.starts_with('.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

/// Whether an edited file is to be deleted: it has become empty, and is neither the main file nor a
/// symbolic link.
pub fn is_obsolete(SourceFile { path, text }: &SourceFile) -> bool {
    let is_empty = text.lines().all(|line| line.trim().is_empty());
    is_empty && path != Path::new(MAIN) && !path.is_symlink()
}

/// Where a repository is to be.
pub struct Placement<'a> {
    /// With none, the repository stays in the file that has it, or else goes in the main file.
    pub file: Option<&'a Path>,
    /// The repository's file is to hold nothing else.
    pub clean_file: bool,
    /// No other file is to have the repository, not even disabled.
    pub consolidate: bool,
}

/// The index of the file that is to hold the repository. A `named` file is added to `files` if it
/// is not among them.
pub fn find_file(
    named: Option<&Path>,
    repository: &Repository,
    files: &mut Vec<SourceFile>,
) -> Result<usize> {
    let Some(path) = named else { return Ok(repository.best_file_among(files).unwrap_or(0)) };
    if !has_valid_name(path) {
        return Err("apt reads only files whose names have letters, digits, `-`, `_` and `.`, and end in .list or .sources.".into());
    }
    if let Some(at) = files.iter().position(|file| file.path == path) {
        return Ok(at);
    }
    files.push(read(path.into())?);
    Ok(files.len() - 1)
}

/// Puts the repository in its file, and takes it out of others where that is needed. Only `files`
/// changes, and not the disk.
pub fn edit(
    placement: &Placement,
    repository: &Repository,
    files: &mut Vec<SourceFile>,
) -> Result<()> {
    let target = find_file(placement.file, repository, files)?;
    if placement.file.is_none() && !placement.consolidate && !placement.clean_file {
        repository.add_to(files, target);
        return Ok(());
    }
    // Put the repository's own file first. Files are written in this order, so a failure between
    // two writes then loses no source.
    files.swap(0, target);
    let (own, others) = files.split_at_mut(1);
    let is_new_there = !repository.missing_in(own).is_empty();
    if placement.clean_file {
        let mut clean = SourceFile { path: own[0].path.clone(), text: Text::default() };
        clean.append(&repository.line);
        repository.remove_from(&mut own[0], true);
        if placement.file.is_none() && own[0].entries().next().is_some() {
            let path = clean.path.display();
            return Err(format!(
                "clean_file would drop the other sources in {path}: name the `file`."
            )
            .into());
        }
        own[0] = clean;
    } else {
        repository.add_to(own, 0);
    }
    // As in Salt, the repository moves to its file. An entry left elsewhere would be a duplicate,
    // or would keep a disabled repository in use.
    if is_new_there || placement.consolidate || !repository.line.is_enabled() {
        others.iter_mut().for_each(|file| repository.remove_from(file, placement.consolidate));
    }
    Ok(())
}

/// A file's contents, owner and mode at some moment, or the fact that it was missing.
pub struct Snapshot {
    path: PathBuf,
    contents: Option<(Vec<u8>, Access)>,
}

impl Snapshot {
    pub fn take(path: &Path) -> Result<Self> {
        let mut contents = None;
        if let Some(metadata) = disk::metadata(path, Links::Follow)? {
            let mut bytes = Vec::new();
            disk::open(path)?.read_to_end(&mut bytes).at("read", path)?;
            contents = Some((bytes, disk::access_of(&metadata)));
        }
        Ok(Self { path: path.into(), contents })
    }

    fn restore(&self) -> Result<()> {
        let Some((bytes, access)) = self.contents.clone() else {
            return disk::metadata(&self.path, Links::Keep)?
                .map_or(Ok(()), |_| disk::remove(&self.path));
        };
        let put = Put { access, ..Put::new(&self.path, Content::Edited(bytes)) };
        put.work()?.map_or(Ok(()), |(_, work)| work())
    }
}

/// What apt makes of a change. A failure carries apt's error.
pub enum Verdict {
    Accepted,
    /// The check fails with the change and passes without it, so the change has been undone.
    Undone(String),
    /// The check fails without the change too. The change stands, as it may be one step of a
    /// repair.
    FailsEitherWay(String),
}

/// Runs `check` after a change. If it fails, runs it again with the files as they were `before`, to
/// learn whether the change is the cause.
pub fn verify_or_undo(before: &[Snapshot], check: impl Fn() -> Result<()>) -> Result<Verdict> {
    let Err(error) = check() else { return Ok(Verdict::Accepted) };
    let after = before.iter().map(|file| Snapshot::take(&file.path)).collect::<Result<Vec<_>>>()?;
    before.iter().try_for_each(Snapshot::restore)?;
    if check().is_ok() {
        return Ok(Verdict::Undone(error.reason));
    }
    after.iter().try_for_each(Snapshot::restore)?;
    Ok(Verdict::FailsEitherWay(error.reason))
}

/// Fails if apt cannot parse its sources. It fetches nothing, and takes no lock.
pub fn check_sources(executor: &Executor) -> Result<()> {
    executor.check(program(&["apt-get"])?.env("LC_ALL", "C").args(["--print-uris", "update"]))?;
    Ok(())
}
