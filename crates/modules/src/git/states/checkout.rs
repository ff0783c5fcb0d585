//! Questions to a clone on this host.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use brine_exec::Command;
use brine_module_api::disk;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::Scope;

#[derive(Clone)]
pub struct Checkout<'a> {
    pub scope: &'a Scope<'a>,
    pub folder: PathBuf,
    git: Command,
}

impl<'a> Checkout<'a> {
    pub fn new(scope: &'a Scope, git: &Command, folder: &Path) -> Self {
        Self { scope, folder: folder.into(), git: git.clone().args(["-C", &disk::name(folder)]) }
    }

    pub fn command(&self, words: &[&str]) -> Command {
        self.git.clone().args(words.iter().copied())
    }

    pub fn run(&self, words: &[&str]) -> Result<String> {
        Ok(self.scope.check(self.command(words))?.trim_end().into())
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

    /// `None` if the clone lacks one of them.
    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<Option<bool>> {
        let question = self.command(&["merge-base", "--is-ancestor", older, newer]);
        let code = self.scope.executor.run(question)?.code;
        Ok((code <= 1).then_some(code == 0))
    }

    /// Whether a reset to `goal` takes commits from the branch. While `goal` is not fetched, as
    /// under `test=True`, only the commits that no remote branch or tag has can tell.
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

    /// Whether HEAD is on no branch, and has commits that neither `goal` nor any branch or tag has.
    pub fn has_loose_commits(&self, goal: &str) -> Result<bool> {
        if self.commit_of("HEAD").is_none() || self.run(&["symbolic-ref", "HEAD"]).is_ok() {
            return Ok(false);
        }
        let list = self.command(&["rev-list", "-n1", "HEAD", "--not", "--glob=refs/*"]);
        Ok(!self.scope.check(list.args(self.commit_of(goal)).args(["--"]))?.is_empty())
    }

    /// Whether there are changes that are not committed, and that a reset would undo. It does not
    /// touch what is inside a submodule.
    pub fn has_changes(&self) -> Result<bool> {
        let status = self.command(&["--no-optional-locks", "status", "--porcelain"]);
        let edited = self.scope.check(status.args(["-uno", "--ignore-submodules=all"]))?;
        // That also hides a submodule's new commit once it is staged.
        let staged = ["diff-index", "--cached", "--name-only", &self.head_tree()?, "--"];
        Ok(!edited.is_empty() || !self.run(&staged)?.is_empty())
    }

    /// The empty tree, if there is no commit yet.
    fn head_tree(&self) -> Result<String> {
        let empty = || self.run(&["hash-object", "-t", "tree", "/dev/null"]);
        self.commit_of("HEAD").map_or_else(empty, Ok)
    }

    /// Whether untracked files, or folders with some, stand where `goal` adds its own.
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

    /// What git must remove to make `name`: a file in the place of one of its folders, or what has
    /// that name now. A submodule takes over a folder as it is.
    fn obstacle<'n>(&self, name: &'n str, is_submodule: bool) -> Option<&'n str> {
        let is_folder = |name: &str| Some(self.folder.join(name).symlink_metadata().ok()?.is_dir());
        for (end, _) in name.match_indices('/') {
            if !is_folder(&name[..end])? {
                return Some(&name[..end]);
            }
        }
        (!(is_folder(name)? && is_submodule)).then_some(name)
    }

    /// Whether a submodule has left a commit that none of its branches or tags has. `before` is what
    /// [`submodules`](Self::submodules) gave before they were updated.
    pub fn has_dropped_submodule_commits(&self, before: &str) -> bool {
        let mut moved = before.lines().filter_map(|line| line.strip_prefix('+')?.split_once(' '));
        moved.any(|(commit, rest)| {
            let path = rest.rsplit_once(" (").map_or(rest, |(path, _)| path);
            let own = self.run(&["-C", path, "rev-list", "-n1", commit, "--not", "--all", "--"]);
            own.is_ok_and(|own| !own.is_empty())
        })
    }

    /// A line for each, which starts with `-` or `+` unless it is at its commit.
    pub fn submodules(&self) -> Result<String> {
        self.run(&["submodule", "status", "--recursive"])
    }
}
