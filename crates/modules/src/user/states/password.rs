//! The arguments and steps of `user.present` for the password and its aging. No result shows a
//! password or a hash.

use brine_module_api::arguments::{Line, Number, yes};
use brine_module_api::state::plan::{Result, Step};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::accounts::shadow::{self, Aging};

/// What Salt shows among the changes instead of a password.
const HIDDEN: &str = "XXX-REDACTED-XXX";

#[derive(Deserialize, JsonSchema)]
pub struct Password {
    /// The password's hash, as in `/etc/shadow`. With `hash_password`, it is the password itself.
    password: Option<Line>,
    /// Take `password` as clear text, and store its SHA-512 crypt hash. Default false.
    #[serde(default)]
    hash_password: bool,
    /// If false, `password` is set only while the user has no password. Default true.
    #[serde(default = "yes")]
    enforce_password: bool,
    /// Remove the password, so that the user can log in without one. It overrides `password`.
    /// Default false.
    #[serde(default)]
    empty_password: bool,
    /// `True` locks the password, and `False` unlocks it. An account that has no password is not
    /// unlocked.
    password_lock: Option<bool>,
    /// The date of the last change of the password, in days since 1970-01-01.
    date: Option<Number>,
    /// The number of days that must pass between two changes of the password.
    mindays: Option<Number>,
    /// The number of days after which the password expires, or -1 for never.
    maxdays: Option<Number>,
    /// The number of days before the password expires on which the user is warned.
    warndays: Option<Number>,
    /// The number of days after the password has expired until the account is locked, or -1 for
    /// never.
    inactdays: Option<Number>,
    /// The date on which the account expires, in days since 1970-01-01, or -1 for never.
    expire: Option<Number>,
}

/// Whether a stored hash, with or without a lock, stands for no password.
fn is_no_password(stored: &str) -> bool {
    ["", "*"].contains(&stored.trim_start_matches('!'))
}

impl Password {
    /// The hash to store instead of `stored`, if the password is to change.
    fn new_hash(&self, stored: &str) -> Result<Option<String>> {
        let has_none = is_no_password(stored);
        // If the state manages the lock, the lock's `!` is no part of the password.
        let manages_lock = self.password_lock.is_some_and(|locks| locks || !has_none);
        let current = if manages_lock { stored.trim_start_matches('!') } else { stored };
        if self.empty_password {
            return Ok((!current.is_empty()).then(String::new));
        }
        let wanted = self.password.as_deref().filter(|_| self.enforce_password || has_none);
        let Some(password) = wanted else { return Ok(None) };
        if self.hash_password {
            let is_set = shadow::verify(password, current);
            return if is_set { Ok(None) } else { shadow::hash(password).map(Some) };
        }
        let compared = if manages_lock { password.trim_start_matches('!') } else { password };
        Ok((compared != current).then(|| password.into()))
    }

    pub fn steps<'a>(&self, scope: &'a Scope, user: &str) -> Result<Vec<Step<'a>>> {
        // Each with its key in Salt's changes.
        let aging = [
            ("date", Aging::LastChange, self.date),
            ("mindays", Aging::MinDays, self.mindays),
            ("maxdays", Aging::MaxDays, self.maxdays),
            ("warndays", Aging::WarnDays, self.warndays),
            ("inactdays", Aging::InactiveDays, self.inactdays),
            ("expire", Aging::Expiry, self.expire),
        ];
        if self.password.is_none()
            && !self.empty_password
            && self.password_lock.is_none()
            && aging.iter().all(|(_, _, days)| days.is_none())
        {
            return Ok(Vec::new());
        }
        let entry = shadow::Entry::read(user)?;
        let mut steps = Vec::new();

        let new_hash = self.new_hash(entry.hash())?;
        if let Some(hash) = &new_hash {
            if hash.contains(':') {
                return Err("The password is no hash: add `hash_password: True`.".into());
            }
            let command = if self.empty_password {
                shadow::clear_password(user)?
            } else {
                shadow::set_hash(user, hash)?
            };
            steps.push(Step::new(json!({"passwd": HIDDEN}), scope.work(command)));
        }

        let is_locked = new_hash.as_deref().unwrap_or(entry.hash()).starts_with('!');
        let has_none = match &new_hash {
            Some(hash) => hash.trim_start_matches('!').is_empty(),
            None => is_no_password(entry.hash()),
        };
        // Unlocking an account that has no password would let anyone log in.
        if let Some(locks) = self.password_lock
            && locks != is_locked
            && (locks || !has_none)
        {
            let command = shadow::set_locked(user, locks)?;
            steps.push(Step::new(json!({"password_lock": locks}), scope.work(command)));
        }

        for (key, field, wanted) in aging {
            let Some(Number(days)) = wanted else { continue };
            // A new password sets the date of the last change to today.
            let is_overwritten = field == Aging::LastChange && new_hash.is_some();
            if is_overwritten || entry.days(field) != Some(days) {
                let command = shadow::set_days(user, field, days)?;
                steps.push(Step::new(json!({key: days}), scope.work(command)));
            }
        }
        Ok(steps)
    }
}
