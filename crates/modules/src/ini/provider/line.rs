//! Classifies and splits single lines of an INI file.

/// The section's name, if this line is a heading such as `[main]`.
pub fn heading(line: &str) -> Option<&str> {
    line.trim().strip_prefix('[')?.split_once(']').map(|(name, _)| name.trim())
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}

pub fn is_blank_or_comment(line: &str) -> bool {
    line.trim().is_empty() || is_comment(line)
}

/// The text before and after the separator. If the separator is a space, a tab counts too.
pub fn split<'a>(line: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    match separator {
        " " => line.trim().split_once([' ', '\t']),
        _ => line.trim().split_once(separator),
    }
}

/// The name of an option that has no value, such as `skip-networking`. A directive, such as
/// `!includedir /etc/mysql`, gives `None`.
pub fn bare_option(line: &str) -> Option<&str> {
    let (name, _) = split_comment(line.trim());
    name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)).then_some(name)
}

/// Whether the line has a `=` only as a part of a URL, or of a requirement such as `flask>=3`.
pub fn is_url_or_requirement(line: &str) -> bool {
    line.split_once('=').is_some_and(|(start, rest)| {
        start.contains("://") || start.ends_with(['<', '>', '!', '~']) || rest.starts_with('=')
    })
}

/// Splits a value from its trailing comment, which starts with white space and a `#` or `;` outside
/// quotes. The comment keeps that white space.
pub fn split_comment(value: &str) -> (&str, &str) {
    let mut quote = None;
    for (at, c) in value.char_indices() {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (None, '#' | ';') if value[..at].ends_with([' ', '\t']) => {
                return value.split_at(value[..at].trim_end().len());
            }
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
    }
    (value, "")
}
