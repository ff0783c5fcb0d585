//! `ssh_auth.*`

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::unistd::User;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::user;
use crate::states::arguments::{Line, Texts, Word};
use crate::states::disk::source::Source;
use crate::states::disk::{self, Links, Put, text};
use crate::states::plan::{Plan, Result, State, lack};
use crate::states::scope::Scope;

/// The type of a public key, which its own bytes begin with. `None` if this is no key.
pub fn type_of(key: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(key).ok()?;
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    let name = str::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?).ok()?;
    (name.contains('-') && name.bytes().all(|byte| byte.is_ascii_graphic())).then(|| name.into())
}

/// A file of the user's, with a folder of its own if that is missing.
pub fn put_for(user: &User, path: &std::path::Path, text: &str) -> Result<Put> {
    if path.starts_with(&user.dir) && !disk::is_folder(&user.dir)? {
        return Err(lack(format!("The home of {} does not exist.", user.name)));
    }
    let access = if disk::look(path, Links::Follow)?.is_none() {
        user::access(user, 0o600)
    } else {
        Default::default()
    };
    Ok(Put { access, makedirs: Some(user::access(user, 0o700)), ..Put::text(path, text) })
}

#[derive(PartialEq)]
struct Entry {
    options: String,
    kind: String,
    key: String,
    comment: String,
}

impl Entry {
    /// The options and the type may be missing.
    fn parse(line: &str) -> Option<Self> {
        let (key, kind) = line
            .split_whitespace()
            .find_map(|word| Some((word, type_of(word)?)))
            .filter(|_| !line.trim_start().starts_with('#'))?;
        let (before, comment) = line.split_once(key)?;
        let options = before.trim_end().strip_suffix(&kind).unwrap_or(before).trim().into();
        Some(Self { options, kind, key: key.into(), comment: comment.trim().into() })
    }

    fn line(&self) -> String {
        let Self { options, kind, key, comment } = self;
        format!("{options} {kind} {key} {comment}\n").trim_start().into()
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// A public key, alone or as a whole line of the file.
    name: String,
    /// The user.
    user: Word,
    /// In place of `name`, a file of such lines.
    source: Option<String>,
    /// The key's comment.
    comment: Option<Line>,
    /// Its options, such as `no-pty`.
    options: Option<Texts>,
    /// The file. `%u` stands for the user, and `%h` for the home. Default `.ssh/authorized_keys`.
    config: Option<String>,
}

impl Keys {
    fn source(&self) -> Option<&str> {
        self.source.as_deref().filter(|source| !source.is_empty())
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.options
            .iter()
            .flat_map(|options| &options.0)
            .try_for_each(|option| Line::try_from(option.clone()).map(drop))?;
        match self.source() {
            None if self.name.trim().lines().count() != 1 => {
                Err("the name must be one line".into())
            }
            _ => Ok(()),
        }
    }

    fn entries(&self, scope: &Scope) -> Result<Vec<Entry>> {
        let text = self
            .source()
            .map_or(Ok(self.name.clone()), |url| Source::strict(url).find(scope)?.text(scope))?;
        let mut entries: Vec<Entry> = text.lines().filter_map(Entry::parse).collect();
        for entry in &mut entries {
            self.options
                .iter()
                .filter(|options| !options.0.is_empty())
                .for_each(|options| entry.options = options.0.join(","));
            if let Some(comment) = self.comment.as_deref().filter(|_| entry.comment.is_empty()) {
                entry.comment = comment.trim().into();
            }
        }
        if entries.is_empty() {
            Err(format!(
                "Invalid public ssh key: {:.60} holds none.",
                self.source().unwrap_or(&self.name)
            )
            .into())
        } else {
            Ok(entries)
        }
    }

    fn path(&self, user: &User) -> PathBuf {
        let config = self.config.as_deref().unwrap_or(".ssh/authorized_keys").split("%%");
        user.dir.join(
            config
                .map(|part| {
                    part.replace("%u", &user.name).replace("%h", &user.dir.to_string_lossy())
                })
                .collect::<Vec<_>>()
                .join("%"),
        )
    }
}

/// Lets a key log in as a user.
#[derive(Deserialize, JsonSchema)]
pub struct Present(Keys);

impl State for Present {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (Self(keys), user) = (self, user::require(&self.0.user)?);
        let (path, mut change) = (keys.path(&user), None);
        let mut lines: Vec<String> = text::read(&path)?
            .unwrap_or_default()
            .lines()
            .map(|line| format!("{line}\n"))
            .collect();
        for entry in keys.entries(scope)? {
            match lines
                .iter_mut()
                .find(|line| Entry::parse(line).is_some_and(|had| had.key == entry.key))
            {
                Some(line) if Entry::parse(line).as_ref() == Some(&entry) => {}
                Some(line) => {
                    (*line, change) = (entry.line(), change.or(Some(("Updated", "updated"))))
                }
                None => {
                    lines.push(entry.line());
                    change = Some(("New", "added"));
                }
            }
        }
        let subject = format!("authorized host key {} for user {}", keys.name, user.name);
        let Some((change, verb)) = change else {
            return Ok(Plan::settled(format!("The {subject} is already present")));
        };
        let step = put_for(&user, &path, &lines.concat())?.step_as(json!({&keys.name: change}))?;
        Ok(Plan::settled("").or(
            step,
            format!("The {subject} is set to be {verb}"),
            format!("The {subject} was {verb}"),
        ))
    }
}

/// Keeps a key from logging in as a user.
#[derive(Deserialize, JsonSchema)]
pub struct Absent(Keys);

impl State for Absent {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (Self(keys), settled) = (self, Plan::settled("Key is already absent"));
        let Some(user) = user::find(&keys.user)? else { return Ok(settled) };
        let (path, doomed) = (keys.path(&user), keys.entries(scope)?);
        let Some(old) = text::read(&path)? else { return Ok(settled) };
        let stays = |line: &&str| {
            Entry::parse(line).is_none_or(|had| doomed.iter().all(|entry| entry.key != had.key))
        };
        let step = Put::text(&path, &old.split_inclusive('\n').filter(stays).collect::<String>())
            .step_as(json!({&keys.name: "Removed"}))?;
        Ok(settled.or(
            step,
            format!("Key {} for user {} is set for removal", keys.name, user.name),
            "Key removed",
        ))
    }
}
