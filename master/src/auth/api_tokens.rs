//! The tokens of the HTTP API, as a state machine that the engine commits, like the keys.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use brine_config::{Grant, MasterConfig};
use brine_ledger::records::ApiTokenRecord;
use brine_messages::limits::KIB;
use brine_messages::v1::api_token::Scope;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{ApiToken, CreateApiToken};
use brine_messages::{Fingerprint, random};
use brine_sls::target::Budget;

use super::access::{Caller, Rights};
use crate::request_error::{RequestError, invalid};

/// Few enough that the list of all tokens fits in one reply.
const MAX_TOKENS: usize = 1000;
const MAX_RULES: usize = 2 * KIB;

/// Each token and its rights, by the [`hash`] of its secret.
pub type TokenIndex = HashMap<String, (ApiToken, Caller)>;

/// A secret is 256 random bits, so a slow hash would add nothing.
pub fn hash(secret: &str) -> String {
    Fingerprint::of(secret.as_bytes()).hex()
}

pub struct ApiTokens {
    records: BTreeMap<String, ApiTokenRecord>,
    changed: BTreeSet<String>,
    /// Each token's compiled rules, by hash, so that a change to one token does not compile the
    /// rules of all the others again.
    compiled: RefCell<HashMap<String, Caller>>,
}

impl ApiTokens {
    pub fn new(records: Vec<(String, ApiTokenRecord)>) -> Self {
        Self {
            records: records.into_iter().collect(),
            changed: BTreeSet::new(),
            compiled: RefCell::default(),
        }
    }

    /// Applies another master's writes.
    pub fn apply_remote(&mut self, writes: &[(String, Option<ApiTokenRecord>)]) {
        for (name, record) in writes {
            self.records.remove(name);
            self.records.extend(record.clone().map(|record| (name.clone(), record)));
        }
    }

    pub fn list(&self) -> Vec<ApiToken> {
        self.records.values().map(|record| record.token.clone()).collect()
    }

    /// Makes a token. The result is the only copy that has the secret.
    pub fn create(
        &mut self,
        create: CreateApiToken,
        config: &MasterConfig,
        user: &str,
        now_ms: u64,
    ) -> Result<ApiToken, RequestError> {
        let scope = check(&create, config).map_err(invalid)?;
        let name = create.name;
        if self.records.get(&name).is_some_and(|old| now_ms < old.token.expires_at_ms) {
            let advice = format!("choose another name, or first run `brine token revoke {name}`");
            return Err(RequestError::Refused(
                Kind::Conflict,
                format!("there is a token {name} already: {advice}"),
            ));
        }
        if self.records.len() >= MAX_TOKENS && !self.records.contains_key(&name) {
            return Err(RequestError::Refused(
                Kind::Conflict,
                format!("there are {MAX_TOKENS} tokens: revoke some"),
            ));
        }
        let token = ApiToken {
            name: name.clone(),
            scope: scope.into(),
            rules: create.rules,
            created_by: user.into(),
            created_at_ms: now_ms,
            expires_at_ms: now_ms + create.lifetime_ms,
            secret: String::new(),
        };
        let secret = format!("brine-api-{}", hex::encode(random::bytes::<32>()));
        self.records
            .insert(name.clone(), ApiTokenRecord { token: token.clone(), hash: hash(&secret) });
        self.changed.insert(name);
        Ok(ApiToken { secret, ..token })
    }

    pub fn revoke(&mut self, name: &str) -> Option<ApiTokenRecord> {
        let (name, record) = self.records.remove_entry(name)?;
        self.changed.insert(name);
        Some(record)
    }

    /// Removes the tokens that are known to be revoked. They can be here if the store has gone back
    /// to before their revocation.
    pub fn revoke_again(&mut self, is_revoked: impl Fn(&Fingerprint) -> bool) {
        let is_back = |record: &ApiTokenRecord| record.hash.parse().is_ok_and(|it| is_revoked(&it));
        let back = self.records.extract_if(.., |_, record| is_back(record));
        self.changed.extend(back.map(|(name, _)| name));
    }

    /// The writes for the next commit. `None` deletes a token.
    pub fn take_changes(&mut self) -> Vec<(String, Option<ApiTokenRecord>)> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        changed.map(|name| (name.clone(), self.records.get(&name).cloned())).collect()
    }

    pub fn token_index(&self, config: &MasterConfig) -> TokenIndex {
        let mut earlier = self.compiled.take();
        let entry = |ApiTokenRecord { token, hash }: &ApiTokenRecord| {
            let compile = || Caller::remote(&token.name, rights(token, config));
            let caller = earlier.remove(hash).unwrap_or_else(compile);
            self.compiled.borrow_mut().insert(hash.clone(), caller.clone());
            (hash.clone(), (token.clone(), caller))
        };
        self.records.values().map(entry).collect()
    }
}

/// Checks a request for a token, and returns the scope that the token is to have.
fn check(create: &CreateApiToken, config: &MasterConfig) -> Result<Scope, String> {
    let CreateApiToken { name, rules, .. } = create;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
    if !(1..=64).contains(&name.len()) || !name.bytes().all(is_plain) || name.starts_with('-') {
        return Err(
            "a token's name has 1 to 64 ASCII letters, digits or any of -_.@, with no - first"
                .into(),
        );
    }
    let own = brine_sys::user::name_of(brine_sys::user::current_uid());
    if name == "root" || *name == own || name.starts_with("sudo_") {
        return Err(format!(
            "jobs of {name} would pass for those of the master's shell: choose another name"
        ));
    }
    if rules.iter().map(|rule| rule.len() + 1).sum::<usize>() > MAX_RULES {
        return Err(format!(
            "a token's rules may hold {MAX_RULES} bytes: put them in publisher_acl"
        ));
    }
    let mut budget = Budget::default();
    for rule in rules {
        Grant::parse(rule, &config.nodegroups, &mut budget)?;
    }
    match Scope::try_from(create.scope).map_err(|_| "this master knows no such scope")? {
        scope if rules.is_empty() == (scope == Scope::Rules) => {
            Err("the scope RULES needs rules, and no other takes any".into())
        }
        Scope::Default if config.publisher_acl.grants(name, &[]).is_empty() => Err(format!(
            "publisher_acl has no rule for {name}, so say what the token may do: --read-only, \
             --allow RULE or --full"
        )),
        Scope::Default => Ok(Scope::PublisherAcl),
        scope => Ok(scope),
    }
}

fn rights(token: &ApiToken, config: &MasterConfig) -> Rights {
    let mut budget = Budget::default();
    let grants = |rule: &String| {
        Grant::parse(rule, &config.nodegroups, &mut budget).unwrap_or_else(|error| {
            tracing::warn!(token = token.name, "{error}; it grants nothing");
            Vec::new()
        })
    };
    match token.scope() {
        Scope::Full => Rights::All,
        Scope::ReadOnly => Rights::Reading,
        Scope::PublisherAcl => {
            Rights::Granted(config.publisher_acl.grants(&token.name, &[]).into())
        }
        Scope::Rules | Scope::Default => {
            Rights::Granted(token.rules.iter().flat_map(grants).collect())
        }
    }
}
