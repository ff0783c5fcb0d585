//! `ssh_known_hosts.*`

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use brine_module_api::arguments::{Number, Word, yes};
use brine_module_api::disk::{Access, Put, Text};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::{Scope, program};
use md5::Digest;
use nix::unistd::User;
use ring::{digest, hmac};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::ssh_auth::states::{put_for, type_of};
use crate::user::states;

/// As `ssh-keygen -H` writes it.
fn hashed(host: &str, salt: &[u8]) -> String {
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), host.as_bytes());
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(tag))
}

/// A line's names or its hashed name, and its key. A comment has none, and nor has a line with a
/// marker such as `@revoked`.
fn fields(line: &str) -> Option<(&str, &str)> {
    let mut words = line.split_whitespace();
    let names = words.next().filter(|names| !names.starts_with(['#', '@']))?;
    Some((names, words.nth(1)?))
}

fn is_host(name: &str, host: &str) -> bool {
    let salt = name
        .strip_prefix("|1|")
        .and_then(|rest| BASE64_STANDARD.decode(rest.split('|').next()?).ok());
    salt.map_or(name.eq_ignore_ascii_case(host), |salt| hashed(host, &salt) == name)
}

/// The key of a line that is for this host.
fn key_for<'a>(host: &str, line: &'a str) -> Option<&'a str> {
    let (names, key) = fields(line)?;
    names.split(',').any(|name| is_host(name, host)).then_some(key)
}

/// Takes these hosts from the lines whose keys are outdated. The other names of a line stay.
/// Returns those lines as they were.
fn remove(text: &mut Text, hosts: &[String], is_outdated: impl Fn(&str) -> bool) -> Vec<String> {
    let mut old = Vec::new();
    text.rewrite(|line| {
        let Some((names, _)) = fields(line).filter(|(_, key)| is_outdated(key)) else {
            return Some(line.into());
        };
        let others = names.split(',').filter(|name| !hosts.iter().any(|host| is_host(name, host)));
        let others = others.collect::<Vec<_>>().join(",");
        if others != names {
            old.push(line.to_owned());
        }
        (!others.is_empty()).then(|| line.replacen(names, &others, 1))
    });
    old
}

fn has_fingerprint(key: &str, fingerprint: &str) -> bool {
    let bytes = BASE64_STANDARD.decode(key).unwrap_or_default();
    let sha = digest::digest(&digest::SHA256, &bytes);
    let in_hex = fingerprint.trim_start_matches("MD5:").replace(':', "").to_lowercase();
    fingerprint.trim_start_matches("SHA256:") == BASE64_STANDARD_NO_PAD.encode(sha)
        || [hex::encode(sha), hex::encode(md5::Md5::digest(&bytes))].contains(&in_hex)
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// The host, or several of its names with commas between them.
    name: Word,
    /// Its SSH port. Default 22.
    port: Option<Number>,
    /// Whose file it is. Default: that of the whole system.
    user: Option<Word>,
    /// The file. Default `.ssh/known_hosts`, or `/etc/ssh/ssh_known_hosts`.
    config: Option<PathBuf>,
}

impl Place {
    /// As ssh looks them up: in lower case, and with any port but 22.
    fn hosts(&self) -> Vec<String> {
        let with_port = |name: &str| match self.port {
            Some(Number(port)) if port != 22 && !name.starts_with('[') => {
                format!("[{name}]:{port}")
            }
            _ => name.into(),
        };
        self.name.to_lowercase().split(',').filter(|name| !name.is_empty()).map(with_port).collect()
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

/// Gives a host its entry in a file of known hosts.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    #[serde(flatten)]
    place: Place,
    /// Its public key. Without one, the host is asked, also under `test=True`.
    key: Option<Word>,
    /// What the host's answer must match: MD5 or SHA-256, in hex or as `ssh-keygen -l` prints it.
    fingerprint: Option<String>,
    /// The type of key to ask for.
    enc: Option<Word>,
    /// Hash the host's name. Default true.
    #[serde(default = "yes")]
    hash_known_hosts: bool,
    /// Seconds to wait for the host. Default 5.
    timeout: Option<Number>,
}

impl Present {
    fn fits(&self, key: &str) -> bool {
        match (&self.key, &self.fingerprint) {
            (Some(own), _) => **own == *key,
            (_, Some(fingerprint)) => has_fingerprint(key, fingerprint),
            _ => self
                .enc
                .as_deref()
                .is_none_or(|enc| type_of(key).is_some_and(|kind| kind.contains(enc))),
        }
    }

