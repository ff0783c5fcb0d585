//! The states of `ssh_auth`.

use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Line, Texts, Word};
use brine_module_api::disk::source::{Source, without_secrets};
use brine_module_api::disk::{Put, Text};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use nix::unistd::User;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{self, Change, Entry};
use crate::accounts::users;

/// The keys in a state's `name` or `source`.
struct Given {
    entries: Vec<Entry>,
    /// An error that lists the source's lines which are neither a usable key nor a comment.
    complaint: Option<String>,
}

impl Given {
    /// Fails the plan only after its steps, so that one bad line does not keep the other keys from
    /// being added or removed.
    fn fail_if_damaged<'a>(&self, plan: Plan<'a>) -> Plan<'a> {
        self.complaint.iter().cloned().fold(plan, Plan::then_fail)
    }
}

/// The arguments of both states.
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// The public key: its base64 text alone, or a whole line of `authorized_keys`. With `source`,
    /// it only names the state in the results.
    name: String,
    /// The user whose `authorized_keys` file to edit.
    user: Word,
    /// A file with one key on each line, to use in place of `name`: `salt://PATH`, or an absolute
    /// path on the host.
    source: Option<String>,
    /// The comment that `ssh_auth.present` writes after a key which has none of its own.
    comment: Option<Line>,
    /// A list of options, such as `no-pty`, that `ssh_auth.present` writes before each key, in
    /// place of the key's own.
    options: Option<Texts>,
    /// The path of the file, absolute or relative to the user's home. `%u` stands for the user's
    /// name, and `%h` for the home. Default `.ssh/authorized_keys`.
    config: Option<String>,
}

impl Keys {
    fn source(&self) -> Option<&str> {
        self.source.as_deref().filter(|source| !source.is_empty())
    }

    fn check(&self) -> std::result::Result<(), String> {
        for option in self.options.iter().flat_map(|options| &options.0) {
            Line::try_from(option.clone())?;
        }
        match self.source() {
            None if self.name.trim().lines().count() != 1 => {
                Err("the name must be one line".into())
            }
            _ => Ok(()),
        }
    }

    fn read(&self, scope: &Scope, is_usable: impl Fn(&Entry) -> bool) -> Result<Given> {
        let text = match self.source() {
            Some(url) => Source::strict(url).find(scope)?.text(scope)?,
            None => self.name.clone(),
        };
        let mut entries = Vec::new();
        let mut damaged = Vec::new();
        for (at, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
            match Entry::parse(line).filter(&is_usable) {
                Some(entry) => entries.push(entry),
                None if line.is_empty() || line.starts_with('#') => {}
                None => damaged.push((at + 1).to_string()),
            }
        }
        for entry in &mut entries {
            if let Some(Texts(options)) = &self.options
                && !options.is_empty()
            {
                entry.options = options.join(",");
            }
            if let Some(comment) = self.comment.as_deref().filter(|_| entry.comment.is_empty()) {
                entry.comment = comment.trim().into();
            }
        }
        let origin = self.source().map_or(self.name.clone(), without_secrets);
        if entries.is_empty() {
            return Err(
                format!("Invalid public ssh key: {origin:.60} holds none that is whole.").into()
            );
        }
        let complaint = (!damaged.is_empty()).then(|| {
            format!(
                "Invalid public ssh key: these lines of {origin} hold none that is whole: {:.200}.",
                damaged.join(", ")
            )
        });
        Ok(Given { entries, complaint })
    }

    fn path(&self, user: &User) -> PathBuf {
        provider::file_of(user, self.config.as_deref().unwrap_or(".ssh/authorized_keys"))
    }
}

/// Adds a public key to a user's `authorized_keys`, or updates its options and comment.
#[derive(Deserialize, JsonSchema)]
pub struct Present(Keys);

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(self.0.path(&users::require(&self.0.user)?))])
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self(keys) = self;
        let user = users::require(&keys.user)?;
        let path = keys.path(&user);
        let given = keys.read(scope, |entry| !entry.is_truncated())?;
        let mut text = Text::read(&path)?.unwrap_or_default();
        let subject = format!("authorized host key {} for user {}", keys.name, user.name);
        let (change, verb) = match provider::authorize(&mut text, &given.entries) {
            Some(Change::Added) => ("New", "added"),
            Some(Change::Updated) => ("Updated", "updated"),
            None => {
                let unchanged = Plan::unchanged(format!("The {subject} is already present"));
                return Ok(given.fail_if_damaged(unchanged));
            }
        };
        let put = provider::owned_by(&user, Put::edit(&path, &text))?;
        let step = put.step_as(json!({&keys.name: change}))?;
        Ok(given.fail_if_damaged(Plan::unchanged("").or(
            step,
            format!("The {subject} is set to be {verb}"),
            format!("The {subject} was {verb}"),
        )))
    }
}

/// Removes a public key from a user's `authorized_keys`.
#[derive(Deserialize, JsonSchema)]
pub struct Absent(Keys);

impl State for Absent {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self(keys) = self;
        let unchanged = Plan::unchanged("Key is already absent");
        let Some(user) = users::find(&keys.user)? else { return Ok(unchanged) };
        let path = keys.path(&user);
        // A truncated key is accepted here, so that it can be removed from the file.
        let given = keys.read(scope, |_| true)?;
        let Some(mut text) = Text::read(&path)? else { return Ok(unchanged) };
        provider::revoke(&mut text, &given.entries);
        let step = Put::edit(&path, &text).step_as(json!({&keys.name: "Removed"}))?;
        Ok(given.fail_if_damaged(unchanged.or(
            step,
            format!("Key {} for user {} is set for removal", keys.name, user.name),
            "Key removed",
        )))
    }
}
