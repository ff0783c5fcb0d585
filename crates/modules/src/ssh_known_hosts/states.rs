//! The states of `ssh_known_hosts`.

use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Number, Word, yes};
use brine_module_api::disk::{Access, Put, Text};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use nix::unistd::User;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider;
use crate::accounts::users;
use crate::ssh_auth::provider::{key_type, owned_by};

/// The arguments that say which host a state means, and in which file.
#[derive(Deserialize, JsonSchema)]
struct KnownHost {
    /// The host's name or address, or several of them with commas between.
    name: Word,
    /// The port of the host's SSH server. Default 22.
    port: Option<Number>,
    /// The user whose `known_hosts` file to edit. By default the system's file is edited.
    user: Option<Word>,
    /// The path of the file. With `user` it may be relative to the user's home, and the default is
    /// `.ssh/known_hosts`. Without `user` it must be absolute, and the default is
    /// `/etc/ssh/ssh_known_hosts`.
    config: Option<PathBuf>,
}

impl KnownHost {
    fn port(&self) -> Option<i64> {
        self.port.map(|port| port.0)
    }

    fn hosts(&self) -> Vec<String> {
        provider::lookup_names(&self.name, self.port())
    }

    fn path(&self, user: Option<&User>) -> Result<PathBuf> {
        match (user, self.config.clone()) {
            (Some(user), config) => Ok(user.dir.join(config.unwrap_or(".ssh/known_hosts".into()))),
            (None, Some(config)) if config.is_relative() => {
                Err("With no user, config must be an absolute path.".into())
            }
            (None, config) => Ok(config.unwrap_or("/etc/ssh/ssh_known_hosts".into())),
        }
    }
}

/// Adds a host's public key to a `known_hosts` file, in place of an older key of the same type.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    #[serde(flatten)]
    host: KnownHost,
    /// The host's public key, in base64. Without it, a host that the file lacks is asked for its
    /// keys with `ssh-keyscan`, also under `test=True`.
    key: Option<Word>,
    /// The fingerprint that the host's key must have: MD5 or SHA-256, in hex or as `ssh-keygen -l`
    /// prints it. It cannot be combined with `key`.
    fingerprint: Option<String>,
    /// The type of key to ask the host for, such as `ssh-ed25519` or `ecdsa`. Default: the types
    /// that `ssh-keyscan` asks for.
    enc: Option<Word>,
    /// Write the host's name as a hash. A name with a wildcard is never hashed. Default true.
    #[serde(default = "yes")]
    hash_known_hosts: bool,
    /// How many seconds to wait for the host's keys. Default 5.
    timeout: Option<Number>,
}

impl Present {
    /// Whether this is a key that the state asks for.
    fn accepts(&self, key: &str) -> bool {
        match (&self.key, &self.fingerprint, &self.enc) {
            (Some(given), ..) => **given == *key,
            (_, Some(fingerprint), _) => provider::has_fingerprint(key, fingerprint),
            (.., Some(enc)) => key_type(key).is_some_and(|kind| kind.contains(&**enc)),
            (None, None, None) => true,
        }
    }

    /// The first field of each line to write for one key. A hash can stand for only one name, and
    /// for no pattern.
    fn labels(&self, hosts: &[String]) -> Vec<String> {
        if !self.hash_known_hosts || self.host.name.contains(['*', '?', '!']) {
            return vec![hosts.join(",")];
        }
        hosts.iter().map(|host| provider::hash_name(host)).collect()
    }

    /// The keys to write: the given one, or those of the host's that the state accepts.
    fn keys(&self, scope: &Scope) -> Result<Vec<String>> {
        if let Some(key) = &self.key {
            return Ok(vec![key.to_string()]);
        }
        let name = &self.host.name;
        let timeout = self.timeout.map_or(5, |seconds| seconds.0);
        let mut keys =
            provider::scan(&scope.executor, name, self.host.port(), self.enc.as_deref(), timeout)?;
        if keys.is_empty() {
            return Err(format!("Unable to receive the host key of {name}.").into());
        }
        keys.retain(|key| self.accepts(key));
        if keys.is_empty() {
            return Err("Remote host public keys found but none of their fingerprints match the one you have provided".into());
        }
        Ok(keys)
    }
}

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        let user = self.host.user.as_deref().map(users::require).transpose()?;
        Ok(vec![Footprint::Entry(self.host.path(user.as_ref())?)])
    }

    fn check(&self) -> std::result::Result<(), String> {
        match &self.key {
            Some(_) if self.fingerprint.is_some() => Err("give either key or fingerprint".into()),
            _ if self.host.hosts().is_empty() => Err("the name has no host".into()),
            _ => Ok(()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let user = self.host.user.as_deref().map(users::require).transpose()?;
        let path = self.host.path(user.as_ref())?;
        let name = path.display();
        let mut text = Text::read(&path)?.unwrap_or_default();
        let mut lacking = self.host.hosts();
        let host = lacking.join(",");
        lacking.retain(|host| !provider::keys_of(&text, host).any(|key| self.accepts(key)));
        if lacking.is_empty() {
            return Ok(Plan::unchanged(format!("{host} already exists in {name}")));
        }
        let typed = |key: String| Ok((key_type(&key).ok_or("Invalid public ssh key.")?, key));
        let keys: Vec<(String, String)> =
            self.keys(scope)?.into_iter().map(typed).collect::<Result<_>>()?;
        let outdated = provider::remove(&mut text, &lacking, |old| {
            key_type(old).is_some_and(|had| keys.iter().any(|(kind, _)| *kind == had))
        });
        let mut added = Vec::new();
        for (kind, key) in &keys {
            added.extend(self.labels(&lacking).iter().map(|label| format!("{label} {kind} {key}")));
        }
        text.extend(&added);
        let put = match user {
            Some(user) => owned_by(&user, Put::edit(&path, &text))?,
            None => Put { makedirs: Some(Access::default()), ..Put::edit(&path, &text) },
        };
        Ok(Plan::unchanged("").or(
            put.step_as(json!({"old": outdated, "new": added}))?,
            format!("Key for {host} is set to be added to {name}"),
            format!("{host}'s key saved to {name}"),
        ))
    }
}

/// Removes a host from a `known_hosts` file.
#[derive(Deserialize, JsonSchema)]
pub struct Absent(KnownHost);

impl State for Absent {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let Self(known) = self;
        let unchanged = Plan::unchanged("Host is already absent");
        let user = known.user.as_deref().map(users::find).transpose()?;
        let hosts = known.hosts();
        let host = hosts.join(",");
        // A user that does not exist has no file.
        if matches!(user, Some(None)) {
            return Ok(unchanged);
        }
        let path = known.path(user.flatten().as_ref())?;
        let mut text = Text::read(&path)?.unwrap_or_default();
        let gone = provider::remove(&mut text, &hosts, |_| true);
        let step = if gone.is_empty() {
            None
        } else {
            Put::edit(&path, &text).step_as(json!({"old": gone, "new": null}))?
        };
        Ok(unchanged.or(
            step,
            format!("Key for {host} is set to be removed from {}", path.display()),
            format!("Removed {host} from {}", path.display()),
        ))
    }
}
