//! Asks a remote repository which commit a revision stands for, without a clone.

use brine_exec::{Command, Executor};
use brine_module_api::state::plan::{Result, missing_prerequisite};

pub struct Remote<'a> {
    pub executor: &'a Executor,
    /// A command with no arguments yet, but with any credentials.
    pub git: &'a Command,
    pub url: &'a str,
}

/// The commit that a clone is to be brought to.
pub struct Goal {
    /// The commit's hash, which is abbreviated if the revision was given so.
    pub commit: String,
    /// The remote's branch or tag, unless the revision is a hash.
    pub reference: Option<String>,
}

/// The commit of the annotated tag whose own hash starts with `hash`. `listed` is the output of
/// `git ls-remote`.
fn tagged_commit(listed: &str, hash: &str) -> Option<String> {
    let rows = || listed.lines().filter_map(|line| line.split_once('\t'));
    let (_, tag) = rows().find(|(own, _)| own.starts_with(hash))?;
    let (commit, _) = rows().find(|(_, name)| name.strip_suffix("^{}") == Some(tag))?;
    Some(commit.into())
}

impl Remote<'_> {
    /// Looks `rev` up as a branch, then as a tag, and then as a full reference such as `HEAD`.
    pub fn find_reference(&self, rev: &str) -> Result<Option<Goal>> {
        let names = [
            format!("refs/heads/{rev}"),
            format!("refs/tags/{rev}^{{}}"),
            format!("refs/tags/{rev}"),
            format!("{rev}^{{}}"),
            rev.into(),
        ];
        let command = self.git.clone().args(["ls-remote", "--", self.url]).args(&names);
        // Under `test=True`, an earlier state may not have made the repository, or a key for it,
        // yet.
        let listed =
            self.executor.check(command).map_err(|failure| missing_prerequisite(failure.reason))?;
        let commit = names.iter().find_map(|name| {
            listed.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'))
        });
        Ok(commit.map(|commit| Goal { commit: commit.into(), reference: Some(rev.into()) }))
    }

    /// Takes `rev` for the hash of a commit, or of an annotated tag. Only a fetch can show that the
    /// commit exists.
    pub fn find_hash(&self, rev: &str) -> Result<Goal> {
        if rev.len() < 7 || !rev.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(
                format!("No revision matching '{rev}' exists in the remote repository").into()
            );
        }
        let hash = rev.to_lowercase();
        let commit = tagged_commit(&self.list_references()?, &hash).unwrap_or(hash);
        Ok(Goal { commit, reference: None })
    }

    /// The short names of the remote's branches and tags.
    pub fn reference_names(&self) -> Result<Vec<String>> {
        let listed = self.list_references()?;
        Ok(listed.lines().filter_map(|line| line.splitn(3, '/').nth(2)).map(String::from).collect())
    }

    fn list_references(&self) -> Result<String> {
        let command = self.git.clone().args(["ls-remote", "--heads", "--tags", "--", self.url]);
        Ok(self.executor.check(command)?)
    }
}
