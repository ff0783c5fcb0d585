//! Globs and regular expressions, as Python has them.

use fancy_regex::{Regex, RegexBuilder};

const LONGEST: usize = 1024;
/// Steps of backtracking for one text. Only look-around and back-references take any.
const BACKTRACKING: usize = 20_000;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct PatternError {
    /// In bytes from the pattern's start.
    pub place: usize,
    pub message: String,
}

#[derive(Clone, Debug)]
pub enum Pattern {
    Glob(glob::Pattern),
    Regex(Regex),
}

fn check_length(pattern: &str) -> Result<(), PatternError> {
    let message =
        format!("a pattern may have {LONGEST} characters at most: use -L for a list of ids");
    if pattern.len() > LONGEST { Err(PatternError { place: 0, message }) } else { Ok(()) }
}

impl Pattern {
    /// `*`, `?`, `[a-c]` and `[!a-c]`, as in `fnmatch`.
    pub fn glob(pattern: &str) -> Result<Self, PatternError> {
        check_length(pattern)?;
        // To the glob crate `**` is about folders. To Salt it is `*`.
        let mut characters: Vec<char> = pattern.chars().collect();
        characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        glob::Pattern::new(&String::from_iter(characters)).map(Self::Glob).map_err(|_| {
            PatternError {
                place: pattern.rfind('[').unwrap_or(0),
                message: "this `[` is never closed: add the `]`".into(),
            }
        })
    }

    /// Matches at the start of a text, as `re.match` does.
    pub fn regex(pattern: &str) -> Result<Self, PatternError> {
        Self::regex_within("^(?:", pattern, ")")
    }

    /// Matches anywhere, as `re.search` does.
    pub fn regex_anywhere(pattern: &str) -> Result<Self, PatternError> {
        Self::regex_within("", pattern, "")
    }

    pub fn regex_in_any_case(pattern: &str) -> Result<Self, PatternError> {
        Self::regex_within("^(?i:", pattern, ")")
    }

    pub fn whole_regex(pattern: &str) -> Result<Self, PatternError> {
        Self::regex_within("^(?:", pattern, ")$")
    }

    fn regex_within(before: &str, pattern: &str, after: &str) -> Result<Self, PatternError> {
        check_length(pattern)?;
        // First on its own, so that `a)|(b` cannot escape from the group.
        let built = fancy_regex::Expr::parse_tree(pattern).and_then(|_| {
            RegexBuilder::new(&format!("{before}{pattern}{after}"))
                .backtrack_limit(BACKTRACKING)
                .build()
        });
        built.map(Self::Regex).map_err(|error| {
            let (place, cause) = match error {
                fancy_regex::Error::ParseError(place, cause) => (place, cause.to_string()),
                other => (0, other.to_string()),
            };
            let hint = if pattern.starts_with('*') { "; for any text, write .*" } else { "" };
            let message =
                format!("this is not a regular expression ({}){hint}", cause.to_lowercase());
            PatternError { place: place.min(pattern.len()), message }
        })
    }

    pub fn matches(&self, text: &str) -> Result<bool, PatternError> {
        match self {
            Self::Glob(glob) => Ok(glob.matches(text)),
            Self::Regex(regex) => regex.is_match(text).map_err(|_| PatternError {
                place: 0,
                message: "a regular expression takes too long to match: make it simpler".into(),
            }),
        }
    }
}
