//! Which values are secrets, by their names and their shapes. `docs/security.md` states the rules.

pub mod calls;
mod embedded;
pub mod forms;
pub mod lines;

use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

/// Salt's text for a masked value.
pub const MASK: &str = "**********";
/// Stands for a secret argument of a job, or for the secret on a line that an error quotes.
pub const OMITTED: &str = "…";

/// A name with one of these endings is a secret's, even with no word break before the ending, as in
/// `PGPASSWORD`.
const ENDINGS: &[&str] = &[
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "passphrases",
    "secret",
    "secrets",
    "token",
    "tokens",
    "credential",
    "credentials",
    "accesskey",
    "accesskeys",
    "apikey",
    "apikeys",
    "authkey",
    "encryptionkey",
    "encryptionkeys",
    "privatekey",
    "privatekeys",
    "privkey",
    "secretkey",
    "secretkeys",
    "secretkeybase",
    "signingkey",
    "bindpw",
    "rootpw",
    "passwordhash",
    "requirepass",
    "masterauth",
];
/// Endings that count only as a whole last word: `db_pass` is a secret, and `bypass` is not.
const LAST_WORDS: &[&str] = &["pass", "pw", "pwd", "psk"];
/// Names that look like a secret's and are not: the shell's working folder, a tag of sudoers, and
/// nginx's directives for an upstream.
const ORDINARY: &[&str] = &[
    "PWD",
    "NOPASSWD",
    "proxy_pass",
    "fastcgi_pass",
    "uwsgi_pass",
    "scgi_pass",
    "grpc_pass",
    "memcached_pass",
];
/// Endings that look like a secret's and are not: settings of web servers, and counts.
const ORDINARY_ENDINGS: &[&str] = &["servertokens", "maxtokens", "numtokens"];
/// Below a name such as `secrets:` or `token:`, these keys describe the secret, and their values
/// are not secret.
const DESCRIPTIVE_KEYS: &[&str] = &[
    "user",
    "username",
    "host",
    "hostname",
    "port",
    "enabled",
    "database",
    "dbname",
    "region",
    "owner",
    "group",
    "mode",
    "path",
    "type",
    "name",
    "namespace",
    "file",
];

/// Whether the value under this key, or of this variable or argument, is a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.trim_end_matches(|c: char| !c.is_alphabetic());
    let last_word = name.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    // The last word of a name in camel case, such as `Pass` in `dbPass`.
    let last_hump = &last_word[last_word.rfind(char::is_uppercase).unwrap_or(0)..];
    let letters: String =
        name.chars().filter(|c| c.is_alphabetic()).map(|c| c.to_ascii_lowercase()).collect();
    let is_listed = |word: &str| LAST_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word));
    !ORDINARY.contains(&name)
        && !ORDINARY_ENDINGS.iter().any(|ending| letters.ends_with(ending))
        && (ENDINGS.iter().any(|ending| letters.ends_with(ending))
            || is_listed(last_word)
            || is_listed(last_hump))
}

/// Whether the text holds a private key in the armour of PEM, OpenSSH or PGP.
pub fn has_private_key(text: &str) -> bool {
    text.contains("PRIVATE KEY-----") || text.contains("PRIVATE KEY BLOCK-----")
}

/// The offset just after the first `NAME:`, `NAME=` or `<NAME>` in which `NAME` is a secret's name.
fn value_after_name(text: &str) -> Option<usize> {
    let mut start = 0;
    for part in text.split_inclusive([':', '=', '>']) {
        start += part.len();
        let before = part.strip_suffix([':', '=', '>'])?.trim_end_matches(['"', '\'', ' ', ']']);
        let name = before.rsplit(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).next();
        if name.is_some_and(is_secret_name) {
            return Some(start);
        }
    }
    None
}

