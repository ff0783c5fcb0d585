//! A user's entry in `/etc/shadow`. No password is ever on a command line, or in a result.

use brine_module_api::arguments::{Line, Number, yes};
use brine_module_api::disk::text;
use brine_module_api::state::plan::{Result, Step};
use brine_module_api::state::scope::{Scope, program};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use sha_crypt::{PasswordHasher, PasswordVerifier, ShaCrypt};

const HIDDEN: &str = "XXX-REDACTED-XXX";

#[derive(Deserialize, JsonSchema)]
pub struct Password {
    /// Its hash, as in `/etc/shadow`.
    password: Option<Line>,
    /// `password` is in the clear, and gets hashed with SHA-512.
    #[serde(default)]
    hash_password: bool,
    /// If false, it is set only while the user has none.
    #[serde(default = "yes")]
    enforce_password: bool,
    /// Let the user log in with none.
    #[serde(default)]
    empty_password: bool,
    /// Lock the password, or with `False` unlock it.
    password_lock: Option<bool>,
    /// When it was last changed, in days since 1970.
    date: Option<Number>,
    /// Days until it may be changed.
    mindays: Option<Number>,
    /// Days until it must be.
    maxdays: Option<Number>,
    /// Days of warning before that.
    warndays: Option<Number>,
    /// Days after that until the account is locked.
    inactdays: Option<Number>,
    /// When the account ends, in days since 1970.
    expire: Option<Number>,
}

impl Password {
    fn is_met_by(&self, password: &str, hash: &str) -> bool {
        match self.hash_password {
            true => sha_crypt::PasswordHash::new(hash).is_ok_and(|hash| {
                ShaCrypt::default().verify_password(password.as_bytes(), &hash).is_ok()
            }),
            false => password == hash,
        }
    }

    fn hash(&self, password: &str) -> Result<String> {
        if !self.hash_password {
            return Ok(password.into());
        }
        let hash = ShaCrypt::default()
            .hash_password_with_salt(password.as_bytes(), &brine_messages::random::bytes::<12>());
        Ok(hash.map_err(|error| format!("The password cannot be hashed: {error}."))?.to_string())
    }

    pub fn steps<'a>(&self, scope: &'a Scope, user: &str) -> Result<Vec<Step<'a>>> {
        // With their names in Salt's changes, in the order of their fields.
        let ages = [
            ("date", "-d", self.date),
            ("mindays", "-m", self.mindays),
            ("maxdays", "-M", self.maxdays),
            ("warndays", "-W", self.warndays),
            ("inactdays", "-I", self.inactdays),
            ("expire", "-E", self.expire),
        ];
        if self.password.is_none()
            && !self.empty_password
            && self.password_lock.is_none()
            && ages.iter().all(|age| age.2.is_none())
        {
            return Ok(Vec::new());
        }
        let shadow = text::read_existing("/etc/shadow".as_ref())?;
        let fields: Vec<&str> = shadow
            .lines()
            .find(|line| line.split(':').next() == Some(user))
            .unwrap_or(":!")
            .split(':')
            .collect();
        let (stored, mut steps) = (fields.get(1).copied().unwrap_or_default(), Vec::new());
        let (mut is_locked, unlocked) = (stored.starts_with('!'), stored.trim_start_matches('!'));
        let mut has_none = ["", "*"].contains(&unlocked);
        let wanted = if self.empty_password {
            Some("")
        } else {
            self.password.as_deref().filter(|_| self.enforce_password || has_none)
        };
        // Where the state sets the lock, the `!` of a lock is no part of the password.
        let sets_lock = self.password_lock.is_some_and(|locks| locks || !has_none);
        let had = if sets_lock { unlocked } else { stored };
        let is_unmet = |password: &&str| match self.empty_password {
            true => !had.is_empty(),
            false if sets_lock && !self.hash_password => password.trim_start_matches('!') != had,
            false => !self.is_met_by(password, had),
        };
        let new_password = wanted.filter(is_unmet);
        if let Some(password) = new_password {
            let hash = if self.empty_password { String::new() } else { self.hash(password)? };
            if hash.contains(':') {
                return Err("The password is no hash: add `hash_password: True`.".into());
            }
            (is_locked, has_none) =
                (hash.starts_with('!'), hash.trim_start_matches('!').is_empty());
            let command = match self.empty_password {
                true => program(&["usermod"])?.args(["-p", "", user]),
                false => program(&["chpasswd"])?.args(["-e"]).stdin(format!("{user}:{hash}\n")),
            };
            steps.push(Step::new(json!({"passwd": HIDDEN}), scope.work(command)));
        }
        // To unlock no password at all would open the account.
        if let Some(locks) =
            self.password_lock.filter(|locks| *locks != is_locked && (*locks || !has_none))
        {
            steps.push(Step::new(
                json!({"password_lock": locks}),
                scope.work(program(&["usermod"])?.args([if locks { "-L" } else { "-U" }, user])),
            ));
        }
        for (index, (name, flag, days)) in ages.into_iter().enumerate() {
            let had = fields.get(index + 2).map(|field| field.parse().unwrap_or(-1));
            // A new password sets the date to today.
            let had = had.filter(|_| name != "date" || new_password.is_none());
            if let Some(Number(days)) = days.filter(|days| Some(days.0) != had) {
                steps.push(Step::new(
                    json!({name: days}),
                    scope.work(program(&["chage"])?.option(flag, Some(days)).args([user])),
                ));
            }
        }
        Ok(steps)
    }
}
