//! Changes apt's sources on disk, and takes back a change that apt refuses.

use std::io::Read;
use std::path::{Path, PathBuf};

use brine_module_api::arguments::Texts;
use brine_module_api::disk::{self, Access, Content, Links, Put, Text};
use brine_module_api::state::plan::{Report, Result, Step};
use brine_module_api::state::scope::{Scope, program};
use brine_sys::files::At;
use serde_json::json;

use super::sources::{ARCHITECTURES, Entry, Field, Repository, SourceFile};
use super::{Managed, files_in, keys};
use crate::pkg::states::PackageCache;

const MAIN: &str = "/etc/apt/sources.list";
const FOLDER: &str = "/etc/apt/sources.list.d";
const SIGNED_BY: Field = Field::Option("signed-by");

fn repository_of(state: &Managed) -> Result<Repository> {
    let mut line = Entry::of_line(state.name.trim())
        .ok_or("With apt, the name must be a line such as `deb https://a.example stable main`.")?;
    let words = |list: &Option<Texts>| list.as_ref().map(Texts::words).transpose();
    let overrides = [
        (Field::Suites, state.dist.as_ref().map(|dist| vec![dist.to_string()])),
        (Field::Components, words(&state.comps)?),
        (ARCHITECTURES, words(&state.architectures)?),
        (SIGNED_BY, state.signedby.as_ref().map(|path| vec![path.to_string()])),
    ];
    for (field, values) in overrides {
        if let Some(values) = values {
            line = line.with(field, &values.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
    Ok(Repository {
        line: line.with_enabled(line.is_enabled() && state.is_enabled()),
        has_all_components: state.comps.is_some(),
        has_file: state.file.is_some(),
        peers: Vec::new(),
    })
}

/// What the `pkgrepo.managed` states of this run name. One with wrong arguments names nothing.
fn repositories_of_run(scope: &Scope) -> Vec<Repository> {
    const NAMING: [&str; 6] = ["dist", "comps", "architectures", "signedby", "enabled", "disabled"];
    let chunks = scope.tasks.iter().map(|task| &task.chunk);
    let managed = chunks.filter(|chunk| chunk.module == "pkgrepo" && chunk.function == "managed");
    let repositories = managed.filter_map(|chunk| {
        let mut arguments = json!({"name": chunk.name});
        for key in NAMING {
            arguments[key] = chunk.data.get(key).cloned().unwrap_or_default();
        }
        repository_of(&serde_json::from_value(arguments).ok()?).ok()
    });
    repositories.collect()
}

fn read(path: PathBuf) -> Result<SourceFile> {
    Ok(SourceFile { text: Text::read(&path)?.unwrap_or_default(), path })
}

/// The main file comes first, even if it is missing.
fn read_all() -> Result<Vec<SourceFile>> {
    let paths = [vec![MAIN.into()], files_in(FOLDER, ".list"), files_in(FOLDER, ".sources")];
    paths.concat().into_iter().filter(|path| has_valid_name(path)).map(read).collect()
}

/// apt ignores other files.
fn has_valid_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (name.ends_with(".list") || name.ends_with(".sources"))
        && !name.starts_with('.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

/// A file as it is at some moment, or its absence.
struct Snapshot {
    path: PathBuf,
    contents: Option<(Vec<u8>, Access)>,
}

impl Snapshot {
    fn take(path: &Path) -> Result<Self> {
        let mut contents = None;
        if let Some(metadata) = disk::look(path, Links::Follow)? {
            let mut bytes = Vec::new();
            disk::open(path)?.read_to_end(&mut bytes).at("read", path)?;
            contents = Some((bytes, disk::access_of(&metadata)));
        }
        Ok(Self { path: path.into(), contents })
    }

    fn restore(&self) -> Result<()> {
        let Some((bytes, access)) = self.contents.clone() else {
            return disk::look(&self.path, Links::Keep)?
                .map_or(Ok(()), |_| disk::remove(&self.path));
        };
        let put = Put { access, ..Put::new(&self.path, Content::Edited(bytes)) };
        put.work()?.map_or(Ok(()), |(_, work)| work())
    }
}

/// The steps of a change, and the files as they were before it.
#[derive(Default)]
struct Change<'a> {
    steps: Vec<Step<'a>>,
    before: Vec<Snapshot>,
}

impl<'a> Change<'a> {
    fn add(&mut self, path: &Path, step: Step<'a>) -> Result<()> {
        self.before.push(Snapshot::take(path)?);
        self.steps.push(step);
        Ok(())
    }

    /// Writes the files that differ from the disk. One in `sources.list.d` that is left empty goes.
    fn write(&mut self, files: Vec<SourceFile>, repository: &Repository) -> Result<()> {
        let changes = json!({"repo": repository.line.text()});
        for SourceFile { path, text } in files {
            if text == read(path.clone())?.text {
                continue;
            }
            let is_empty = text.lines().all(|line| line.trim().is_empty());
            let step = if is_empty && path != Path::new(MAIN) && !path.is_symlink() {
                let path = path.clone();
                Some(Step::new(changes.clone(), move || disk::remove(&path)))
            } else {
                Put::edit(&path, &text).step_as(changes.clone())?
            };
            step.map_or(Ok(()), |step| self.add(&path, step))?;
        }
        Ok(())
    }

    /// Ends the steps with `check`, which gets the files as they were.
    fn finish(
        mut self,
        check: impl FnOnce(&[Snapshot], &mut Report) -> Result<()> + 'a,
    ) -> Vec<Step<'a>> {
        if !self.steps.is_empty() {
            self.steps.push(Step::open(json!({}), move |report| check(&self.before, report)));
        }
        self.steps
    }
}

/// If `trial` fails with the change and passes without it, the change stays taken back, and that is
/// the outer error. If it fails either way, the change stands, as it may be one step of a repair.
fn keep_if_blameless(
    before: &[Snapshot],
    report: &mut Report,
    trial: impl Fn() -> Result<()>,
) -> Result<Result<()>> {
    let Err(refusal) = trial() else { return Ok(Ok(())) };
    let after = before.iter().map(|file| Snapshot::take(&file.path)).collect::<Result<Vec<_>>>()?;
    before.iter().try_for_each(Snapshot::restore)?;
    if trial().is_ok() {
        report.changes = json!({});
        return Err(
            format!("apt refuses the change, so it was taken back. {}", refusal.reason).into()
        );
    }
    after.iter().try_for_each(Snapshot::restore)?;
    Ok(Err(format!("apt fails with and without this change. {}", refusal.reason).into()))
}

/// It fetches nothing, and takes no lock.
fn have_apt_read_sources(scope: &Scope) -> Result<()> {
    scope
        .check(program(&["apt-get"])?.env("LC_ALL", "C").args(["--print-uris", "update"]))
        .map(drop)
}

/// The index of the file in which the repository is to be, which is added to `files` if it is new.
fn find_home(
    state: &Managed,
    repository: &Repository,
    files: &mut Vec<SourceFile>,
) -> Result<usize> {
    let Some(path) = &state.file else { return Ok(repository.home_among(files).unwrap_or(0)) };
    if !has_valid_name(path) {
        return Err("apt reads only files whose names have letters, digits, `-`, `_` and `.`, and end in .list or .sources.".into());
    }
    if let Some(at) = files.iter().position(|file| file.path == *path) {
        return Ok(at);
    }
    files.push(read(path.clone())?);
    Ok(files.len() - 1)
}

fn edit(state: &Managed, repository: &Repository, files: &mut Vec<SourceFile>) -> Result<()> {
    let minion = find_home(state, repository, files)?;
    if state.file.is_none() && !state.consolidate && !state.clean_file {
        repository.add_to(files, minion);
        return Ok(());
    }
    // Its own file is written first, so that a failure in between loses no source.
    files.swap(0, minion);
    let (own, others) = files.split_at_mut(1);
    let is_new_there = !repository.missing_in(own).is_empty();
    if state.clean_file {
        let mut clean = SourceFile { path: own[0].path.clone(), text: Text::default() };
        clean.append(&repository.line);
        repository.remove_from(&mut own[0], true);
        if state.file.is_none() && own[0].entries().next().is_some() {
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
    // As in Salt, it moves to its file. A second entry would be a duplicate, or stay in use.
    if is_new_there || state.consolidate || !repository.line.is_enabled() {
        others.iter_mut().for_each(|file| repository.remove_from(file, state.consolidate));
    }
    Ok(())
}

/// The file that has the repository, and that of its key.
pub fn paths(state: &Managed) -> Result<Vec<PathBuf>> {
    let repository = repository_of(state)?;
    let mut files = read_all()?;
    let minion = find_home(state, &repository, &mut files)?;
    let key = keys::path(state, repository.line.get(SIGNED_BY).first().copied())?;
    Ok(key.into_iter().chain([files.swap_remove(minion).path]).collect())
}

pub fn add<'a>(state: &'a Managed, scope: &'a Scope) -> Result<Vec<Step<'a>>> {
    let repository = Repository { peers: repositories_of_run(scope), ..repository_of(state)? };
    let mut files = read_all()?;
    let before = repository.entries_in(&files);
    edit(state, &repository, &mut files)?;
    repository.spread_suite_options(&before, &mut files);
    let mut change = Change::default();
    let signed_by = repository.line.get(SIGNED_BY).first().copied();
    if let Some((path, step)) = keys::step(state, scope, signed_by)? {
        change.add(&path, step)?;
    }
    change.write(files, &repository)?;
    Ok(change.finish(move |before, report| {
        scope.run.cache::<PackageCache>().is_refreshed.set(false);
        keep_if_blameless(before, report, || have_apt_read_sources(scope))??;
        if state.refreshes() {
            keep_if_blameless(before, report, || {
                scope.call("pkg.refresh_db", json!({})).map(drop)
            })??;
            scope.run.cache::<PackageCache>().is_refreshed.set(true);
        }
        Ok(())
    }))
}

pub fn remove<'a>(state: &Managed, scope: &'a Scope) -> Result<Vec<Step<'a>>> {
    let mut change = Change::default();
    // A name that is no line is in no file, and formulas use such names for dnf's sake.
    if Entry::of_line(&state.name).is_some() {
        let repository = repository_of(state)?;
        let mut files = read_all()?;
        files.iter_mut().for_each(|file| repository.remove_from(file, true));
        change.write(files, &repository)?;
    }
    let mut steps = change.finish(move |before, report| {
        let trouble = keep_if_blameless(before, report, || have_apt_read_sources(scope))?.err();
        report.warnings.extend(trouble.map(|fault| fault.reason));
        Ok(())
    });
    steps.extend(keys::removal(state)?);
    Ok(steps)
}