/// The value of a list's item such as `DB_PASSWORD=value`, unless it only names a variable.
fn assigned_secret(item: &str) -> Option<&str> {
    let (name, value) = item.split_once('=')?;
    let is_name = name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let is_reference = value.starts_with("${");
    (is_name && is_secret_name(name) && !is_reference).then(|| value.trim_matches(['"', '\'']))
}

/// Adds the private keys in a text such as a config file, and its settings that have a secret's
/// name. The whole text is added too, joined into one line, so that its ordinary lines are not each
/// masked as a secret.
fn add_private_keys(text: &str, found: &mut Vec<String>) {
    const DASHES: &str = "-----";
    for part in text.split("-----BEGIN").skip(1) {
        let Some((label, rest)) = part.split_once(DASHES) else { continue };
        if label.contains("PRIVATE KEY") {
            let key = rest.split("-----END").next().unwrap_or_default();
            // In JSON, its line breaks are escaped.
            found.push(key.replace("\\n", "\n").trim().into());
        }
    }
    let settings = text.lines().filter_map(|line| Some(&line[lines::secret_in_config(line)?..]));
    found.extend(settings.map(|value| value.trim_matches(['"', '\'', ',', ';', ' ']).into()));
    found.push(text.replace('\n', " "));
}

/// Adds every text and number in the data.
pub fn add_all(data: &Json, found: &mut Vec<String>) {
    match data {
        Json::String(text) => found.push(text.clone()),
        Json::Number(number) => found.push(number.to_string()),
        Json::Array(items) => items.iter().for_each(|item| add_all(item, found)),
        Json::Object(entries) => entries.values().for_each(|value| add_all(value, found)),
        Json::Null | Json::Bool(_) => {}
    }
}

/// Adds what stands under a secret's name at any depth, private keys, and the secrets within texts.
pub fn add_named(data: &Json, found: &mut Vec<String>) {
    match data {
        Json::String(text) => {
            if has_private_key(text) {
                add_private_keys(text, found);
            }
            if text.contains('\n') {
                found.extend(text.lines().filter_map(lines::lone_setting).map(String::from));
            }
            for password in embedded::ranges(text).into_iter().map(|range| &text[range]) {
                let decoded = percent_decode_str(password).decode_utf8_lossy();
                found.push(password.into());
                found.extend((decoded != password).then(|| decoded.into_owned()));
            }
        }
        Json::Array(items) => {
            for item in items {
                found.extend(item.as_str().and_then(assigned_secret).map(String::from));
                add_named(item, found);
            }
        }
        Json::Object(entries) => {
            // `{name: DB_PASSWORD, value: …}` is how Docker and Kubernetes list variables.
            if data["name"].as_str().is_some_and(is_secret_name) {
                add_all(&data["value"], found);
            }
            entries.iter().for_each(|(name, value)| add_entry(name, value, found))
        }
        Json::Null | Json::Bool(_) | Json::Number(_) => {}
    }
}

/// Like [`add_named`], for one entry of a map.
pub fn add_entry(name: &str, value: &Json, found: &mut Vec<String>) {
    let lowercase = name.to_lowercase();
    let is_group = ["secrets", "credentials"].iter().any(|it| lowercase.ends_with(it))
        || (is_secret_name(name) && (lowercase.ends_with("pass") || !lowercase.ends_with('s')));
    if is_group {
        add_group(value, found);
    } else if is_secret_name(name) {
        add_all(value, found);
    } else {
        add_named(value, found);
    }
}

/// Adds everything below `secrets:`, `credentials:` or a singular such as `token:`, except for
/// [descriptive keys](DESCRIPTIVE_KEYS) such as `user`. A plural such as `passwords:` is no such
/// group, as the keys there are the names of accounts.
fn add_group(data: &Json, found: &mut Vec<String>) {
    match data {
        Json::Array(items) => items.iter().for_each(|item| add_group(item, found)),
        Json::Object(entries) => {
            for (name, value) in entries {
                let is_descriptive = DESCRIPTIVE_KEYS.contains(&name.to_lowercase().as_str())
                    && !value.is_object()
                    && !value.is_array();
                if is_descriptive || is_secret_name(name) {
                    add_entry(name, value, found);
                } else {
                    add_group(value, found);
                }
            }
        }
        _ => add_all(data, found),
    }
}

