//! Parses SSH public keys, and edits the text of an `authorized_keys` file.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_module_api::disk::{self, Access, Links, Put, Text};
use brine_module_api::state::plan::{Result, missing_prerequisite};
use nix::unistd::User;

use crate::accounts::users;

/// The type of a base64 public key, such as `ssh-ed25519`, which the key's own bytes begin with.
/// `None` if the text is no key.
pub fn key_type(key: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(key).ok()?;
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    let name = str::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?).ok()?;
    (name.contains('-') && name.bytes().all(|byte| byte.is_ascii_graphic())).then(|| name.into())
}

/// Whether a key ends before all the fields of its type, as after a bad paste. A key of an unknown
/// type passes. So does a made-up key, in which a field has a length that no real key has.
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

/// Sets the owners and modes with which a new SSH file of this user, and its missing folders, are
/// made. Inside the home a new folder is private to the user. Elsewhere other users may have files
/// in it too, so it is the minion's, and readable by all.
pub fn owned_by(user: &User, put: Put) -> Result<Put> {
    let path = &put.path;
    let is_in_home = path.starts_with(&user.dir) && user.dir != Path::new("/");
    if is_in_home && !disk::is_folder(&user.dir)? {
        return Err(missing_prerequisite(format!("The home of {} does not exist.", user.name)));
    }
    let folder = match is_in_home {
        true => users::access(user, 0o700),
        false => Access { mode: Some(0o755), ..Access::default() },
    };
    let access = if disk::metadata(path, Links::Follow)?.is_none() {
        users::access(user, 0o600)
    } else {
        Default::default()
    };
    Ok(Put { access, makedirs: Some(folder), ..put })
}

/// One line of `authorized_keys`.
#[derive(PartialEq)]
pub struct Entry {
    pub options: String,
    kind: String,
    key: String,
    pub comment: String,
}

/// What [`authorize`] has done to a file.
pub enum Change {
    /// At least one line is new.
    Added,
    /// Only lines of keys that the file already had were replaced or removed.
    Updated,
}

impl Entry {
    /// The line may lack the options and the type. `None` for a comment, or a line with no key.
    pub fn parse(line: &str) -> Option<Self> {
        let (key, kind) = line
            .split_whitespace()
            .find_map(|word| Some((word, key_type(word)?)))
            .filter(|_| !line.trim_start().starts_with('#'))?;
        let (before, comment) = line.split_once(key)?;
        let options = before.trim_end().strip_suffix(&kind).unwrap_or(before).trim().into();
        Some(Self { options, kind, key: key.into(), comment: comment.trim().into() })
    }

    pub fn is_truncated(&self) -> bool {
        is_cut_short(&self.key, &self.kind)
    }

    fn line(&self) -> String {
        let Self { options, kind, key, comment } = self;
        format!("{options} {kind} {key} {comment}").trim_start().into()
    }
}

/// The path of a user's file. As in sshd's `AuthorizedKeysFile`, the pattern is relative to the
/// home, and may have `%u`, `%h` and `%%`.
pub fn file_of(user: &User, pattern: &str) -> PathBuf {
    let home = user.dir.to_string_lossy();
    let expand = |part: &str| part.replace("%u", &user.name).replace("%h", &home);
    let parts: Vec<String> = pattern.split("%%").map(expand).collect();
    user.dir.join(parts.join("%"))
}

/// Makes `wanted` the only lines that have their keys. sshd accepts any line that lets a key in, so
/// a second line for the key would defeat the options of the first.
pub fn authorize(text: &mut Text, wanted: &[Entry]) -> Option<Change> {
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
        return present.iter().any(is_unwanted).then_some(Change::Updated);
    }
    text.extend(missing.iter().map(|entry| entry.line()));
    Some(Change::Added)
}

/// Removes every line that has the key of one of these entries.
pub fn revoke(text: &mut Text, entries: &[Entry]) {
    text.retain(|line| {
        Entry::parse(line).is_none_or(|old| entries.iter().all(|entry| entry.key != old.key))
    });
}
