//! Makes a clone, or brings an existing clone to a commit.

use std::path::PathBuf;

use brine_exec::Command;
use brine_module_api::disk;
use brine_module_api::state::plan::Result;

use super::checkout::Checkout;
use super::remote::Goal;

/// The folder, inside the target, in which [`Updater::clone_over`] makes its clone.
const STAGING: &str = ".brine-clone";

/// How to clone and update. The fields are the arguments of `git.latest`, with their defaults
/// filled in.
#[derive(Clone, Copy)]
pub struct Updater<'a> {
    pub url: &'a str,
    pub remote: &'a str,
    pub rev: &'a str,
    pub branch: Option<&'a str>,
    pub depth: Option<i64>,
    pub fetch_tags: bool,
    pub force_checkout: bool,
    pub force_fetch: bool,
    pub force_reset: bool,
}

impl Updater<'_> {
    /// Clones into a folder that is missing or empty. `git` is a command with no arguments yet.
    pub fn clone_fresh(&self, clone: &Checkout, git: &Command, goal: &Goal) -> Result<()> {
        let reference =
            goal.reference.as_deref().filter(|name| *name != "HEAD" && !name.starts_with("refs/"));
        let command = git
            .clone()
            .args(["clone", "--origin", self.remote])
            .option("--depth", self.depth)
            .option("--branch", reference)
            .arg_if(!self.fetch_tags, "--no-tags")
            .args(["--", self.url, &disk::name(&clone.folder)]);
        clone.executor.check(command)?;
        self.fetch_commit(clone, goal)?;
        clone.run(&["reset", "--hard", &goal.commit])?;
        if let Some(branch) = self.branch {
            clone.run(&["checkout", "-B", branch])?;
        }
        clone.check_is_at(&goal.commit)
    }

    /// Clones into a folder that holds `old_entries`. Those are removed only once the clone is
    /// complete and at its commit.
    pub fn clone_over(
        &self,
        old_entries: &[PathBuf],
        clone: &Checkout,
        git: &Command,
        goal: &Goal,
    ) -> Result<()> {
        let staging = clone.folder.join(STAGING);
        disk::remove(&staging)?;
        let replace = || {
            self.clone_fresh(&Checkout::new(clone.executor, git, &staging), git, goal)?;
            old_entries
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
        let replaced = replace();
        let cleared_up = disk::remove(&staging);
        replaced.and(cleared_up)
    }

    /// Fetches the goal itself, if no branch or tag has brought it into the clone.
    fn fetch_commit(&self, clone: &Checkout, goal: &Goal) -> Result<()> {
        if clone.commit_of(&goal.commit).is_none() {
            clone.run(&["fetch", self.remote, goal.reference.as_ref().unwrap_or(&goal.commit)])?;
        }
        Ok(())
    }

    fn switch_branch(&self, clone: &Checkout, goal: &Goal, branch: &str) -> Result<()> {
        let exists = clone.commit_of(&format!("refs/heads/{branch}")).is_some();
        let words: &[&str] = if exists { &[branch, "--"] } else { &["-b", branch, &goal.commit] };
        let checkout = clone.command(&["checkout"]).arg_if(self.force_checkout, "--force");
        clone.executor.check(checkout.args(words.iter().copied()))?;
        let upstream = format!("refs/remotes/{}/{}", self.remote, self.rev);
        if clone.commit_of(&upstream).is_some() {
            clone.run(&["branch", "--set-upstream-to", &upstream])?;
        }
        Ok(())
    }

    /// Whether the update drops commits or uncommitted changes. It fails if an unforced switch to
    /// the branch `switch_to` would leave commits behind, of which git only warns.
    pub fn loses_work(
        &self,
        clone: &Checkout,
        goal: &Goal,
        switch_to: Option<&str>,
    ) -> Result<bool> {
        if switch_to.is_some() && clone.has_loose_commits(&goal.commit)? {
            if self.force_reset || self.force_checkout {
                return Ok(true);
            }
            // A goal that is not fetched yet may turn out to include those commits.
            if clone.commit_of(&goal.commit).is_some() {
                return Err("The clone has commits that are on no branch. Set force_checkout to True to lose them.".into());
            }
        }
        let branch = switch_to.map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"));
        if self.force_reset && clone.would_drop_commits(&branch, &goal.commit)? {
            return Ok(true);
        }
        let overwrites = self.force_reset || (self.force_checkout && switch_to.is_some());
        Ok(overwrites && (clone.has_changes()? || clone.has_files_in_the_way(&goal.commit)?))
    }

    /// Fetches, switches to the branch `switch_to` if there is one, and moves to the goal. Returns
    /// whether that has lost commits or uncommitted changes.
    pub fn update(&self, clone: &Checkout, goal: &Goal, switch_to: Option<&str>) -> Result<bool> {
        let fetch = clone
            .command(&["fetch"])
            .arg_if(self.fetch_tags && self.depth.is_none(), "--tags")
            .arg_if(self.force_fetch, "--force");
        clone.executor.check(fetch.args([self.remote]))?;
        self.fetch_commit(clone, goal)?;
        let loses_work = self.loses_work(clone, goal, switch_to)?;
        if let Some(branch) = switch_to {
            self.switch_branch(clone, goal, branch)?;
        }
        self.check_fast_forward(clone, goal)?;
        if self.force_reset {
            clone.run(&["reset", "--hard", &goal.commit])?;
        } else {
            clone.run(&["merge", "--ff-only", &goal.commit])?;
        }
        Ok(loses_work)
    }

    /// Fails if the update is neither forced nor a fast-forward. It passes while the goal is not
    /// fetched, as git cannot tell then.
    pub fn check_fast_forward(&self, clone: &Checkout, goal: &Goal) -> Result<()> {
        if self.force_reset || clone.is_ancestor("HEAD", &goal.commit)? != Some(false) {
            return Ok(());
        }
        Err(format!(
            "The update to {:.7} is not a fast-forward. Set force_reset to True to lose what only \
             the clone has.",
            goal.commit
        )
        .into())
    }
}