/// Replaces each value with [`MASK`]. As in Salt, the keys and the structure stay, and so do null,
/// false, zero and empty text.
pub fn mask(data: Json) -> Json {
    match data {
        Json::Array(items) => items.into_iter().map(mask).collect(),
        Json::Object(entries) => entries.into_iter().map(|(key, it)| (key, mask(it))).collect(),
        empty if empty.is_null() || empty == false || empty == "" || empty == 0.0 => empty,
        _ => MASK.into(),
    }
}

/// [Masks](mask) everything under a secret's name, at any depth. Unlike searching output for known
/// secrets, this hides short values too.
pub fn mask_named(name: &str, data: Json) -> Json {
    match data {
        _ if is_secret_name(name) => mask(data),
        Json::Array(items) => items.into_iter().map(|item| mask_named("", item)).collect(),
        Json::Object(entries) => {
            entries.into_iter().map(|(key, it)| (key.clone(), mask_named(&key, it))).collect()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::collections::BTreeSet;

    #[test]
    fn a_name_is_a_secrets_by_its_last_word() {
        let secret = "password db_password DB_PASS PGPASSWORD dbPass client-secret password2 \
                      api_key apiKey ssh.private_key auth_token api_tokens apikeys secrets rootpw secret_key_base";
        for name in secret.split(' ') {
            assert!(is_secret_name(name), "{name}");
        }
        let ordinary = "server_tokens ServerTokens max_tokens password_file token_ttl proxy_pass bypass key public_key \
                        PasswordAuthentication secretary PWD 80";
        for name in ordinary.split(' ') {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn secrets_are_found_at_any_depth() {
        let key = "-----BEGIN EC PRIVATE KEY-----\nabc";
        let data = json!({
            "users": [{"name": "ann", "password": 123456}], "secrets": {"a": ["b", true]},
            "tls": key, "dsn": "pg://app:p@ss@db:5432/app", "site": "http://web:80/a@b",
        });
        let mut found = Vec::new();
        add_named(&data, &mut found);
        assert_eq!(found, ["123456", "b", "abc", &key.replace('\n', " "), "p@ss"]);
    }

    #[test]
    fn masking_leaves_only_empty_values() {
        assert_eq!(
            mask(json!({"a": ["x", 1, 0.5, true], "b": ["", 0, 0.0, false, null, {}]})),
            json!({"a": [MASK, MASK, MASK, MASK], "b": ["", 0, 0.0, false, null, {}]})
        );
    }

    #[test]
    fn only_the_secret_parts_of_a_value_are_found() {
        let blob =
            "port 1194\n-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----\ntoken = def";
        let group =
            json!({"user": "app", "db": {"host": "db1", "key": "a"}, "passwords": {"user": "b"}});
        for (data, expected) in [
            (json!(["DB_PASSWORD=a b", "MODE=production", "TOKEN=${TOKEN}"]), vec!["a b", "a"]),
            (json!("pg://app:p%40ss@db"), vec!["p%40ss", "p@ss"]),
            (json!({"credentials": group}), vec!["a", "b"]),
            (json!("port 1\nrequirepass a\nAsk for a password: twice\n"), vec!["a"]),
            (
                json!([{"name": "DB_PASSWORD", "value": "a"}, {"name": "B", "value": "b"}]),
                vec!["a"],
            ),
            (json!({"token": {"file": "/etc/token", "id": "a"}}), vec!["a"]),
            (json!(blob), vec!["abc", "def", &blob.replace('\n', " ")]),
        ] {
            let mut found = Vec::new();
            add_named(&data, &mut found);
            assert_eq!(
                BTreeSet::from_iter(found.iter().map(String::as_str)),
                BTreeSet::from_iter(expected)
            );
        }
    }
}
