//! Quotes words for a POSIX shell.

/// Quotes a word, if it needs that. Only single quotes are used, as every login shell reads those
/// in the same way.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
