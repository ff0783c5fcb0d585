//! Regular expressions for searching and replacing text, with Python's patterns and replacements.

use std::borrow::Cow;
use std::ops::Range;

use crate::python_regex::{Dialect, Dollar, Translation};
use brine_messages::limits::MIB;
use fancy_regex::{Captures, Error, Expr, RegexBuilder, RuntimeError};

/// How many bytes all replacements together may add to a text.
const MAX_GROWTH: usize = 64 * MIB;
/// Steps of backtracking for each byte of the text. Only look-around and back-references take any,
/// but they take one at each offset where a match could start, so the limit must grow with the
/// text.
const STEPS_PER_BYTE: usize = 100;
/// A shorter text gets as many steps as a text of this length.
const SHORT_TEXT: usize = 64 * 1024;

/// A compiled regular expression. Its errors are messages for the user.
#[derive(Clone)]
pub struct Regex(fancy_regex::Regex);

fn gave_up(error: Error) -> String {
    format!("the regular expression has given up ({error}): make it simpler, or anchor it with ^")
}

fn compile(pattern: &str, text_length: usize) -> Result<fancy_regex::Regex, String> {
    let steps = text_length.saturating_mul(STEPS_PER_BYTE);
    let regex = RegexBuilder::new(pattern).backtrack_limit(steps).build();
    regex.map_err(|error| format!("the regular expression is wrong: {error}"))
}

/// The same pattern, with each greedy repeat of one character taken in strides of 256.
///
/// In a pattern with look-around, `.*` pushes a backtracking entry for each character, and the
/// engine's stack holds a million. In strides it tries the same lengths in the same order, and can
/// cover 256 million characters.
fn in_strides(pattern: &str) -> Result<String, String> {
    const PART: &str =
        r"(?s)(\.|\\[sSwWdD]|\[(?:\\.|[^\]\\])*\])([*+])(?![?+])|\[(?:\\.|[^\]\\])*\]|\\.";
    let stride = |part: &Captures<'_, str>| match (part.get(1), part.get(2)) {
        (Some(one), Some(repeat)) => {
            let one = one.as_str();
            let first = if repeat.as_str() == "+" { one } else { "" };
            format!("{first}(?:{one}{{256}})*{one}{{0,255}}")
        }
        _ => part.get(0).map_or("", |all| all.as_str()).into(),
    };
    Ok(compile(PART, SHORT_TEXT)?.try_replacen(pattern, 0, stride).map_err(gave_up)?.into())
}

/// Whether a part of the pattern passes `test`, leaving out optional literals such as `\r?`.
fn has_required_part(pattern: &Expr, test: &dyn Fn(&Expr) -> bool) -> bool {
    let is_class = |part: &Expr| matches!(part, Expr::Delegate { .. });
    match pattern {
        Expr::Repeat { child, lo: 0, .. } if !child.has_descendant_or_self(is_class) => false,
        _ => test(pattern) || pattern.children_iter().any(|child| has_required_part(child, test)),
    }
}

/// Runs `search`. If the engine's stack overflows, this replaces `engine` with one that works
/// [`in_strides`], and tries again.
fn run<T>(
    engine: &mut Cow<'_, fancy_regex::Regex>,
    text: &str,
    search: impl Fn(&fancy_regex::Regex) -> Result<T, Error>,
) -> Result<T, String> {
    match search(engine) {
        Err(Error::RuntimeError(RuntimeError::StackOverflow)) => {
            *engine = Cow::Owned(compile(&in_strides(engine.as_str())?, text.len())?);
            search(engine).map_err(gave_up)
        }
        found => found.map_err(gave_up),
    }
}

impl Regex {
    /// Compiles a pattern in Python's syntax. `flags` are letters as in `(?im)`.
    pub fn new(pattern: &str, flags: &str) -> Result<Self, String> {
        let start = if flags.is_empty() { String::new() } else { format!("(?{flags})") };
        let dialect = Dialect { dollar: Dollar::LooksAhead, has_posix_classes: false };
        let translated = Translation::new(pattern, flags, dialect).text();
        compile(&(start + &translated), SHORT_TEXT).map(Self)
    }

