//! `ssh_auth.*`

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_module_api::arguments::{Line, Texts, Word};
use brine_module_api::disk::source::{Source, without_secrets};
use brine_module_api::disk::{self, Access, Links, Put, Text};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use nix::unistd::User;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::user::states;

/// The type of a public key, which its own bytes begin with. `None` if this is no key.
pub fn type_of(key: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(key).ok()?;
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    let name = str::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?).ok()?;
    (name.contains('-') && name.bytes().all(|byte| byte.is_ascii_graphic())).then(|| name.into())
}

/// Whether a key ends before the fields that its type has. A key of another type passes, and so
/// does a made-up one, in which a field's length is one that no key has.
fn is_cut_short(key: &str, kind: &str) -> bool {
    const LONGEST_FIELD: usize = 2049;
    let fields = match kind {
        "ssh-ed25519" => 2,
        "ssh-rsa" | "sk-ssh-ed25519@openssh.com" => 3,
        "ecdsa-sha2-nistp256" | "ecdsa-sha2-nistp384" | "ecdsa-sha2-nistp521" => 3,
        "sk-ecdsa-sha2-nistp256@openssh.com" => 4,
        "ssh-dss" => 5,
        _ => return false,
    };
    let bytes = BASE64_STANDARD.decode(key).unwrap_or_default();
    let mut rest = &bytes[..];
    for _ in 0..fields {
        let Some((length, after)) = rest.split_first_chunk::<4>() else { return true };
        let length = u32::from_be_bytes(*length) as usize;
        let Some(next) = after.get(length..) else { return length <= LONGEST_FIELD };
        rest = next;
    }
    false
}

/// A file of the user's. A missing folder is the user's own inside the home. Elsewhere other users
/// may have files in it too, so it is the minion's, and open to all.
pub fn put_for(user: &User, put: Put) -> Result<Put> {
    let path = &put.path;
    let is_in_home = path.starts_with(&user.dir) && user.dir != Path::new("/");
    if is_in_home && !disk::is_folder(&user.dir)? {
        return Err(missing_prerequisite(format!("The home of {} does not exist.", user.name)));
    }
    let folder = match is_in_home {
        true => states::access(user, 0o700),
        false => Access { mode: Some(0o755), ..Access::default() },
    };
    let access = if disk::look(path, Links::Follow)?.is_none() {
        states::access(user, 0o600)
    } else {
        Default::default()
    };
    Ok(Put { access, makedirs: Some(folder), ..put })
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
        format!("{options} {kind} {key} {comment}").trim_start().into()
    }
}

/// What a state's `name` or `source` holds.
struct Given {
    entries: Vec<Entry>,
    /// Names the lines of a source that are neither a usable key nor a comment.
    complaint: Option<String>,
}

impl Given {
    /// The other keys are dealt with first, so that one bad line keeps no key in or out.
    fn fail_if_damaged<'a>(&self, plan: Plan<'a>) -> Plan<'a> {
        self.complaint.iter().cloned().fold(plan, Plan::then_fail)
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

    fn read(&self, scope: &Scope, is_usable: impl Fn(&Entry) -> bool) -> Result<Given> {
        let text = self
            .source()
            .map_or(Ok(self.name.clone()), |url| Source::strict(url).find(scope)?.text(scope))?;
        let (mut entries, mut damaged) = (Vec::new(), Vec::new());
        for (at, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
            match Entry::parse(line).filter(&is_usable) {
                Some(entry) => entries.push(entry),
                None if line.is_empty() || line.starts_with('#') => {}
                None => damaged.push((at + 1).to_string()),
            }
        }
        for entry in &mut entries {
            self.options
                .iter()
                .filter(|options| !options.0.is_empty())
                .for_each(|options| entry.options = options.0.join(","));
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

/// Makes `wanted` the only lines with their keys: sshd takes any line that lets a key in, so another
/// one would undo their options. Returns Salt's word for the change, and a verb.
fn put_in(text: &mut Text, wanted: &[Entry]) -> Option<(&'static str, &'static str)> {
    let present: Vec<Entry> = text.lines().filter_map(Entry::parse).collect();
    let mut missing: Vec<&Entry> = Vec::new();
    for entry in wanted {
        if !present.contains(entry) && !missing.contains(&entry) {
            missing.push(entry);
        }
    }
    let is_unwanted =
        |had: &Entry| !wanted.contains(had) && wanted.iter().any(|entry| entry.key == had.key);
    text.rewrite(|line| match Entry::parse(line).filter(is_unwanted) {
        Some(had) => {
            let successor = missing.iter().position(|entry| entry.key == had.key)?;
            Some(missing.remove(successor).line())
        }
        None => Some(line.into()),
    });
    if missing.is_empty() {
        return present.iter().any(is_unwanted).then_some(("Updated", "updated"));
    }
    text.extend(missing.iter().map(|entry| entry.line()));
    Some(("New", "added"))
}

/// Lets a key log in as a user.
#[derive(Deserialize, JsonSchema)]
pub struct Present(Keys);

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(self.0.path(&states::require(&self.0.user)?))])
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (Self(keys), user) = (self, states::require(&self.0.user)?);
        let path = keys.path(&user);
        let given = keys.read(scope, |entry| !is_cut_short(&entry.key, &entry.kind))?;
        let mut text = Text::read(&path)?.unwrap_or_default();
        let change = put_in(&mut text, &given.entries);
        let subject = format!("authorized host key {} for user {}", keys.name, user.name);
        let Some((change, verb)) = change else {
            return Ok(
                given.fail_if_damaged(Plan::unchanged(format!("The {subject} is already present")))
            );
        };
        let step = put_for(&user, Put::edit(&path, &text))?.step_as(json!({&keys.name: change}))?;
        Ok(given.fail_if_damaged(Plan::unchanged("").or(
            step,
            format!("The {subject} is set to be {verb}"),
            format!("The {subject} was {verb}"),
        )))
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
        let (Self(keys), unchanged) = (self, Plan::unchanged("Key is already absent"));
        let Some(user) = states::find(&keys.user)? else { return Ok(unchanged) };
        // A key that is cut short can still be taken from the file.
        let (path, given) = (keys.path(&user), keys.read(scope, |_| true)?);
        let Some(mut text) = Text::read(&path)? else { return Ok(unchanged) };
        text.retain(|line| {
            Entry::parse(line)
                .is_none_or(|had| given.entries.iter().all(|entry| entry.key != had.key))
        });
        let step = Put::edit(&path, &text).step_as(json!({&keys.name: "Removed"}))?;
        Ok(given.fail_if_damaged(unchanged.or(
            step,
            format!("Key {} for user {} is set for removal", keys.name, user.name),
            "Key removed",
        )))
    }
}
