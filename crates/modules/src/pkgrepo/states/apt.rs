//! The steps that add and remove an apt repository. After a change, apt must still accept its
//! sources, or the change is undone.

use std::path::{Path, PathBuf};

use brine_module_api::arguments::Texts;
use brine_module_api::disk::{self, Put};
use brine_module_api::state::plan::{Report, Result, Step};
use brine_module_api::state::scope::Scope;
use serde_json::json;

use super::{Managed, keys};
use crate::pkg::cache::PackageCache;
use crate::pkg::provider::{self as packages, Options};
use crate::pkgrepo::provider::apt::{self, Placement, Snapshot, Verdict};
use crate::pkgrepo::provider::sources::{ARCHITECTURES, Entry, Field, Repository, SourceFile};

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

/// The repositories of this run's `pkgrepo.managed` states, except states with wrong arguments.
fn repositories_of_run(scope: &Scope) -> Vec<Repository> {
    const IDENTIFYING_ARGUMENTS: [&str; 6] =
        ["dist", "comps", "architectures", "signedby", "enabled", "disabled"];
    let chunks = scope.tasks.iter().map(|task| &task.chunk);
    let managed = chunks.filter(|chunk| chunk.module == "pkgrepo" && chunk.function == "managed");
    let repositories = managed.filter_map(|chunk| {
        let mut arguments = json!({"name": chunk.name});
        for key in IDENTIFYING_ARGUMENTS {
            arguments[key] = chunk.data.get(key).cloned().unwrap_or_default();
        }
        repository_of(&serde_json::from_value(arguments).ok()?).ok()
    });
    repositories.collect()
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

    /// Adds a step for each file that differs from the disk.
    fn write(&mut self, files: Vec<SourceFile>, repository: &Repository) -> Result<()> {
        let changes = json!({"repo": repository.line.text()});
        for file in files {
            if file.text == apt::read(file.path.clone())?.text {
                continue;
            }
            let step = if apt::is_obsolete(&file) {
                let path = file.path.clone();
                Some(Step::new(changes.clone(), move || disk::remove(&path)))
            } else {
                Put::edit(&file.path, &file.text).step_as(changes.clone())?
            };
            if let Some(step) = step {
                self.add(&file.path, step)?;
            }
        }
        Ok(())
    }

    /// Returns the steps. If there are any, `check` follows them, and gets the files as they were.
    fn finish(
        mut self,
        check: impl FnOnce(&[Snapshot], &mut Report) -> Result<()> + 'a,
    ) -> Vec<Step<'a>> {
        if !self.steps.is_empty() {
            self.steps.push(Step::reporting(json!({}), move |report| check(&self.before, report)));
        }
        self.steps
    }
}

/// Runs `check` on a change. The outer error is for a change that was taken back, and the inner one
/// for a change that stands although the check fails.
fn verify(
    before: &[Snapshot],
    report: &mut Report,
    check: impl Fn() -> Result<()>,
) -> Result<Result<()>> {
    match apt::verify_or_undo(before, check)? {
        Verdict::Accepted => Ok(Ok(())),
        Verdict::Undone(reason) => {
            report.changes = json!({});
            Err(format!("apt refuses the change, so it was taken back. {reason}").into())
        }
        Verdict::FailsEitherWay(reason) => {
            Ok(Err(format!("apt fails with and without this change. {reason}").into()))
        }
    }
}

/// The file that has the repository, and the file of its key.
pub fn paths(state: &Managed) -> Result<Vec<PathBuf>> {
    let repository = repository_of(state)?;
    let mut files = apt::read_all()?;
    let target = apt::find_file(state.file.as_deref(), &repository, &mut files)?;
    let key = keys::path(state, repository.line.get(SIGNED_BY).first().copied())?;
    Ok(key.into_iter().chain([files.swap_remove(target).path]).collect())
}

pub fn add<'a>(state: &'a Managed, scope: &'a Scope) -> Result<Vec<Step<'a>>> {
    let repository = Repository { peers: repositories_of_run(scope), ..repository_of(state)? };
    let mut files = apt::read_all()?;
    let before = repository.entries_in(&files);
    let placement = Placement {
        file: state.file.as_deref(),
        clean_file: state.clean_file,
        consolidate: state.consolidate,
    };
    apt::edit(&placement, &repository, &mut files)?;
    repository.spread_suite_options(&before, &mut files);
    let mut change = Change::default();
    let signed_by = repository.line.get(SIGNED_BY).first().copied();
    if let Some((path, step)) = keys::step(state, scope, signed_by)? {
        change.add(&path, step)?;
    }
    change.write(files, &repository)?;
    Ok(change.finish(move |before, report| {
        scope.run.cache::<PackageCache>().is_refreshed.set(false);
        verify(before, report, || apt::check_sources(&scope.executor))??;
        if state.refreshes() {
            verify(before, report, || {
                packages::query(&scope.executor, &Options::default(), |manager| manager.refresh())?;
                Ok(())
            })??;
            scope.run.cache::<PackageCache>().is_refreshed.set(true);
        }
        Ok(())
    }))
}

pub fn remove<'a>(state: &Managed, scope: &'a Scope) -> Result<Vec<Step<'a>>> {
    let mut change = Change::default();
    // A name that is not a source line is no error: formulas that also serve dnf use its ids here.
    if Entry::of_line(&state.name).is_some() {
        let repository = repository_of(state)?;
        let mut files = apt::read_all()?;
        files.iter_mut().for_each(|file| repository.remove_from(file, true));
        change.write(files, &repository)?;
    }
    let mut steps = change.finish(move |before, report| {
        let failure = verify(before, report, || apt::check_sources(&scope.executor))?.err();
        report.warnings.extend(failure.map(|error| error.reason));
        Ok(())
    });
    steps.extend(keys::removal(state)?);
    Ok(steps)
}
