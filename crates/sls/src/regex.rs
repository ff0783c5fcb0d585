//! Regular expressions for searching and replacing text, with Python's patterns and replacements.

use std::borrow::Cow;
use std::ops::Range;

use brine_messages::limits::MIB;
use fancy_regex::{Captures, Error, Expr, RegexBuilder, RuntimeError};

/// How much longer a replacement may make a text.
const MAX_GROWTH: usize = 64 * MIB;
/// Steps of backtracking for each byte of the text. Only look-around and back-references take any,
/// but they take one at each place where a match could start, so no fixed bound would do.
const STEPS_PER_BYTE: usize = 100;
/// A shorter text gets the steps of one this long.
const SHORT_TEXT: usize = 64 * 1024;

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
/// Beside look-around, `.*` keeps a choice open for each character, and the engine has room for a
/// million. In strides it tries the same lengths in the same order, and has room for 256 million.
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

/// Runs `search`. If that runs out of room, `engine` becomes one that works [`in_strides`].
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
    /// `flags` are letters as in `(?im)`.
    pub fn new(pattern: &str, flags: &str) -> Result<Self, String> {
        let start = if flags.is_empty() { String::new() } else { format!("(?{flags})") };
        compile(&(start + &from_python(pattern, flags.contains('m'))), SHORT_TEXT).map(Self)
    }

    /// The bound on backtracking is compiled in, so a long text needs an engine of its own.
    fn engine_for(&self, text: &str) -> Result<Cow<'_, fancy_regex::Regex>, String> {
        match text.len() {
            ..=SHORT_TEXT => Ok(Cow::Borrowed(&self.0)),
            length => compile(self.0.as_str(), length).map(Cow::Owned),
        }
    }

    /// Whether the pattern names this character as one to match, however it is escaped.
    /// The `\r?` of `^a=.*\r?$` only tolerates a CR, but `\r?\n` is about nothing else.
    pub fn asks_for(&self, wanted: char) -> bool {
        let matches = |class: &str, c: char| {
            let regex = fancy_regex::Regex::new(class);
            regex.is_ok_and(|regex| regex.is_match(c.to_string().as_str()).unwrap_or(false))
        };
        let names_it = |part: &Expr| match part {
            Expr::Literal { val, .. } => val.contains(wanted),
            // `\s` and `[^#]` match a CR too, along with the form feed that no one asks for.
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

    pub fn is_in(&self, text: &str) -> Result<bool, String> {
        run(&mut self.engine_for(text)?, text, |engine| engine.is_match(text))
    }

    /// As in Python, a group that the pattern lacks is an error even if nothing matches.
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

    /// Gives `take` the place of each match and its replacement, and returns how many there were.
    /// A `count` of 0 means all.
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

    /// Also tells how many matches it has replaced. A `count` of 0 means all.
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

/// In Python `$` may have a last line break after it, `\Z` may not, `\<` is `<`, and a `[` inside a class is only itself.
fn from_python(pattern: &str, is_multiline: bool) -> String {
    let is_multiline = is_multiline || pattern.starts_with("(?m");
    let (mut text, mut rest, mut class_start) = (String::new(), pattern.chars(), None);
    while let Some(c) = rest.next() {
        match (c, class_start) {
            ('\\', _) => match rest.next() {
                Some('Z') => text += "\\z",
                Some(c @ ('<' | '>')) => text.push(c),
                escaped => text.extend(['\\'].into_iter().chain(escaped)),
            },
            ('$', None) if !is_multiline => text += "(?=\\n?\\z)",
            ('[', None) => {
                text.push(c);
                class_start = Some(text.len());
            }
            (']', Some(start)) if !["", "^"].contains(&&text[start..]) => {
                text.push(c);
                class_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => text.extend(['\\', c]),
            _ => text.push(c),
        }
    }
    text
}

/// The number or name of the group that follows a backslash, as in `1` or `g<name>`, and the rest.
fn group_at(escape: &str) -> Option<(&str, &str)> {
    let digits = escape.bytes().take(2).take_while(u8::is_ascii_digit).count();
    let named = escape.strip_prefix("g<").and_then(|rest| rest.split_once('>'));
    named.or_else(|| (digits > 0).then(|| escape.split_at(digits)))
}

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

pub fn escape(text: &str) -> String {
    let is_special = |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r".contains(c);
    text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}
