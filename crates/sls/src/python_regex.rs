//! Translates Python's regular expressions into the syntax of `fancy_regex`. Both
//! [`crate::pattern`] and [`crate::regex`] compile through here.
//!
//! | Written | In Python | In the engine, if not translated |
//! |---|---|---|
//! | `$` | The end, or before a last line break | Only the end |
//! | `\Z` | Only the end | Also before any last line breaks |
//! | `\<`, `\>` | `<`, `>` | The edges of a word |
//! | `[`, `&&`, `~~` in a class | Those characters | A nested class, and operations on sets |
//!
//! Everything else is passed on as it is, and the engine reports what is wrong with it.

use std::borrow::Cow;

const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

/// The choices in which the users of the translation differ.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub dollar: Dollar,
    /// `[[:digit:]]` matches a digit. In Python it matches one of `[:digt`, followed by `]`.
    pub has_posix_classes: bool,
}

/// How `$` deals with a line break at the end of the text, outside multi-line mode.
#[derive(Clone, Copy)]
pub enum Dollar {
    /// It looks ahead at the line break, exactly as in Python. This needs backtracking.
    LooksAhead,
    /// It takes the line break into the match. This needs no backtracking, so it keeps a match
    /// linear in time. It is for callers that only ask whether a text matches, and differs from
    /// Python only if the pattern looks at that line break again, as in `a$\n`.
    TakesLineBreak,
    /// It matches only at the very end, for a pattern that must match a whole text.
    AtVeryEnd,
}

/// Each token of a pattern, as it was written and as it is translated.
pub struct Translation<'a>(Vec<(&'a str, Cow<'a, str>)>);

impl<'a> Translation<'a> {
    /// `flags` are the letters, as in `(?im)`, that the caller will put before the translation.
    pub fn new(pattern: &'a str, flags: &str, dialect: Dialect) -> Self {
        let tokens = Scanner::new(pattern, flags, dialect.has_posix_classes);
        Self(tokens.map(|(text, token)| (text, translate(text, token, dialect.dollar))).collect())
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(_, translated)| translated.as_ref()).collect()
    }

    /// Maps a byte offset in the translation to the pattern as it was written, for errors.
    pub fn source_offset(&self, mut offset: usize) -> usize {
        let mut start = 0;
        for (written, translated) in &self.0 {
            if offset < translated.len() {
                return if *written == &**translated { start + offset } else { start };
            }
            offset -= translated.len();
            start += written.len();
        }
        start
    }
}

fn translate(text: &str, token: Token, dollar: Dollar) -> Cow<'_, str> {
    match (token, text) {
        (Token::Escape { in_class: false }, r"\Z") => r"\z".into(),
        (Token::Escape { .. }, r"\<" | r"\>") => text[1..].into(),
        (Token::ClassLiteral, _) => format!(r"\{text}").into(),
        (Token::Dollar(scope), _) if !scope.is_multiline => match dollar {
            Dollar::LooksAhead => r"(?=\n?\z)".into(),
            // Taking the line break would change the length of a look-behind.
            Dollar::TakesLineBreak if !scope.is_look_behind => r"(?:\n?\z)".into(),
            Dollar::TakesLineBreak | Dollar::AtVeryEnd => text.into(),
        },
        _ => text.into(),
    }
}

/// Narrows `\w`, `\d` and their opposites to ASCII. The result is a pattern with POSIX classes,
/// which still has to be translated.
pub fn with_ascii_classes(pattern: &str) -> String {
    let narrowed = Scanner::new(pattern, "", true).map(|(text, token)| {
        let Token::Escape { in_class } = token else { return text };
        let (alone, within_class) = match text {
            r"\w" => ("[0-9A-Z_a-z]", "[:word:]"),
            r"\W" => ("[^0-9A-Z_a-z]", "[:^word:]"),
            r"\d" => ("[0-9]", "[:digit:]"),
            r"\D" => ("[^0-9]", "[:^digit:]"),
            _ => return text,
        };
        if in_class { within_class } else { alone }
    });
    narrowed.collect()
}

#[derive(Clone, Copy)]
enum Token {
    /// A backslash and the character after it.
    Escape {
        in_class: bool,
    },
    /// A `$` that is an anchor.
    Dollar(Scope),
    /// A character in a class that is only itself in Python, but special to the engine.
    ClassLiteral,
    Other,
}

/// What is in force within a group.
#[derive(Clone, Copy, Default)]
struct Scope {
    is_multiline: bool,
    /// `#` begins a comment.
    is_verbose: bool,
    is_look_behind: bool,
}

