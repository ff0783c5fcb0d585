//! A clone on this host: runs git in it, and tells what an update would lose.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use brine_exec::{Command, Executor};
use brine_module_api::disk;
use brine_module_api::state::plan::Result;

/// A command's output is cut to its last 16 MiB, so a list of files this long may be incomplete.
const LONGEST_FILE_LIST: usize = 15 << 20;

#[derive(Clone)]
pub struct Checkout<'a> {
    pub(super) executor: &'a Executor,
    pub folder: PathBuf,
    git: Command,
}

impl<'a> Checkout<'a> {
    /// `git` is a command with no arguments yet. The folder need not exist.
    pub fn new(executor: &'a Executor, git: &Command, folder: &Path) -> Self {
        Self { executor, folder: folder.into(), git: git.clone().args(["-C", &disk::name(folder)]) }
    }

    pub(super) fn command(&self, words: &[&str]) -> Command {
        self.git.clone().args(words.iter().copied())
    }

    pub(super) fn run(&self, words: &[&str]) -> Result<String> {
        Ok(self.executor.check(self.command(words))?.trim_end().into())
    }

    /// Fails with git's own message if git cannot use the folder as a repository.
    pub fn check_is_usable(&self) -> Result<()> {
        self.run(&["rev-parse", "--git-dir"]).map(drop)
    }

    /// `None` if HEAD is detached.
    pub fn current_branch(&self) -> Option<String> {
        self.run(&["symbolic-ref", "--short", "HEAD"]).ok()
    }

    /// The command that gives a remote this URL, and adds the remote if need be. `None` if the
    /// remote has that URL.
    pub fn set_url_command(&self, remote: &str, url: &str) -> Option<Command> {
        let old = self.run(&["config", "--get", &format!("remote.{remote}.url")]).ok();
        let verb = if old.is_some() { "set-url" } else { "add" };
        (old.as_deref() != Some(url)).then(|| self.command(&["remote", verb, "--", remote, url]))
    }

    /// The relative paths of the files that git tracks. `None` if some names may be missing from
    /// git's output, or are not UTF-8.
    pub fn tracked_files(&self) -> Result<Option<Vec<String>>> {
        let listed = self.executor.check(self.command(&["ls-files", "-z"]))?;
        if listed.len() >= LONGEST_FILE_LIST || listed.contains(char::REPLACEMENT_CHARACTER) {
            return Ok(None);
        }
        Ok(Some(listed.split_terminator('\0').map(String::from).collect()))
    }

