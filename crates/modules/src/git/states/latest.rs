//! The state `git.latest`.

use std::path::{Path, PathBuf};

use brine_exec::Command;
use brine_module_api::arguments::{Line, Number, Texts, Word, yes};
use brine_module_api::disk::source::{Source, without_secrets};
use brine_module_api::disk::{self, Links};
use brine_module_api::state::footprint::{self, Footprint};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_module_api::version;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::git::provider::{self, Checkout, Goal, Remote, Updater};

/// The key in the changes which says that commits or uncommitted changes were lost.
const FORCED: &str = "forced update";

/// Clones a git repository, or brings an existing clone to a revision. The remote is contacted
/// under `test=True` too.
#[derive(Deserialize, JsonSchema)]
pub struct Latest {
    /// The URL of the remote repository.
    name: Line,
    /// The absolute path of the clone's folder.
    target: HostPath,
    /// The revision to check out: a branch or tag of the remote, or a commit's hash of at least 7
    /// digits. Default `HEAD`, the remote's default branch.
    rev: Option<Word>,
    /// The local branch to be on. It is made if it is missing. By default an existing clone stays
    /// on its branch, and a new one gets the remote's.
    branch: Option<Word>,
    /// The user to run git as. Default: the minion's user.
    user: Option<Word>,
    /// The name of the remote in the clone's config. Default `origin`.
    remote: Option<Word>,
    /// Make a new clone a shallow one, with this many commits. Default: the whole history.
    depth: Option<Number>,
    /// Also initialise and update the submodules, recursively. Default false.
    #[serde(default)]
    submodules: bool,
    /// If `target` is a folder that is neither empty nor a clone, replace its contents with a
    /// clone. Default false.
    #[serde(default)]
    force_clone: bool,
    /// Switch to `branch` even if that loses uncommitted changes, or commits that are on no branch.
    /// Default false.
    #[serde(default)]
    force_checkout: bool,
    /// Fetch with `--force`, so that tags which have moved on the remote are moved in the clone.
    /// Default false.
    #[serde(default)]
    force_fetch: bool,
    /// `True` or `remote-changes`: update by a hard reset, even if that is no fast-forward. With
    /// `True`, uncommitted changes are discarded in every run, except those inside a submodule.
    /// Default `False`.
    force_reset: Option<String>,
    /// Fetch all the remote's tags, unless `depth` is given. Default true.
    #[serde(default = "yes")]
    fetch_tags: bool,
    /// A private key for SSH, or a list of them. Each is an absolute path on the host, or
    /// `salt://PATH` if git runs as the minion's user.
    #[serde(default)]
    identity: Texts,
    /// The user name for HTTP basic authentication. The credentials are not stored in the clone. It
    /// needs git 2.31 or later.
    https_user: Option<String>,
    /// The password for `https_user`. Default: empty.
    https_pass: Option<String>,
}

impl Latest {
    fn rev(&self) -> &str {
        self.rev.as_deref().unwrap_or("HEAD")
    }

