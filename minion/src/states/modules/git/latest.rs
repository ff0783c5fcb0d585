//! `git.latest`

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::functions::types::HostPath;
use crate::states::arguments::{Line, Number, Texts, Word, yes};
use crate::states::disk::source::{Source, without_secrets};
use crate::states::disk::{self, Links};
use crate::states::plan::{Plan, Result, State, Step, lack};
use crate::states::scope::Scope;
use crate::worker::Command;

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
    /// `True` or `remote-changes`: go on where it is no fast-forward. With `True`, changes that are not committed go in every run.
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
            rev.into(),
        ];
        let listed = scope
            .check(git.clone().args(["ls-remote", "--", &self.name]).args(&names))
            .map_err(|fault| lack(fault.reason))?;
        let commit = names.iter().find_map(|name| {
            listed.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'))
        });
        match commit {
            Some(commit) => Ok(Goal { commit: commit.into(), reference: Some(rev.into()) }),
            None if rev.len() >= 7 && rev.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(Goal { commit: rev.to_lowercase(), reference: None })
            }
            None => {
                Err(format!("No revision matching '{rev}' exists in the remote repository").into())
            }
        }
    }

    fn clone_into(&self, scope: &Scope, git: &Command, target: &Path, goal: &Goal) -> Result<()> {
        let reference =
            goal.reference.as_deref().filter(|name| *name != "HEAD" && !name.starts_with("refs/"));
        let clone = git
            .clone()
            .args(["clone", "--origin", self.remote()])
            .option("--depth", self.depth.map(|depth| depth.0))
            .option("--branch", reference);
        scope.check(clone.arg_if(!self.fetch_tags, "--no-tags").args([
            "--",
            &self.name,
            &disk::name(target),
        ]))?;
        let inside = git.clone().args(["-C", &disk::name(target)]);
        self.fetch_commit(scope, &inside, goal)?;
        scope.check(inside.clone().args(["reset", "--hard", &goal.commit]))?;
        self.branch.iter().try_for_each(|branch| {
            scope.check(inside.clone().args(["checkout", "-B", branch])).map(drop)
        })
    }

    /// For one that no branch or tag has brought.
    fn fetch_commit(&self, scope: &Scope, inside: &Command, goal: &Goal) -> Result<()> {
        if scope
            .shell
            .run(inside.clone().args(["cat-file", "-e", &format!("{}^{{commit}}", goal.commit)]))?
            .code
            != 0
        {
            scope.check(inside.clone().args([
                "fetch",
                self.remote(),
                goal.reference.as_ref().unwrap_or(&goal.commit),
            ]))?;
        }
        Ok(())
    }

    fn update(
        &self,
        scope: &Scope,
        inside: &Command,
        goal: &Goal,
        switch_to: Option<&str>,
    ) -> Result<()> {
        let run = |words: &[&str]| scope.check(inside.clone().args(words.iter().copied()));
        scope.check(
            inside
                .clone()
                .args(["fetch"])
                .arg_if(self.fetch_tags && self.depth.is_none(), "--tags")
                .arg_if(self.force_fetch, "--force")
                .args([self.remote()]),
        )?;
        self.fetch_commit(scope, inside, goal)?;
        if let Some(branch) = switch_to {
            let words: &[&str] =
                if run(&["rev-parse", "--verify", &format!("refs/heads/{branch}")]).is_ok() {
                    &[branch, "--"]
                } else {
                    &["-b", branch, &goal.commit]
                };
            scope.check(
                inside
                    .clone()
                    .args(["checkout"])
                    .arg_if(self.force_checkout, "--force")
                    .args(words.iter().copied()),
            )?;
            let upstream =
                format!("refs/remotes/{}/{}", self.remote(), self.rev.as_deref().unwrap_or("HEAD"));
            if run(&["rev-parse", "--verify", &upstream]).is_ok() {
                run(&["branch", "--set-upstream-to", &upstream])?;
            }
        }
        self.check_advance(scope, inside, goal)?;
        run(&if self.forces_reset() {
            ["reset", "--hard", &goal.commit]
        } else {
            ["merge", "--ff-only", &goal.commit]
        })
        .map(drop)
    }

    /// It passes if the commit is not fetched yet, as git then cannot tell.
    fn check_advance(&self, scope: &Scope, inside: &Command, goal: &Goal) -> Result<()> {
        let question = inside.clone().args(["merge-base", "--is-ancestor", "HEAD", &goal.commit]);
        match !self.forces_reset() && scope.shell.run(question)?.code == 1 {
            true => Err(format!("The update to {:.7} is not a fast-forward. Set force_reset to True to lose what only the clone has.", goal.commit).into()),
            false => Ok(()),
        }
    }
}