    /// The full hash of the commit that a name or a hash stands for, if the clone has it.
    pub fn commit_of(&self, revision: &str) -> Option<String> {
        self.run(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")]).ok()
    }

    pub fn check_is_at(&self, revision: &str) -> Result<()> {
        match self.commit_of("HEAD") {
            head if head.is_some() && head == self.commit_of(revision) => Ok(()),
            _ => Err(format!("git has succeeded, yet the clone is not at {revision:.7}.").into()),
        }
    }

    /// `None` if the clone lacks one of the two commits.
    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<Option<bool>> {
        let question = self.command(&["merge-base", "--is-ancestor", older, newer]);
        let code = self.executor.run(question)?.code;
        Ok((code <= 1).then_some(code == 0))
    }

    /// Whether a reset to `goal` would drop commits from the branch. If `goal` is not fetched yet,
    /// as under `test=True`, the answer is whether the branch has commits that no remote branch or
    /// tag has.
    pub fn would_drop_commits(&self, branch: &str, goal: &str) -> Result<bool> {
        if self.commit_of(branch).is_none() {
            return Ok(false);
        }
        if let Some(is_ancestor) = self.is_ancestor(branch, goal)? {
            return Ok(!is_ancestor);
        }
        let own = self.run(&["rev-list", "-n1", branch, "--not", "--remotes", "--tags", "--"])?;
        Ok(!own.is_empty())
    }

    /// Whether HEAD is detached, and has commits that neither `goal` nor any branch or tag has.
    pub fn has_loose_commits(&self, goal: &str) -> Result<bool> {
        if self.commit_of("HEAD").is_none() || self.run(&["symbolic-ref", "HEAD"]).is_ok() {
            return Ok(false);
        }
        let list = self.command(&["rev-list", "-n1", "HEAD", "--not", "--glob=refs/*"]);
        Ok(!self.executor.check(list.args(self.commit_of(goal)).args(["--"]))?.is_empty())
    }

    /// Whether there are uncommitted changes that a reset would undo. Changes inside a submodule do
    /// not count, as a reset leaves them.
    pub fn has_changes(&self) -> Result<bool> {
        let status = self.command(&["--no-optional-locks", "status", "--porcelain"]);
        let edited = self.executor.check(status.args(["-uno", "--ignore-submodules=all"]))?;
        // `--ignore-submodules` also hides a submodule's new commit that is staged.
        let staged = ["diff-index", "--cached", "--name-only", &self.head_tree()?, "--"];
        Ok(!edited.is_empty() || !self.run(&staged)?.is_empty())
    }

    /// HEAD's commit, or the empty tree if there is no commit yet.
    fn head_tree(&self) -> Result<String> {
        let empty = || self.run(&["hash-object", "-t", "tree", "/dev/null"]);
        self.commit_of("HEAD").map_or_else(empty, Ok)
    }

    /// Whether untracked files, or folders that hold some, are at paths that `goal` adds.
    pub fn has_files_in_the_way(&self, goal: &str) -> Result<bool> {
        if self.commit_of(goal).is_none() {
            return Ok(false);
        }
        let added =
            self.run(&["diff-tree", "-r", "-z", "--diff-filter=A", &self.head_tree()?, goal])?;
        let mut fields = added.split_terminator('\0');
        let mut obstacles = BTreeSet::new();
        while let (Some(modes), Some(name)) = (fields.next(), fields.next()) {
            obstacles.extend(self.obstacle(name, modes.starts_with(":000000 160000")));
        }
        for names in Vec::from_iter(obstacles).chunks(100) {
            let untracked = ["--literal-pathspecs", "ls-files", "--others", "--"];
            if !self.run(&[&untracked, names].concat())?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What git must remove to make the path `name`: a file where one of its parent folders
    /// belongs, or whatever is at `name` now. A submodule takes over an existing folder as it is.
    fn obstacle<'n>(&self, name: &'n str, is_submodule: bool) -> Option<&'n str> {
        let is_folder = |name: &str| Some(self.folder.join(name).symlink_metadata().ok()?.is_dir());
        for (end, _) in name.match_indices('/') {
            if !is_folder(&name[..end])? {
                return Some(&name[..end]);
            }
        }
        (!(is_folder(name)? && is_submodule)).then_some(name)
    }

    /// Whether updating the submodules has left a commit behind that none of a submodule's branches
    /// or tags has. `before` is the result of [`submodule_status`](Self::submodule_status) from
    /// before the update.
    pub fn has_dropped_submodule_commits(&self, before: &str) -> bool {
        let mut moved = before.lines().filter_map(|line| line.strip_prefix('+')?.split_once(' '));
        moved.any(|(commit, rest)| {
            let path = rest.rsplit_once(" (").map_or(rest, |(path, _)| path);
            let own = self.run(&["-C", path, "rev-list", "-n1", commit, "--not", "--all", "--"]);
            own.is_ok_and(|own| !own.is_empty())
        })
    }

    /// A line for each submodule, which starts with `-` or `+` unless the submodule is at the
    /// commit that the clone records for it.
    pub fn submodule_status(&self) -> Result<String> {
        self.run(&["submodule", "status", "--recursive"])
    }

    pub fn has_stale_submodules(&self) -> Result<bool> {
        Ok(self.submodule_status()?.lines().any(|line| line.starts_with(['-', '+'])))
    }

    pub fn update_submodules(&self) -> Result<()> {
        self.run(&["submodule", "update", "--init", "--recursive"]).map(drop)
    }
}
