//! Globs and regular expressions that only say whether a text matches, as targets, access rules and
//! filters of file names need. To search and replace, see [`crate::regex`].

use fancy_regex::{Expr, Regex, RegexBuilder};

use crate::python_regex::{Dialect, Dollar, Translation};

/// The most bytes in a pattern.
const LONGEST: usize = 1024;
/// The most steps of backtracking for one text. Only look-around and back-references take any.
const BACKTRACKING: usize = 20_000;

/// A pattern or target that cannot be parsed, or that takes too long to match.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct PatternError {
    /// Where the problem is, in bytes from the pattern's start.
    pub place: usize,
    pub message: String,
}

/// A compiled glob or regular expression.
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

fn translate(pattern: &str, dollar: Dollar) -> Translation<'_> {
    Translation::new(pattern, "", Dialect { dollar, has_posix_classes: true })
}

/// The syntax tree of a regular expression, for estimating its cost before it is compiled. If this
/// is `None`, compiling fails too.
pub(crate) fn syntax_tree(pattern: &str, ignores_case: bool) -> Option<Expr> {
    check_length(pattern).ok()?;
    let translated = translate(pattern, Dollar::AtVeryEnd).text();
    let mut tree = Expr::parse_tree(&translated).ok()?;
    if ignores_case {
        tree = Expr::parse_tree(&format!("(?i:{translated})")).ok()?;
    }
    Some(tree.expr)
}

impl Pattern {
    /// `*`, `?`, `[a-c]` and `[!a-c]`, as in `fnmatch`.
    pub fn glob(pattern: &str) -> Result<Self, PatternError> {
        check_length(pattern)?;
        // The glob crate gives `**` a meaning for folders. In Salt it means the same as `*`.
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
        Self::regex_within("^(?:", pattern, ")", Dollar::TakesLineBreak)
    }

    /// Matches anywhere, as `re.search` does.
    pub fn regex_anywhere(pattern: &str) -> Result<Self, PatternError> {
        Self::regex_within("", pattern, "", Dollar::TakesLineBreak)
    }

    /// Like [`regex`](Self::regex), and ignores case.
    pub fn regex_in_any_case(pattern: &str) -> Result<Self, PatternError> {
        Self::regex_within("^(?i:", pattern, ")", Dollar::TakesLineBreak)
    }

    /// Matches a whole text, as `re.fullmatch` does: `a$` does not match `"a\n"`.
    pub fn whole_regex(pattern: &str) -> Result<Self, PatternError> {
        Self::regex_within("^(?:", pattern, ")$", Dollar::AtVeryEnd)
    }

    fn regex_within(
        before: &str,
        pattern: &str,
        after: &str,
        dollar: Dollar,
    ) -> Result<Self, PatternError> {
        check_length(pattern)?;
        let translation = translate(pattern, dollar);
        let translated = translation.text();
        // Parse the pattern on its own first, so that `a)|(b` cannot escape from the group around
        // it.
        let built = Expr::parse_tree(&translated).and_then(|_| {
            RegexBuilder::new(&format!("{before}{translated}{after}"))
                .backtrack_limit(BACKTRACKING)
                .build()
        });
        built.map(Self::Regex).map_err(|error| {
            let (offset, cause) = match error {
                fancy_regex::Error::ParseError(offset, cause) => (offset, cause.to_string()),
                other => (0, other.to_string()),
            };
            let hint = if pattern.starts_with('*') { "; for any text, write .*" } else { "" };
            let message =
                format!("this is not a regular expression ({}){hint}", cause.to_lowercase());
            PatternError { place: translation.source_offset(offset), message }
        })
    }

    /// Fails if a regular expression passes its limit on backtracking.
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