    /// The first fields of the lines for one key. A hash stands for one name, and for no pattern.
    fn labels(&self, hosts: &[String]) -> Vec<String> {
        if !self.hash_known_hosts || self.place.name.contains(['*', '?', '!']) {
            return vec![hosts.join(",")];
        }
        hosts.iter().map(|host| hashed(host, &brine_messages::random::bytes::<20>())).collect()
    }

    fn keys(&self, scope: &Scope) -> Result<Vec<String>> {
        if let Some(key) = &self.key {
            return Ok(vec![key.to_string()]);
        }
        let scan = program(&["ssh-keyscan"])?
            .option("-p", self.place.port.map(|port| port.0))
            .option("-t", self.enc.as_ref())
            .option("-T", Some(self.timeout.map_or(5, |time| time.0)));
        let answer = scope.executor.run(scan.args([&*self.place.name]))?.stdout;
        let offered: Vec<&str> = answer
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split(' ').nth(2))
            .collect();
        match offered.iter().filter(|key| self.fits(key)).map(|key| key.to_string()).collect::<Vec<_>>() {
            _ if offered.is_empty() => Err(format!("Unable to receive the host key of {}.", self.place.name).into()),
            keys if keys.is_empty() => Err("Remote host public keys found but none of their fingerprints match the one you have provided".into()),
            keys => Ok(keys),
        }
    }
}

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        let user = self.place.user.as_deref().map(states::require).transpose()?;
        Ok(vec![Footprint::Entry(self.place.path(user.as_ref())?)])
    }

    fn check(&self) -> std::result::Result<(), String> {
        match &self.key {
            Some(_) if self.fingerprint.is_some() => Err("give either key or fingerprint".into()),
            _ if self.place.hosts().is_empty() => Err("the name has no host".into()),
            _ => Ok(()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let user = self.place.user.as_deref().map(states::require).transpose()?;
        let path = self.place.path(user.as_ref())?;
        let name = path.display();
        let mut text = Text::read(&path)?.unwrap_or_default();
        let mut lacking = self.place.hosts();
        let host = lacking.join(",");
        lacking.retain(|host| {
            !text.lines().filter_map(|line| key_for(host, line)).any(|key| self.fits(key))
        });
        if lacking.is_empty() {
            return Ok(Plan::unchanged(format!("{host} already exists in {name}")));
        }
        let typed = |key: String| Ok((type_of(&key).ok_or("Invalid public ssh key.")?, key));
        let keys: Vec<(String, String)> =
            self.keys(scope)?.into_iter().map(typed).collect::<Result<_>>()?;
        let outdated = remove(&mut text, &lacking, |old| {
            type_of(old).is_some_and(|had| keys.iter().any(|(kind, _)| *kind == had))
        });
        let mut added = Vec::new();
        for (kind, key) in &keys {
            added.extend(self.labels(&lacking).iter().map(|label| format!("{label} {kind} {key}")));
        }
        text.extend(&added);
        let put = match user {
            Some(user) => put_for(&user, Put::edit(&path, &text))?,
            None => Put { makedirs: Some(Access::default()), ..Put::edit(&path, &text) },
        };
        Ok(Plan::unchanged("").or(
            put.step_as(json!({"old": outdated, "new": added}))?,
            format!("Key for {host} is set to be added to {name}"),
            format!("{host}'s key saved to {name}"),
        ))
    }
}

/// Takes a host from a file of known hosts.
#[derive(Deserialize, JsonSchema)]
pub struct Absent(Place);

impl State for Absent {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let (Self(place), unchanged) = (self, Plan::unchanged("Host is already absent"));
        let user = place.user.as_deref().map(states::find).transpose()?;
        let hosts = place.hosts();
        let host = hosts.join(",");
        if matches!(user, Some(None)) {
            return Ok(unchanged);
        }
        let path = place.path(user.flatten().as_ref())?;
        let mut text = Text::read(&path)?.unwrap_or_default();
        let gone = remove(&mut text, &hosts, |_| true);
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