    fn updater(&self) -> Updater<'_> {
        Updater {
            url: &self.name,
            remote: self.remote.as_deref().unwrap_or("origin"),
            rev: self.rev(),
            branch: self.branch.as_deref(),
            depth: self.depth.map(|depth| depth.0),
            fetch_tags: self.fetch_tags,
            force_checkout: self.force_checkout,
            force_fetch: self.force_fetch,
            force_reset: self.force_reset.as_deref().is_some_and(|word| word != "False"),
        }
    }

    /// The `git` command, with the state's user and credentials.
    fn git(&self, scope: &Scope) -> Result<Command> {
        let mut git = provider::git(self.user.as_deref())?;
        if !self.identity.0.is_empty() {
            let fetch = |url: &String| Source::strict(url).find(scope)?.fetch(scope);
            let keys: Vec<PathBuf> = self.identity.0.iter().map(fetch).collect::<Result<_>>()?;
            git = provider::with_ssh_keys(git, &keys);
        }
        if let Some(user) = &self.https_user {
            let password = self.https_pass.as_deref().unwrap_or_default();
            git = provider::with_basic_auth(git, &self.name, user, password);
        }
        Ok(git)
    }

    fn goal(&self, scope: &Scope, git: &Command) -> Result<Goal> {
        let remote = Remote { executor: &scope.executor, git, url: &self.name };
        let reference = remote.find_reference(self.rev())?;
        version::check_unambiguous(scope, self.rev(), || remote.reference_names())?;
        match reference {
            Some(goal) => Ok(goal),
            None => remote.find_hash(self.rev()),
        }
    }

    /// The step for a target that is no clone yet.
    fn clone_step<'a>(&'a self, clone: Checkout<'a>, git: Command, goal: Goal) -> Result<Step<'a>> {
        let target = &clone.folder;
        let name = disk::name(target);
        let entries =
            if disk::is_folder(target)? { disk::walk(target, Some(0))? } else { Vec::new() };
        let old_entries: Vec<PathBuf> = entries.into_iter().map(|(path, _)| path).collect();
        if !old_entries.is_empty() && !self.force_clone {
            return Err(format!(
                "Target '{name}' exists, is non-empty and is not a git repository. Set force_clone to True to empty it."
            )
            .into());
        }
        let changes = json!({
            "new": format!("{} => {name}", without_secrets(&self.name)),
            "revision": {"old": null, "new": goal.commit},
        });
        Ok(Step::new(changes, move || {
            if old_entries.is_empty() {
                self.updater().clone_fresh(&clone, &git, &goal)
            } else {
                self.updater().clone_over(&old_entries, &clone, &git, &goal)
            }
        }))
    }

    /// The step that points the clone's remote at the state's URL, if it points elsewhere.
    fn remote_step<'a>(&self, scope: &'a Scope, clone: &Checkout) -> Option<Step<'a>> {
        let remote = self.updater().remote;
        let command = clone.set_url_command(remote, &self.name)?;
        let changes = json!({"remotes": {remote: without_secrets(&self.name)}});
        Some(Step::new(changes, scope.work(command)))
    }

    /// The step that brings an existing clone to the goal and the branch, if it is elsewhere.
    fn update_step<'a>(&'a self, clone: Checkout<'a>, mut goal: Goal) -> Result<Option<Step<'a>>> {
        let updater = self.updater();
        // The hash may be that of a tag which only the clone still has.
        goal.commit = clone.commit_of(&goal.commit).unwrap_or(goal.commit);
        // A clone may have no commit yet, or be on no branch.
        let head = clone.commit_of("HEAD").unwrap_or_default();
        let branch = clone.current_branch().unwrap_or_default();
        let switch_to = self.branch.as_deref().filter(|wanted| *wanted != branch);
        let mut changes = json!({});
        if head != goal.commit {
            changes["revision"] = json!({"old": head, "new": goal.commit});
        }
        if let Some(new) = switch_to {
            changes["local branch"] = json!({"old": branch, "new": new});
        }
        let always_resets = self.force_reset.as_deref() == Some("True");
        if changes == json!({}) && !(always_resets && clone.has_changes()?) {
            return Ok(None);
        }
        if switch_to.is_none() {
            updater.check_fast_forward(&clone, &goal)?;
        }
        let mut predicted = changes.clone();
        if updater.loses_work(&clone, &goal, switch_to)? {
            predicted[FORCED] = true.into();
        }
        Ok(Some(Step::reporting(predicted, move |report| {
            let has_lost_work = updater.update(&clone, &goal, switch_to)?;
            if has_lost_work {
                report.add(json!({FORCED: true}));
            }
            clone.check_is_at(&goal.commit)?;
            report.add(changes);
            Ok(())
        })))
    }
}

fn submodules_step(clone: Checkout<'_>) -> Step<'_> {
    let changes = json!({"submodules": "updated"});
    Step::reporting(changes.clone(), move |report| {
        let before = clone.submodule_status()?;
        clone.update_submodules()?;
        // Report only a real change: git skips a submodule that has `update = none`, however stale
        // it is.
        if clone.submodule_status()? != before {
            report.add(changes);
        }
        if clone.has_dropped_submodule_commits(&before) {
            report.add(json!({FORCED: true}));
        }
        Ok(())
    })
}

impl State for Latest {
    fn footprint(&self, scope: &Scope, within: &Path) -> Result<Vec<Footprint>> {
        let target = self.target.plain()?;
        let mut footprint = vec![Footprint::Named(target.clone())];
        // If the clone or a folder in it is cleaned, the files that git tracks must be told from
        // the rest.
        if footprint::overlap(&target, within) && target.join(".git").exists() {
            let git = provider::git(self.user.as_deref())?;
            let Some(tracked) = Checkout::new(&scope.executor, &git, &target).tracked_files()?
            else {
                return Ok(vec![Footprint::Tree(target)]);
            };
            let paths = tracked.iter().map(String::as_str).chain([".git"]);
            footprint.extend(paths.map(|path| Footprint::Tree(target.join(path))));
        }
        Ok(footprint)
    }

    fn check(&self) -> std::result::Result<(), String> {
        match self.force_reset.as_deref() {
            None | Some("True" | "False" | "remote-changes") => Ok(()),
            Some(_) => Err("force_reset is True, False or remote-changes".into()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let target = self.target.plain()?;
        let name = disk::name(&target);
        let git = self.git(scope)?;
        let goal = self.goal(scope, &git)?;
        let clone = Checkout::new(&scope.executor, &git, &target);
        let mut steps = Vec::new();
        let done = if disk::metadata(&target.join(".git"), Links::Keep)?.is_none() {
            steps.push(self.clone_step(clone.clone(), git, goal)?);
            format!("{} cloned to {name}", without_secrets(&self.name))
        } else {
            clone.check_is_usable()?;
            steps.extend(self.remote_step(scope, &clone));
            steps.extend(self.update_step(clone.clone(), goal)?);
            format!("Repository {name} was updated")
        };
        if self.submodules && (!steps.is_empty() || clone.has_stale_submodules()?) {
            steps.push(submodules_step(clone));
        }
        let predicted = format!("Repository {name} would be brought to {}", self.rev());
        Ok(Plan::unchanged(format!("Repository {name} is up-to-date")).or(steps, predicted, done))
    }
}