impl State for Latest {
    fn check(&self) -> std::result::Result<(), String> {
        match self.force_reset.as_deref() {
            None | Some("True" | "False" | "remote-changes") => Ok(()),
            Some(_) => Err("force_reset is True, False or remote-changes".into()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (target, git, url) =
            (self.target.plain()?, self.git(scope)?, without_secrets(&self.name));
        let (name, goal) = (disk::name(&target), self.goal(scope, &git)?);
        let inside = git.clone().args(["-C", &name]);
        let ask = |words: &[&str]| {
            scope
                .check(inside.clone().args(words.iter().copied()))
                .map(|text| text.trim().to_owned())
        };
        let mut steps = Vec::new();
        let done = if disk::look(&target.join(".git"), Links::Keep)?.is_none() {
            let litter =
                if disk::is_folder(&target)? { disk::walk(&target, Some(0))? } else { Vec::new() };
            if !litter.is_empty() && !self.force_clone {
                return Err(format!("Target '{name}' exists, is non-empty and is not a git repository. Set force_clone to True to empty it.").into());
            }
            steps.push(Step::new(json!({"new": format!("{url} => {name}"), "revision": {"old": null, "new": goal.commit}}), move || {
                litter.iter().try_for_each(|(path, _)| disk::remove(path))?;
                self.clone_into(scope, &git, &target, &goal)
            }));
            format!("{url} cloned to {name}")
        } else {
            // A clone may have no commit yet, or be on no branch.
            ask(&["rev-parse", "--git-dir"])?;
            let [head, branch] =
                [["rev-parse", "--verify", "HEAD"], ["symbolic-ref", "--short", "HEAD"]]
                    .map(|words| ask(&words).unwrap_or_default());
            let had = ask(&["config", "--get", &format!("remote.{}.url", self.remote())]).ok();
            if had.as_deref() != Some(&self.name) {
                let command = inside.clone().args([
                    "remote",
                    if had.is_some() { "set-url" } else { "add" },
                    "--",
                    self.remote(),
                    &self.name,
                ]);
                steps
                    .push(Step::new(json!({"remotes": {self.remote(): url}}), scope.work(command)));
            }
            let switch_to = self.branch.as_deref().filter(|wanted| *wanted != branch);
            let is_dirty = self.force_reset.as_deref() == Some("True")
                && !ask(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"])?
                    .is_empty();
            let changes = [
                (!head.starts_with(&goal.commit))
                    .then(|| ("revision", json!({"old": head, "new": goal.commit}))),
                switch_to.map(|new| ("local branch", json!({"old": branch, "new": new}))),
                is_dirty.then(|| ("forced update", json!(true))),
            ];
            if changes.iter().any(Option::is_some) {
                if switch_to.is_none() {
                    self.check_advance(scope, &inside, &goal)?;
                }
                let inside = inside.clone();
                steps.push(Step::new(changes.into_iter().flatten().collect(), move || {
                    self.update(scope, &inside, &goal, switch_to)
                }));
            }
            format!("Repository {name} was updated")
        };
        if self.submodules
            && (!steps.is_empty()
                || ask(&["submodule", "status", "--recursive"])?
                    .lines()
                    .any(|line| line.starts_with(['-', '+'])))
        {
            steps.push(Step::new(
                json!({"submodules": "updated"}),
                scope.work(inside.args(["submodule", "update", "--init", "--recursive"])),
            ));
        }
        Ok(Plan::settled(format!("Repository {name} is up-to-date")).or(
            steps,
            format!(
                "Repository {name} would be brought to {}",
                self.rev.as_deref().unwrap_or("HEAD")
            ),
            done,
        ))
    }
}
