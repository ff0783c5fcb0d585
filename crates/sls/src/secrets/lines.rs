//! Hides secrets in the lines that errors and diffs quote. A line is cut where a secret's name
//! shows that a secret follows.

use super::embedded::url_passwords;
use super::{MASK, OMITTED, is_secret_name, value_after_name};

/// Values that switch something, as in `PermitEmptyPasswords no` and nsswitch's `passwd: files`.
const SWITCHES: &[&str] = &[
    "yes", "no", "true", "false", "on", "off", "files", "compat", "db", "ldap", "nis", "sss",
    "systemd", "winbind",
];

pub(super) fn is_switch(word: &str) -> bool {
    SWITCHES.iter().any(|it| it.eq_ignore_ascii_case(word))
}

/// The kind of YAML value that a line is part of, when a secret's name on an earlier line opens
/// that value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SecretBlock {
    /// As after `password: |`.
    BlockScalar,
    /// As after `passwords:`.
    Collection,
}

/// The column at which a line's key or text begins.
fn depth(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t', '-']).len()
}

/// Whether the line `number` (counted from 1) is nested under a secret's name. This goes by the
/// indents, as the text has an error and cannot be parsed.
pub(crate) fn below_secret_name(text: &str, number: usize) -> Option<SecretBlock> {
    let lines: Vec<&str> = text.lines().take(number).collect();
    let (&line, earlier) = lines.split_last()?;
    let mut child = line;
    for &parent in earlier.iter().rev() {
        let content = parent.trim();
        let is_data =
            !content.is_empty() && !content.starts_with('#') && !content.starts_with("{%");
        if !is_data || depth(parent) >= depth(child) {
            continue;
        }
        // A state's id may be `root_password`, with a function such as `user.present` below it.
        let is_state = depth(parent) == 0 && child.split(':').next()?.contains('.');
        match value_after_name(parent).map(|at| parent[at..].trim()) {
            Some(value) if value.starts_with(['|', '>']) => return Some(SecretBlock::BlockScalar),
            Some("") if !is_state => return Some(SecretBlock::Collection),
            _ => child = parent,
        }
    }
    None
}

/// The offset of the first secret in a line: the value at `named` (after any spaces), or a URL's
/// password.
fn secret_start(line: &str, named: Option<usize>) -> Option<usize> {
    let named = named.map(|at| line.len() - line[at..].trim_start().len());
    named.into_iter().chain(url_passwords(line).map(|it| it.start)).min()
}

/// Returns the line for an error to quote, cut where a secret begins. The words that were cut are
/// also removed from the error's `message`. A template's expression stays, as it only says where
/// the secret comes from.
pub(crate) fn omit_secret(line: &str, below: Option<SecretBlock>, message: &mut String) -> String {
    let named = match below {
        Some(SecretBlock::BlockScalar) => Some(0),
        Some(SecretBlock::Collection) => Some(line.find(": ").map_or(depth(line), |at| at + 1)),
        None => value_after_name(line),
    };
    let (shown, value) = line.split_at(secret_start(line, named).unwrap_or(line.len()));
    let is_in_tag =
        shown.rfind("{{").max(shown.rfind("{%")) > shown.rfind("}}").max(shown.rfind("%}"));
    let is_expression = value.starts_with("{{") || (is_in_tag && !value.starts_with(['"', '\'']));
    if value.is_empty() || is_expression {
        return line.into();
    }
    let is_break = |c: char| !c.is_alphanumeric() && !"_-".contains(c);
    let words: Vec<&str> = value.split(is_break).filter(|word| word.len() > 2).collect();
    let omit = |part: &str| {
        let word = part.trim_end_matches(is_break);
        let shown = if words.contains(&word) { OMITTED } else { word };
        format!("{shown}{}", &part[word.len()..])
    };
    *message = message.split_inclusive(is_break).map(omit).collect();
    format!("{shown}{OMITTED}")
}

/// The offset of the secret on a line of a config file. Besides `NAME=VALUE` and the like, this
/// knows `NAME VALUE`, netrc entries and PHP's `define`.
pub(super) fn secret_in_config(line: &str) -> Option<usize> {
    let after_first_word = || {
        let (name, value) = line.trim().split_once([' ', '\t'])?;
        let is_setting = is_secret_name(name) && value.split_whitespace().count() == 1;
        is_setting.then(|| line.trim_end().len() - value.len())
    };
    let is_value = |at: &usize| {
        let word = line[*at..].split_whitespace().next().unwrap_or_default();
        let word = word.trim_end_matches([';', ',']);
        !matches!(word, "" | "{" | "[") && !is_switch(word)
    };
    let in_netrc = || {
        let is_entry =
            ["machine ", "default ", "login "].iter().any(|it| line.trim_start().starts_with(it));
        line.find(" password ").filter(|_| is_entry).map(|at| at + " password ".len())
    };
    let in_php = || {
        let (name, value) = line.trim_start().strip_prefix("define(")?.split_once(',')?;
        is_secret_name(name).then(|| line.len() - value.len())
    };
    let named = value_after_name(line).or_else(after_first_word).or_else(in_netrc).or_else(in_php);
    secret_start(line, named.filter(is_value))
}

/// The value of a line that is only a secret's name and one word, as in `password: VALUE`.
pub(super) fn lone_setting(line: &str) -> Option<&str> {
    let (name, value) = line.split_at(secret_in_config(line)?);
    let value = value.trim_matches(['"', '\'', ',', ';', ' ', '\r']);
    let is_one_word = |text: &str| !text.trim_matches([' ', '\t', '=', ':']).contains([' ', '\t']);
    let is_literal = !value.starts_with(['$', '{']) && !name.contains("://");
    (is_one_word(name) && is_one_word(value) && is_literal).then_some(value)
}

/// Masks the rest of each line of a unified diff after a secret's name. This also hides values that
/// the run does not know as secrets, such as the old password in a file that Brine takes over, and
/// values too short to be masked elsewhere.
pub fn mask_in_diff(diff: &str) -> String {
    let mask = |line: &str| {
        let start = line.strip_prefix(['+', '-', ' ']).and_then(secret_in_config);
        start.map_or_else(|| line.to_owned(), |at| format!("{}{MASK}\n", &line[..=at]))
    };
    diff.split_inclusive('\n').map(mask).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_is_masked_after_a_secrets_name() {
        for (line, shown) in [
            ("-password=former", "-password="),
            ("+  \"api_key\": \"ab\",", "+  \"api_key\": "),
            (" rootpw\tformer", " rootpw\t"),
            ("-<password>former</password>", "-<password>"),
            ("-$cfg['password'] = 'x';", "-$cfg['password'] = "),
            ("-define( 'DB_PASSWORD', 'x' );", "-define( 'DB_PASSWORD', "),
            ("-machine a login b password x", "-machine a login b password "),
            ("-requirepass x", "-requirepass "),
            ("-url = pg://app:former@db", "-url = pg://app:"),
        ] {
            assert_eq!(mask_in_diff(&format!("{line}\n+a\n")), format!("{shown}{MASK}\n+a\n"));
        }
        let ordinary = "--- \n+++ \n@@ -1 +1 @@\n-server_tokens off;\n+ServerTokens Prod\n\
            +proxy_pass http://app;\n+PermitEmptyPasswords no\n+ann ALL=NOPASSWD: ALL\n\
            +passwd: sss files\n+memcached_pass 127.0.0.1:11211;\n\
            +passwd: files systemd\n+password required pam_unix.so\n+secrets:\n";
        assert_eq!(mask_in_diff(ordinary), ordinary);
    }
}