impl Scope {
    /// Applies letters such as `im` or `x-m`.
    fn set_flags(&mut self, flags: &str) {
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        self.is_multiline = (self.is_multiline || on.contains('m')) && !off.contains('m');
        self.is_verbose = (self.is_verbose || on.contains('x')) && !off.contains('x');
    }
}

/// Splits a pattern into tokens. It never fails, and the tokens' texts add up to the pattern.
struct Scanner<'a> {
    rest: &'a str,
    has_posix_classes: bool,
    /// Within a class, the pattern from just after that class's `[`.
    class_start: Option<&'a str>,
    scope: Scope,
    outer_scopes: Vec<Scope>,
}

impl<'a> Iterator for Scanner<'a> {
    type Item = (&'a str, Token);

    fn next(&mut self) -> Option<Self::Item> {
        let mut characters = self.rest.chars();
        let (length, token) = match (characters.next()?, self.class_start) {
            ('\\', class_start) => {
                let length = 1 + characters.next().map_or(0, char::len_utf8);
                (length, Token::Escape { in_class: class_start.is_some() })
            }
            (first, Some(class_start)) => self.token_in_class(first, class_start),
            ('$', None) => (1, Token::Dollar(self.scope)),
            (first, None) => (self.skip_outside_class(first), Token::Other),
        };
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some((text, token))
    }
}

impl<'a> Scanner<'a> {
    fn new(pattern: &'a str, flags: &str, has_posix_classes: bool) -> Self {
        let mut scope = Scope::default();
        scope.set_flags(flags);
        Self {
            rest: pattern,
            has_posix_classes,
            class_start: None,
            scope,
            outer_scopes: Vec::new(),
        }
    }

    /// The next token within a class, and its length.
    fn token_in_class(&mut self, first: char, class_start: &str) -> (usize, Token) {
        if let Some(length) = posix_class_length(self.rest).filter(|_| self.has_posix_classes) {
            return (length, Token::Other);
        }
        let members_so_far = &class_start[..class_start.len() - self.rest.len()];
        match first {
            // As the first member, `]` does not close the class.
            ']' if !matches!(members_so_far, "" | "^") => {
                self.class_start = None;
                (1, Token::Other)
            }
            '[' | ']' | '&' | '~' => (1, Token::ClassLiteral),
            _ => (first.len_utf8(), Token::Other),
        }
    }

    /// Notes where classes and groups begin and end, and returns the length of the next token.
    /// A comment is one token, so that nothing in it is taken for syntax.
    fn skip_outside_class(&mut self, first: char) -> usize {
        let rest = self.rest;
        match first {
            '#' if self.scope.is_verbose => return rest.find('\n').unwrap_or(rest.len()),
            '(' if rest.starts_with("(?#") => return comment_length(rest),
            '(' => return self.open_group(),
            ')' => self.scope = self.outer_scopes.pop().unwrap_or(self.scope),
            '[' => self.class_start = Some(&rest[1..]),
            _ => {}
        }
        first.len_utf8()
    }

