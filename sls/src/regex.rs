//! Regular expressions for searching and replacing text, with Python's patterns and replacements.

use brine_proto::limits::MIB;
use fancy_regex::Captures;

const MAX_OUTPUT: usize = 64 * MIB;

#[derive(Clone)]
pub struct Regex(fancy_regex::Regex);

fn gave_up(error: fancy_regex::Error) -> String {
    format!("the regular expression has given up: {error}")
}

impl Regex {
    /// `flags` are letters as in `(?im)`.
    pub fn new(pattern: &str, flags: &str) -> Result<Self, String> {
        let start = if flags.is_empty() { String::new() } else { format!("(?{flags})") };
        let regex = fancy_regex::Regex::new(&(start + &from_python(pattern, flags.contains('m'))));
        regex.map(Self).map_err(|error| format!("the regular expression is wrong: {error}"))
    }

    pub(crate) fn captures<'a>(&self, text: &'a str) -> Result<Option<Captures<'a>>, String> {
        self.0.captures(text).map_err(gave_up)
    }

    pub fn is_in(&self, text: &str) -> Result<bool, String> {
        self.0.is_match(text).map_err(gave_up)
    }

    /// Also tells how many matches it has replaced. A `count` of 0 means all.
    pub fn replace(&self, text: &str, with: &str, count: usize) -> Result<(String, usize), String> {
        let (mut replaced, mut copied, mut found) = (String::new(), 0, 0);
        for groups in self.0.captures_iter(text).take(if count == 0 { usize::MAX } else { count }) {
            let groups = groups.map_err(gave_up)?;
            let Some(all) = groups.get(0) else { continue };
            replaced += &text[copied..all.start()];
            expand(with, &groups, &mut replaced)?;
            (copied, found) = (all.end(), found + 1);
        }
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

fn expand(mut template: &str, groups: &Captures, into: &mut String) -> Result<(), String> {
    while let Some((before, rest)) = template.split_once('\\') {
        *into += before;
        let digits = rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
        let named = rest.strip_prefix("g<").and_then(|rest| rest.split_once('>'));
        template = match named.or_else(|| (digits > 0).then(|| rest.split_at(digits))) {
            Some((name, rest)) => {
                let group = match name.parse::<usize>() {
                    Ok(index) if index >= groups.len() => {
                        return Err(format!("the pattern has no group {index}"));
                    }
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
        if into.len() > MAX_OUTPUT {
            break;
        }
    }
    *into += template;
    if into.len() > MAX_OUTPUT { Err("the replaced text is over 64 MiB".into()) } else { Ok(()) }
}

pub fn escape(text: &str) -> String {
    let is_special = |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r".contains(c);
    text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}
