//! Reads a user's entry in `/etc/shadow`, and builds the commands that change it. No command has a
//! password or a hash among its arguments, where every user of the host could see it.

use brine_exec::Command;
use brine_module_api::disk::text;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;
use sha_crypt::{PasswordHasher, PasswordVerifier, ShaCrypt};

/// A field that counts days. Each has the number of its position in the entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Aging {
    LastChange = 2,
    MinDays = 3,
    MaxDays = 4,
    WarnDays = 5,
    InactiveDays = 6,
    Expiry = 7,
}

pub struct Entry {
    fields: Vec<String>,
}

impl Entry {
    /// A user with no entry gets the hash that `useradd` would give it, and no aging fields.
    pub fn read(user: &str) -> Result<Self> {
        let shadow = text::read_existing("/etc/shadow".as_ref())?;
        let line = shadow.lines().find(|line| line.split(':').next() == Some(user));
        Ok(Self { fields: line.unwrap_or(":!").split(':').map(String::from).collect() })
    }

    /// The password's hash, with a `!` before it if the password is locked.
    pub fn hash(&self) -> &str {
        self.fields.get(1).map_or("", String::as_str)
    }

    /// An empty field gives -1, which is how `chage` is told to empty it.
    pub fn days(&self, field: Aging) -> Option<i64> {
        self.fields.get(field as usize).map(|days| days.parse().unwrap_or(-1))
    }
}

/// Hashes a password with SHA-512 crypt and a random salt.
pub fn hash(password: &str) -> Result<String> {
    let salt = brine_messages::random::bytes::<12>();
    let hash = ShaCrypt::default().hash_password_with_salt(password.as_bytes(), &salt);
    Ok(hash.map_err(|error| format!("The password cannot be hashed: {error}."))?.to_string())
}

/// Whether `hash` is a SHA crypt hash of the password.
pub fn verify(password: &str, hash: &str) -> bool {
    sha_crypt::PasswordHash::new(hash)
        .is_ok_and(|hash| ShaCrypt::default().verify_password(password.as_bytes(), &hash).is_ok())
}

/// The hash must hold no colon and no line break, as `chpasswd` reads lines of `user:hash`.
pub fn set_hash(user: &str, hash: &str) -> Result<Command> {
    Ok(program(&["chpasswd"])?.args(["-e"]).stdin(format!("{user}:{hash}\n")))
}

/// Lets the user log in with no password.
pub fn clear_password(user: &str) -> Result<Command> {
    Ok(program(&["usermod"])?.args(["-p", "", user]))
}

pub fn set_locked(user: &str, locked: bool) -> Result<Command> {
    Ok(program(&["usermod"])?.args([if locked { "-L" } else { "-U" }, user]))
}

pub fn set_days(user: &str, field: Aging, days: i64) -> Result<Command> {
    let flag = match field {
        Aging::LastChange => "-d",
        Aging::MinDays => "-m",
        Aging::MaxDays => "-M",
        Aging::WarnDays => "-W",
        Aging::InactiveDays => "-I",
        Aging::Expiry => "-E",
    };
    Ok(program(&["chage"])?.option(flag, Some(days)).args([user]))
}