    /// Enters the group at a `(`, and returns the length of the token.
    fn open_group(&mut self) -> usize {
        let extension = self.rest.strip_prefix("(?").unwrap_or_default();
        let after_flags = extension.trim_start_matches(|c| "imsuxRU-".contains(c));
        let flags = &extension[..extension.len() - after_flags.len()];
        // `(?m)` is no group: it sets flags for the rest of the group around it.
        if after_flags.starts_with(')') {
            self.scope.set_flags(flags);
            return "(?)".len() + flags.len();
        }
        self.outer_scopes.push(self.scope);
        if after_flags.starts_with(':') {
            self.scope.set_flags(flags);
        }
        self.scope.is_look_behind |= extension.starts_with("<=") || extension.starts_with("<!");
        1
    }
}

/// The length of the POSIX class, such as `[:digit:]` or `[:^digit:]`, that `text` starts with.
fn posix_class_length(text: &str) -> Option<usize> {
    let inside = text.strip_prefix("[:")?;
    let inside = inside.strip_prefix('^').unwrap_or(inside);
    let after = POSIX_CLASSES.iter().find_map(|name| inside.strip_prefix(name)?.strip_prefix(":]"));
    Some(text.len() - after?.len())
}

/// The length of the comment `(?#…)` that `text` starts with.
fn comment_length(text: &str) -> usize {
    let mut characters = text.char_indices();
    while let Some((offset, character)) = characters.next() {
        match character {
            ')' => return offset + 1,
            '\\' => _ = characters.next(),
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::Pattern;
    use crate::regex::Regex;

    /// A pattern, a text, and whether `re.search` of Python 3.11 finds a match.
    const AS_IN_PYTHON: &[(&str, &str, bool)] = &[
        (r"a$", "a", true),
        (r"a$", "a\n", true),
        (r"a$", "a\n\n", false),
        (r"a$", "a\nb", false),
        (r"a($|/)", "a\n", true),
        (r"a(?!$)", "a\n", false),
        (r"(?<=a$)", "a", true),
        (r"a\$", "a$", true),
        (r"a[$]", "a$", true),
        (r"a\\$", "a\\\n", true),
        (r"(?m)a$", "a\nb", true),
        (r"(?im)A$", "a\nb", true),
        (r"(?m:a$)", "a\nb", true),
        (r"(?m:x)|a$", "a\nb", false),
        (r"(?m:x)|a$", "a\n", true),
        (r"(?m)(?-m:a$)", "a\n", true),
        (r"(?m)(?-m:a$)", "a\nb", false),
        (r"a\Z", "a", true),
        (r"a\Z", "a\n", false),
        (r"\<a\>", "<a>", true),
        (r"\<a\>", "a", false),
        (r"[[]", "[", true),
        (r"[]a]", "]", true),
        (r"[^]a]", "]", false),
        (r"^[a[b]]$", "[]", true),
        (r"^[a[b]]$", "b", false),
        (r"[a&&b]", "&", true),
        (r"[a~~b]", "~", true),
        (r"a(?#[$\))$", "a\n", true),
        ("(?x) a # [ (\n $", "a\n", true),
        (r"#[$]é$", "#$é\n", true),
    ];

    #[test]
    fn patterns_and_regexes_match_as_in_python() {
        for &(pattern, text, expected) in AS_IN_PYTHON {
            let by_pattern = Pattern::regex_anywhere(pattern).unwrap().matches(text).unwrap();
            let by_regex = Regex::new(pattern, "").unwrap().is_in(text).unwrap();
            assert_eq!([by_pattern, by_regex], [expected; 2], "{pattern} on {text:?}");
        }
    }

    #[test]
    fn a_replacement_keeps_the_line_break_after_a_dollar() {
        let replaced =
            |flags| Regex::new("a$", flags).unwrap().replace("a\na\n", "b", 0).unwrap().0;
        assert_eq!(replaced(""), "a\nb\n");
        assert_eq!(replaced("m"), "b\nb\n");
    }

    #[test]
    fn a_whole_match_allows_no_line_break_after_it() {
        for pattern in ["a", "a$"] {
            let whole = Pattern::whole_regex(pattern).unwrap();
            assert!(whole.matches("a").unwrap());
            assert!(!whole.matches("a\n").unwrap(), "{pattern}");
        }
    }

    #[test]
    fn only_patterns_have_posix_classes() {
        let pattern = Pattern::regex("web[[:digit:]_]+[[:^alpha:]]$").unwrap();
        assert!(pattern.matches("web1_2").unwrap());
        assert!(!pattern.matches("web1_a").unwrap());

        let regex = Regex::new("[[:digit:]]", "").unwrap();
        assert!(regex.is_in("d]").unwrap());
        assert!(!regex.is_in("1").unwrap());
    }

    #[test]
    fn a_dollar_costs_a_pattern_no_backtracking() {
        let pattern = Pattern::regex_anywhere(r".*\.swp($|/)").unwrap();
        assert!(!pattern.matches(&"a".repeat(100_000)).unwrap());
    }

    #[test]
    fn an_error_points_into_the_pattern_as_it_was_written() {
        for (pattern, offset) in [("a$|[&]é)", 8), (r"\<\>)", 4), ("a$[", 3)] {
            assert_eq!(Pattern::regex(pattern).unwrap_err().place, offset, "{pattern}");
        }
    }

    #[test]
    fn classes_are_narrowed_inside_and_outside_brackets() {
        assert_eq!(with_ascii_classes(r"\d[\d.][^\W]\\w"), r"[0-9][[:digit:].][^[:^word:]]\\w");
    }

    #[test]
    fn the_tokens_of_any_text_add_up_to_that_text() {
        let pieces: Vec<&str> =
            r"\ [ ] ^ ( ) (? (?# (?x) m - : # $ é [:word:] <=".split(' ').collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let pattern: String = (0..6).map(|_| *random.choice(&pieces).unwrap()).collect();
            let joined: String = Scanner::new(&pattern, "", true).map(|(text, _)| text).collect();
            assert_eq!(joined, pattern);
        }
    }
}