    /// The limit on backtracking is fixed at compile time, so the pattern is compiled again for a
    /// long text.
    fn engine_for(&self, text: &str) -> Result<Cow<'_, fancy_regex::Regex>, String> {
        match text.len() {
            ..=SHORT_TEXT => Ok(Cow::Borrowed(&self.0)),
            length => compile(self.0.as_str(), length).map(Cow::Owned),
        }
    }

    /// Whether the pattern is meant to match the character `wanted`, however that is escaped. For a
    /// CR, `\r?\n` is, since it matches nothing but line endings. `^a=.*\r?$` is not: it only
    /// tolerates a CR.
    pub fn asks_for(&self, wanted: char) -> bool {
        let matches = |class: &str, c: char| {
            let regex = fancy_regex::Regex::new(class);
            regex.is_ok_and(|regex| regex.is_match(c.to_string().as_str()).unwrap_or(false))
        };
        let names_it = |part: &Expr| match part {
            Expr::Literal { val, .. } => val.contains(wanted),
            // Broad classes such as `\s` and `[^#]` match a CR by accident. They are recognised by
            // also matching a form feed or U+FFFD, which nobody asks for.
            Expr::Delegate { inner, .. } => {
                matches(inner, wanted) && !matches(inner, '\x0c') && !matches(inner, '\u{fffd}')
            }
            _ => false,
        };
        let is_other_text = |part: &Expr| match part {
            Expr::Literal { val, .. } => val.chars().any(|c| c != wanted && c != '\n'),
            Expr::Any { .. } | Expr::Delegate { .. } => true,
            _ => false,
        };
        Expr::parse_tree(self.0.as_str()).is_ok_and(|tree| {
            if tree.expr.has_descendant_or_self(is_other_text) {
                has_required_part(&tree.expr, &names_it)
            } else {
                tree.expr.has_descendant_or_self(names_it)
            }
        })
    }

    pub(crate) fn captures<'a>(&self, text: &'a str) -> Result<Option<Captures<'a, str>>, String> {
        run(&mut self.engine_for(text)?, text, |engine| engine.captures(text))
    }

    /// Whether the pattern matches anywhere in the text.
    pub fn is_in(&self, text: &str) -> Result<bool, String> {
        run(&mut self.engine_for(text)?, text, |engine| engine.is_match(text))
    }

    /// Checks the groups that a replacement refers to. As in Python, a group that the pattern lacks
    /// is an error even if nothing matches.
    pub fn check_replacement(&self, with: &str) -> Result<(), String> {
        for escape in with.replace("\\\\", "").split('\\').skip(1) {
            let Some((group, _)) = group_at(escape) else { continue };
            let is_known = match group.parse::<usize>() {
                Ok(index) => index < self.0.captures_len(),
                Err(_) => self.0.capture_names().any(|name| name == Some(group)),
            };
            if !is_known {
                return Err(format!("the pattern has no group {group}"));
            }
        }
        Ok(())
    }

    /// Calls `take` with the range of each match and its replacement, and returns the number of
    /// matches. A `count` of 0 means all.
    pub fn each_replacement(
        &self,
        text: &str,
        with: &str,
        count: usize,
        mut take: impl FnMut(Range<usize>, &str),
    ) -> Result<usize, String> {
        let mut engine = self.engine_for(text)?;
        let mut replacement = String::new();
        let mut room = MAX_GROWTH;
        let mut found = 0;
        self.check_replacement(with)?;
        let mut position = 0;
        while position <= text.len() && (count == 0 || found < count) {
            let next = run(&mut engine, text, |engine| engine.captures_from_pos(text, position))?;
            let Some(groups) = next else { break };
            let Some(all) = groups.get(0) else { break };
            // As in Python, an empty match may directly follow one that is not empty.
            let next_character = text[all.end()..].chars().next().map_or(1, char::len_utf8);
            position = all.end() + if all.range().is_empty() { next_character } else { 0 };
            room += all.range().len();
            replacement.clear();
            expand(with, &groups, &mut replacement, room)?;
            room -= replacement.len();
            take(all.range(), &replacement);
            found += 1;
        }
        Ok(found)
    }

    /// Python's `re.subn`: the new text, and the number of replacements. A `count` of 0 means all.
    pub fn replace(&self, text: &str, with: &str, count: usize) -> Result<(String, usize), String> {
        let mut replaced = String::new();
        let mut copied = 0;
        let found = self.each_replacement(text, with, count, |range, replacement| {
            replaced.extend([&text[copied..range.start], replacement]);
            copied = range.end;
        })?;
        Ok((replaced + &text[copied..], found))
    }
}

/// Parses the text after a backslash, such as `1` or `g<name>`, into a group's number or name and
/// the rest.
fn group_at(escape: &str) -> Option<(&str, &str)> {
    let digits = escape.bytes().take(2).take_while(u8::is_ascii_digit).count();
    let named = escape.strip_prefix("g<").and_then(|rest| rest.split_once('>'));
    named.or_else(|| (digits > 0).then(|| escape.split_at(digits)))
}

/// Appends a replacement to `into`, with its escapes and groups filled in. Fails if `into` gets
/// longer than `room`.
fn expand(
    mut template: &str,
    groups: &Captures<'_, str>,
    into: &mut String,
    room: usize,
) -> Result<(), String> {
    while let Some((before, rest)) = template.split_once('\\') {
        *into += before;
        template = match group_at(rest) {
            Some((name, rest)) => {
                let group = match name.parse::<usize>() {
                    Ok(index) => groups.get(index),
                    Err(_) => groups.name(name),
                };
                *into += group.map_or("", |group| group.as_str());
                rest
            }
            None => {
                let escapes = [('n', '\n'), ('t', '\t'), ('r', '\r'), ('\\', '\\')];
                let known =
                    escapes.iter().find_map(|(name, c)| Some((*c, rest.strip_prefix(*name)?)));
                let (c, rest) = known.unwrap_or(('\\', rest));
                into.push(c);
                rest
            }
        };
        if into.len() > room {
            break;
        }
    }
    *into += template;
    if into.len() > room { Err("the replacements add over 64 MiB".into()) } else { Ok(()) }
}

/// Python's `re.escape`.
pub fn escape(text: &str) -> String {
    let is_special = |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r".contains(c);
    text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}
