//! `git.latest`

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_exec::Command;
use brine_module_api::arguments::{Line, Number, Texts, Word, yes};
use brine_module_api::disk::source::{Source, without_secrets};
use brine_module_api::disk::{self, Links};
use brine_module_api::state::footprint::{self, Footprint};
use brine_module_api::state::plan::{Plan, Report, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_module_api::version;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::checkout::Checkout;

/// The key by which the changes say that commits or edits were lost.
const FORCED: &str = "forced update";

/// The folder inside the target in which `force_clone` makes its clone.
const STAGING: &str = ".brine-clone";

/// Of a command's output only the last 16 MiB are kept.
const LONGEST_FILE_LIST: usize = 15 << 20;

/// Clones a repository, or brings a clone to a revision. The remote is asked under `test=True` too.
#[derive(Deserialize, JsonSchema)]
pub struct Latest {
    /// The remote's URL.
    name: Line,
    /// The folder of the clone.
    target: HostPath,
    /// A branch, a tag or a commit. Default: the remote's own branch.
    rev: Option<Word>,
    /// The local branch. Default: that of the clone, or else the remote's.
    branch: Option<Word>,
    /// The user that runs git.
    user: Option<Word>,
    /// The remote's name. Default `origin`.
    remote: Option<Word>,
    /// Fetch only so many commits.
    depth: Option<Number>,
    /// Update the submodules too.
    #[serde(default)]
    submodules: bool,
    /// Empty a folder that is no clone.
    #[serde(default)]
    force_clone: bool,
    /// Switch branches even if that loses changes.
    #[serde(default)]
    force_checkout: bool,
    /// Let a fetch move tags.
    #[serde(default)]
    force_fetch: bool,
    /// `True` or `remote-changes`: go on where it is no fast-forward. With `True`, changes that are not committed go in every run, but not those inside a submodule.
    force_reset: Option<String>,
    /// Fetch all tags. Default true.
    #[serde(default = "yes")]
    fetch_tags: bool,
    /// Private keys for SSH: paths on the host, or `salt://` files if git runs as the minion's user.
    #[serde(default)]
    identity: Texts,
    /// For HTTP. It needs git 2.31, and is stored nowhere.
    https_user: Option<String>,
    /// Goes with that.
    https_pass: Option<String>,
}

struct Goal {
    /// Its start, if `rev` is a short one.
    commit: String,
    /// The remote's branch or tag.
    reference: Option<String>,
}

/// The commit of the annotated tag whose own hash starts so, from the output of `git ls-remote`.
fn tagged_commit(listed: &str, hash: &str) -> Option<String> {
    let rows = || listed.lines().filter_map(|line| line.split_once('\t'));
    let (_, tag) = rows().find(|(own, _)| own.starts_with(hash))?;
    let (commit, _) = rows().find(|(_, name)| name.strip_suffix("^{}") == Some(tag))?;
    Some(commit.into())
}

impl Latest {
    fn git(&self, scope: &Scope) -> Result<Command> {
        let mut git = super::git(self.user.as_deref())?;
        if !self.identity.0.is_empty() {
            let key = |url: &String| {
                Ok(format!(
                    " -i {}",
                    shlex::try_quote(&disk::name(&Source::strict(url).find(scope)?.fetch(scope)?))
                        .unwrap_or_default()
                ))
            };
            git = git.env(
                "GIT_SSH_COMMAND",
                &format!(
                    "ssh -o BatchMode=yes -o IdentitiesOnly=yes{}",
                    self.identity.0.iter().map(key).collect::<Result<String>>()?
                ),
            );
        }
        if let Some(user) = &self.https_user {
            let header = format!(
                "Authorization: Basic {}",
                BASE64_STANDARD
                    .encode(format!("{user}:{}", self.https_pass.as_deref().unwrap_or_default()))
            );
            git = git
                .env("GIT_CONFIG_COUNT", "1")
                .env("GIT_CONFIG_KEY_0", &format!("http.{}.extraHeader", self.name))
                .env("GIT_CONFIG_VALUE_0", &header);
        }
        Ok(git)
    }

    fn remote(&self) -> &str {
        self.remote.as_deref().unwrap_or("origin")
    }

    fn forces_reset(&self) -> bool {
        self.force_reset.as_deref().is_some_and(|word| word != "False")
    }

    fn goal(&self, scope: &Scope, git: &Command) -> Result<Goal> {
        let rev = self.rev.as_deref().unwrap_or("HEAD");
        let names = [
            format!("refs/heads/{rev}"),
            format!("refs/tags/{rev}^{{}}"),
            format!("refs/tags/{rev}"),
            format!("{rev}^{{}}"),
            rev.into(),
        ];
        let listed = scope
            .check(git.clone().args(["ls-remote", "--", &self.name]).args(&names))
            .map_err(|fault| missing_prerequisite(fault.reason))?;
        let commit = names.iter().find_map(|name| {
            listed.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'))
        });
        let refs =
            || scope.check(git.clone().args(["ls-remote", "--heads", "--tags", "--", &self.name]));
        version::check_unambiguous(scope, rev, || {
            Ok(refs()?
                .lines()
                .filter_map(|line| line.splitn(3, '/').nth(2))
                .map(String::from)
                .collect())
        })?;
        match commit {
            Some(commit) => Ok(Goal { commit: commit.into(), reference: Some(rev.into()) }),
            None if rev.len() >= 7 && rev.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                let hash = rev.to_lowercase();
                let commit = tagged_commit(&refs()?, &hash).unwrap_or(hash);
                Ok(Goal { commit, reference: None })
            }
            None => {
                Err(format!("No revision matching '{rev}' exists in the remote repository").into())
            }
        }
    }

    fn clone_into(&self, clone: &Checkout, git: &Command, goal: &Goal) -> Result<()> {
        let reference =
            goal.reference.as_deref().filter(|name| *name != "HEAD" && !name.starts_with("refs/"));
        let command = git
            .clone()
            .args(["clone", "--origin", self.remote()])
            .option("--depth", self.depth.map(|depth| depth.0))
            .option("--branch", reference)
            .arg_if(!self.fetch_tags, "--no-tags")
            .args(["--", &self.name, &disk::name(&clone.folder)]);
        clone.scope.check(command)?;
        self.fetch_commit(clone, goal)?;
        clone.run(&["reset", "--hard", &goal.commit])?;
        if let Some(branch) = &self.branch {
            clone.run(&["checkout", "-B", branch])?;
        }
        clone.check_is_at(&goal.commit)
    }

    /// The files in `litter` go only once the clone is whole, and at its commit.
    fn clone_over(
        &self,
        temp_files: &[PathBuf],
        clone: &Checkout,
        git: &Command,
        goal: &Goal,
    ) -> Result<()> {
        let staging = clone.folder.join(STAGING);
        disk::remove(&staging)?;
        let replace = || {
            self.clone_into(&Checkout::new(clone.scope, git, &staging), git, goal)?;
            temp_files
                .iter()
                .filter(|path| **path != staging)
                .try_for_each(|path| disk::remove(path))?;
            let mut entries = disk::walk(&staging, Some(0))?;
            // `.git` comes last, so that the next run starts again if this one is cut short.
            entries.sort_by_key(|(path, _)| path.ends_with(".git"));
            entries.iter().try_for_each(|(path, _)| {
                disk::rename(path, &clone.folder.join(path.file_name().unwrap_or_default()))
            })
        };
        replace().and(disk::remove(&staging))
    }

    /// For one that no branch or tag has brought.
    fn fetch_commit(&self, clone: &Checkout, goal: &Goal) -> Result<()> {
        if clone.commit_of(&goal.commit).is_none() {
            clone.run(&[
                "fetch",
                self.remote(),
                goal.reference.as_ref().unwrap_or(&goal.commit),
            ])?;
        }
        Ok(())
    }

    fn switch(&self, clone: &Checkout, goal: &Goal, branch: &str) -> Result<()> {
        let exists = clone.commit_of(&format!("refs/heads/{branch}")).is_some();
        let words: &[&str] = if exists { &[branch, "--"] } else { &["-b", branch, &goal.commit] };
        let checkout = clone.command(&["checkout"]).arg_if(self.force_checkout, "--force");
        clone.scope.check(checkout.args(words.iter().copied()))?;
        let upstream =
            format!("refs/remotes/{}/{}", self.remote(), self.rev.as_deref().unwrap_or("HEAD"));
        if clone.commit_of(&upstream).is_some() {
            clone.run(&["branch", "--set-upstream-to", &upstream])?;
        }
        Ok(())
    }

    /// Whether the update drops commits, or changes that are not committed. It fails if a switch
    /// that is not forced would leave commits behind, of which git only warns.
    fn loses_work(&self, clone: &Checkout, goal: &Goal, switch_to: Option<&str>) -> Result<bool> {
        if switch_to.is_some() && clone.has_loose_commits(&goal.commit)? {
            if self.forces_reset() || self.force_checkout {
                return Ok(true);
            }
            // A goal that is not fetched yet may turn out to have them.
            if clone.commit_of(&goal.commit).is_some() {
                return Err("The clone has commits that are on no branch. Set force_checkout to True to lose them.".into());
            }
        }
        let branch = switch_to.map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"));
        if self.forces_reset() && clone.would_drop_commits(&branch, &goal.commit)? {
            return Ok(true);
        }
        let overwrites = self.forces_reset() || (self.force_checkout && switch_to.is_some());
        Ok(overwrites && (clone.has_changes()? || clone.has_files_in_the_way(&goal.commit)?))
    }

    fn update(
        &self,
        clone: &Checkout,
        goal: &Goal,
        switch_to: Option<&str>,
        report: &mut Report,
    ) -> Result<()> {
        let fetch = clone
            .command(&["fetch"])
            .arg_if(self.fetch_tags && self.depth.is_none(), "--tags")
            .arg_if(self.force_fetch, "--force");
        clone.scope.check(fetch.args([self.remote()]))?;
        self.fetch_commit(clone, goal)?;
        let loses_work = self.loses_work(clone, goal, switch_to)?;
        if let Some(branch) = switch_to {
            self.switch(clone, goal, branch)?;
        }
        self.check_advance(clone, goal)?;
        match self.forces_reset() {
            true => clone.run(&["reset", "--hard", &goal.commit])?,
            false => clone.run(&["merge", "--ff-only", &goal.commit])?,
        };
        if loses_work {
            report.add(json!({FORCED: true}));
        }
        clone.check_is_at(&goal.commit)
    }

    /// It passes if the commit is not fetched yet, as git then cannot tell.
    fn check_advance(&self, clone: &Checkout, goal: &Goal) -> Result<()> {
        match !self.forces_reset() && clone.is_ancestor("HEAD", &goal.commit)? == Some(false) {
            true => Err(format!("The update to {:.7} is not a fast-forward. Set force_reset to True to lose what only the clone has.", goal.commit).into()),
            false => Ok(()),
        }
    }

    fn remote_step<'a>(&self, clone: &Checkout<'a>) -> Option<Step<'a>> {
        let had = clone.run(&["config", "--get", &format!("remote.{}.url", self.remote())]).ok();
        let verb = if had.is_some() { "set-url" } else { "add" };
        let command = clone.command(&["remote", verb, "--", self.remote(), &self.name]);
        let changes = json!({"remotes": {self.remote(): without_secrets(&self.name)}});
        (had.as_deref() != Some(&self.name)).then(|| Step::new(changes, clone.scope.work(command)))
    }

    fn update_step<'a>(&'a self, clone: Checkout<'a>, mut goal: Goal) -> Result<Option<Step<'a>>> {
        // The hash may be that of a tag which only the clone still has.
        goal.commit = clone.commit_of(&goal.commit).unwrap_or(goal.commit);
        // A clone may have no commit yet, or be on no branch.
        let head = clone.commit_of("HEAD").unwrap_or_default();
        let branch = clone.run(&["symbolic-ref", "--short", "HEAD"]).unwrap_or_default();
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
            self.check_advance(&clone, &goal)?;
        }
        let mut predicted = changes.clone();
        if self.loses_work(&clone, &goal, switch_to)? {
            predicted[FORCED] = true.into();
        }
        Ok(Some(Step::open(predicted, move |report| {
            self.update(&clone, &goal, switch_to, report).map(|()| report.add(changes))
        })))
    }
}

