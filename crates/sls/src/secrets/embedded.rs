//! Finds the secrets that lie within a longer text, such as a URL or a connection string.

use std::ops::Range;

use super::is_secret_name;
use super::lines::is_switch;

/// A URL's user with no password is a token if it has this many bytes, as at GitHub.
const SHORTEST_TOKEN: usize = 16;

/// The ranges of the passwords in URLs such as `postgres://app:PASSWORD@db/app`.
pub fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let start = at + separator.len();
        let rest = text[start..].split("://").next()?;
        let rest = rest.split(|c: char| c.is_whitespace() || c == '"').next()?;
        let authority = rest.split('/').next()?;
        // If the text between the colon and the first slash is no port number, that slash is part
        // of a password.
        let is_cut = !authority.contains(['@', '['])
            && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let (login, _host) =
            if is_cut { rest.split_once('@')? } else { authority.rsplit_once('@')? };
        let is_http = text[..at].ends_with("http") || text[..at].ends_with("https");
        let skipped = match login.split_once(':') {
            Some((user, _password)) => user.len() + 1,
            None if is_http && login.len() >= SHORTEST_TOKEN => 0,
            None => return None,
        };
        Some(start + skipped..start + login.len())
    })
}

/// The ranges of the values in settings such as `password=VALUE`, as in a query, a connection
/// string or a command's options. A variable, a template's expression or a switch such as `false`
/// is no secret.
fn settings(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    text.match_indices('=').filter_map(move |(at, _)| {
        let name =
            text[..at].rsplit(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).next()?;
        if at < done || !is_secret_name(name) {
            return None;
        }
        let quote = text[at + 1..].chars().next().filter(|c| "\"'".contains(*c));
        let start = at + 1 + usize::from(quote.is_some());
        let ends_value = |c: char| match quote {
            Some(quote) => c == quote || c == '\n',
            None => c.is_whitespace() || "&;\"'".contains(c),
        };
        let value = text[start..].split(ends_value).next()?;
        done = start + value.len();
        let is_literal = !value.is_empty() && !value.starts_with(['$', '{', '`', '=']);
        (is_literal && !is_switch(value)).then_some(start..done)
    })
}

/// The ranges of all secrets in a text, sorted by their starts. They may overlap.
pub fn ranges(text: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = url_passwords(text).chain(settings(text)).collect();
    ranges.sort_by_key(|range| range.start);
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_within_a_text_and_nothing_else_is() {
        for (text, expected) in [
            ("jdbc:postgresql://db/app?user=app&password=a1&ssl=true", "a1"),
            ("Server=db;User Id=app;Password=a1;", "a1"),
            ("MODE=fast\nDB_PASSWORD='a 1'\n", "a 1"),
            ("mysql --password=a1 app", "a1"),
            ("https://ghp_0123456789abcdef@host/x.git", "ghp_0123456789abcdef"),
            ("postgres://app:a/1@db/app", "a/1"),
            ("https://deploy@host/x ssh://a-user-with-a-long-name@host", ""),
            ("http://web:80/a@b http://[::1]/a@b", ""),
            ("TOKEN=$TOKEN password={{ x }} use_token=false password_file=/a", ""),
        ] {
            let found = Vec::from_iter(ranges(text).into_iter().map(|range| &text[range]));
            assert_eq!(found.concat(), expected, "{text}");
        }
    }
}
