//! `ssh_known_hosts.*`

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use md5::Digest;
use nix::unistd::User;
use ring::{digest, hmac};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::ssh_auth::{put_for, type_of};
use super::user;
use crate::states::arguments::{Number, Word, yes};
use crate::states::disk::{Access, Put, text};
use crate::states::plan::{Plan, Result, State};
use crate::states::scope::{Scope, program};

/// As `ssh-keygen -H` writes it.
fn hashed(host: &str, salt: &[u8]) -> String {
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), host.as_bytes());
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(tag))
}

/// The key of a line that is for this host.
fn key_for<'a>(host: &str, line: &'a str) -> Option<&'a str> {
    let [hosts, _, key, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let salt = hosts
        .strip_prefix("|1|")
        .and_then(|rest| BASE64_STANDARD.decode(rest.split('|').next()?).ok());
    salt.map_or(hosts.split(',').any(|name| name == host), |salt| hashed(host, &salt) == hosts)
        .then_some(key)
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
    /// The host.
    name: Word,
    /// Its SSH port. Default 22.
    port: Option<Number>,
    /// Whose file it is. Default: that of the whole system.
    user: Option<Word>,
    /// The file. Default `.ssh/known_hosts`, or `/etc/ssh/ssh_known_hosts`.
    config: Option<PathBuf>,
}

impl Place {
    fn host(&self) -> String {
        match self.port {
            None | Some(Number(22)) => self.name.to_string(),
            Some(Number(port)) => format!("[{}]:{port}", self.name),
        }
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

    fn keys(&self, scope: &Scope) -> Result<Vec<String>> {
        if let Some(key) = &self.key {
            return Ok(vec![key.to_string()]);
        }
        let scan = program(&["ssh-keyscan"])?
            .option("-p", self.place.port.map(|port| port.0))
            .option("-t", self.enc.as_ref())
            .option("-T", Some(self.timeout.map_or(5, |time| time.0)));
        let answer = scope.shell.run(scan.args([&*self.place.name]))?.stdout;
        let offered: Vec<&str> = answer
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split(' ').nth(2))
            .collect();
        match offered.iter().filter(|key| self.fits(key)).map(|key| key.to_string()).collect::<Vec<_>>() {
            _ if offered.is_empty() => Err(format!("Unable to receive the host key of {}.", self.place.host()).into()),
            keys if keys.is_empty() => Err("Remote host public keys found but none of their fingerprints match the one you have provided".into()),
            keys => Ok(keys),
        }
    }
}

impl State for Present {
    fn check(&self) -> std::result::Result<(), String> {
        match &self.key {
            Some(_) if self.fingerprint.is_some() => Err("give either key or fingerprint".into()),
            _ => Ok(()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (user, host) =
            (self.place.user.as_deref().map(user::require).transpose()?, self.place.host());
        let path = self.place.path(user.as_ref())?;
        let (old, name) = (text::read(&path)?.unwrap_or_default(), path.display());
        if old.lines().filter_map(|line| key_for(&host, line)).any(|key| self.fits(key)) {
            return Ok(Plan::settled(format!("{host} already exists in {name}")));
        }
        let typed = |key: String| Ok((type_of(&key).ok_or("Invalid public ssh key.")?, key));
        let keys: Vec<(String, String)> =
            self.keys(scope)?.into_iter().map(typed).collect::<Result<_>>()?;
        let is_outdated = |line: &&str| {
            key_for(&host, line)
                .and_then(type_of)
                .is_some_and(|had| keys.iter().any(|(kind, _)| *kind == had))
        };
        let (outdated, kept): (Vec<&str>, Vec<&str>) = old.lines().partition(is_outdated);
        let label = || {
            if self.hash_known_hosts {
                hashed(&host, &brine_proto::random::bytes::<20>())
            } else {
                host.clone()
            }
        };
        let added: Vec<String> =
            keys.iter().map(|(kind, key)| format!("{} {kind} {key}", label())).collect();
        let new = text::of_lines(kept) + &text::of_lines(&added);
        let put = user.map_or(
            Ok(Put { makedirs: Some(Access::default()), ..Put::text(&path, &new) }),
            |user| put_for(&user, &path, &new),
        )?;
        Ok(Plan::settled("").or(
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
        let (Self(place), settled) = (self, Plan::settled("Host is already absent"));
        let (user, host) = (place.user.as_deref().map(user::find).transpose()?, place.host());
        if matches!(user, Some(None)) {
            return Ok(settled);
        }
        let path = place.path(user.flatten().as_ref())?;
        let old = text::read(&path)?.unwrap_or_default();
        let (gone, kept): (Vec<&str>, Vec<&str>) =
            old.lines().partition(|line| key_for(&host, line).is_some());
        let step = if gone.is_empty() {
            None
        } else {
            Put::text(&path, &text::of_lines(kept)).step_as(json!({"old": gone, "new": null}))?
        };
        Ok(settled.or(
            step,
            format!("Key for {host} is set to be removed from {}", path.display()),
            format!("Removed {host} from {}", path.display()),
        ))
    }
}