impl State for Latest {
    fn footprint(&self, scope: &Scope, within: &Path) -> Result<Vec<Footprint>> {
        let target = self.target.plain()?;
        let mut footprint = vec![Footprint::Named(target.clone())];
        // Where the clone itself is cleaned, or a folder in it, what git tracks is told from the rest.
        if footprint::overlap(&target, within) && target.join(".git").exists() {
            let git = super::git(self.user.as_deref())?;
            let tracked = scope.check(git.args(["-C", &disk::name(&target), "ls-files", "-z"]))?;
            if tracked.len() >= LONGEST_FILE_LIST || tracked.contains(char::REPLACEMENT_CHARACTER) {
                // Some names may be lost or changed.
                return Ok(vec![Footprint::Tree(target)]);
            }
            let paths = tracked.split_terminator('\0').chain([".git"]);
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
        let clone = Checkout::new(scope, &git, &target);
        let mut steps = Vec::new();
        let done = if disk::look(&target.join(".git"), Links::Keep)?.is_none() {
            let temp_files =
                if disk::is_folder(&target)? { disk::walk(&target, Some(0))? } else { Vec::new() };
            if !temp_files.is_empty() && !self.force_clone {
                return Err(format!("Target '{name}' exists, is non-empty and is not a git repository. Set force_clone to True to empty it.").into());
            }
            let url = without_secrets(&self.name);
            let changes = json!({"new": format!("{url} => {name}"), "revision": {"old": null, "new": goal.commit}});
            let clone = clone.clone();
            let temp_files: Vec<PathBuf> = temp_files.into_iter().map(|(path, _)| path).collect();
            steps.push(Step::new(changes, move || match temp_files.is_empty() {
                true => self.clone_into(&clone, &git, &goal),
                false => self.clone_over(&temp_files, &clone, &git, &goal),
            }));
            format!("{url} cloned to {name}")
        } else {
            clone.run(&["rev-parse", "--git-dir"])?;
            steps.extend(self.remote_step(&clone));
            steps.extend(self.update_step(clone.clone(), goal)?);
            format!("Repository {name} was updated")
        };
        let is_stale = |line: &str| line.starts_with(['-', '+']);
        if self.submodules && (!steps.is_empty() || clone.submodules()?.lines().any(is_stale)) {
            let changes = json!({"submodules": "updated"});
            // git passes over a submodule that has `update = none`, however stale it is.
            steps.push(Step::open(changes.clone(), move |report| {
                let before = clone.submodules()?;
                clone.run(&["submodule", "update", "--init", "--recursive"])?;
                if clone.submodules()? != before {
                    report.add(changes);
                }
                if clone.has_dropped_submodule_commits(&before) {
                    report.add(json!({FORCED: true}));
                }
                Ok(())
            }));
        }
        Ok(Plan::unchanged(format!("Repository {name} is up-to-date")).or(
            steps,
            format!(
                "Repository {name} would be brought to {}",
                self.rev.as_deref().unwrap_or("HEAD")
            ),
            done,
        ))
    }
}
