//! Edits the text of a `known_hosts` file, and asks hosts for their keys.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use brine_exec::Executor;
use brine_module_api::disk::Text;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;
use md5::Digest;
use ring::{digest, hmac};

/// The names as ssh looks them up: in lower case, and as `[NAME]:PORT` for any port but 22. `names`
/// has commas between them.
pub fn lookup_names(names: &str, port: Option<i64>) -> Vec<String> {
    let with_port = |name: &str| match port {
        Some(port) if port != 22 && !name.starts_with('[') => format!("[{name}]:{port}"),
        _ => name.into(),
    };
    names.to_lowercase().split(',').filter(|name| !name.is_empty()).map(with_port).collect()
}

/// A host's name, hashed with a new salt.
pub fn hash_name(host: &str) -> String {
    hashed(host, &brine_messages::random::bytes::<20>())
}

/// A hashed name, as `ssh-keygen -H` writes it.
fn hashed(host: &str, salt: &[u8]) -> String {
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), host.as_bytes());
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(tag))
}

/// A line's first field, which is its names or a hashed name, and its key. `None` for a comment,
/// and for a line with a marker such as `@revoked`.
fn fields(line: &str) -> Option<(&str, &str)> {
    let mut words = line.split_whitespace();
    let names = words.next().filter(|names| !names.starts_with(['#', '@']))?;
    Some((names, words.nth(1)?))
}

/// Whether a name in the file, which may be hashed, stands for `host`.
fn is_host(name: &str, host: &str) -> bool {
    let salt = name
        .strip_prefix("|1|")
        .and_then(|rest| BASE64_STANDARD.decode(rest.split('|').next()?).ok());
    salt.map_or(name.eq_ignore_ascii_case(host), |salt| hashed(host, &salt) == name)
}

/// The keys that the file has for this host.
pub fn keys_of<'a>(text: &'a Text, host: &str) -> impl Iterator<Item = &'a str> {
    let lines = text.lines().filter_map(fields);
    lines
        .filter(move |(names, _)| names.split(',').any(|name| is_host(name, host)))
        .map(|(_, key)| key)
}

/// Removes these hosts from the lines whose key `is_outdated`. A line's other names stay. Returns
/// the changed lines as they were.
pub fn remove(
    text: &mut Text,
    hosts: &[String],
    is_outdated: impl Fn(&str) -> bool,
) -> Vec<String> {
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

/// The fingerprint may be MD5 or SHA-256, in hex or as `ssh-keygen -l` prints it.
pub fn has_fingerprint(key: &str, fingerprint: &str) -> bool {
    let bytes = BASE64_STANDARD.decode(key).unwrap_or_default();
    let sha = digest::digest(&digest::SHA256, &bytes);
    let in_hex = fingerprint.trim_start_matches("MD5:").replace(':', "").to_lowercase();
    fingerprint.trim_start_matches("SHA256:") == BASE64_STANDARD_NO_PAD.encode(sha)
        || [hex::encode(sha), hex::encode(md5::Md5::digest(&bytes))].contains(&in_hex)
}

/// Asks a host for its public keys with `ssh-keyscan`. A host that does not answer has none.
pub fn scan(
    executor: &Executor,
    host: &str,
    port: Option<i64>,
    key_type: Option<&str>,
    timeout_seconds: i64,
) -> Result<Vec<String>> {
    let command = program(&["ssh-keyscan"])?
        .option("-p", port)
        .option("-t", key_type)
        .option("-T", Some(timeout_seconds));
    let answer = executor.run(command.args([host]))?.stdout;
    let lines = answer.lines().filter(|line| !line.starts_with('#'));
    Ok(lines.filter_map(|line| line.split(' ').nth(2)).map(String::from).collect())
}
