//! Salt's `regex_*` filters, with Python's patterns and replacements.

use std::collections::HashMap;

use fancy_regex::{Captures, Regex};
use minijinja::value::Tuple;
use minijinja::{State, Value};

use super::arguments::{Arg, bind};
use super::{MAX_OUTPUT, Result, fault};

const MAX_KEPT: usize = 100;

/// Those of one render.
#[derive(Default)]
struct Compiled(HashMap<String, Regex>);

fn compile(state: &mut State, pattern: &Arg, ignorecase: &Arg, multiline: &Arg) -> Result<Regex> {
    let flag = |arg: &Arg, flag| if arg.flag(false) { flag } else { "" };
    let pattern = [
        flag(ignorecase, "(?i)"),
        flag(multiline, "(?m)"),
        &from_python(pattern.text()?, multiline.flag(false)),
    ]
    .concat();
    let Compiled(kept) = state.get_or_insert_extension_with(Compiled::default);
    if let Some(regex) = kept.get(&pattern) {
        return Ok(regex.clone());
    }
    let regex = Regex::new(&pattern)
        .map_err(|error| fault(format!("the regular expression is wrong: {error}")))?;
    if kept.len() < MAX_KEPT {
        kept.insert(pattern, regex.clone());
    }
    Ok(regex)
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

fn failed(error: fancy_regex::Error) -> minijinja::Error {
    fault(format!("the regular expression has given up: {error}"))
}

/// The groups of the first match, or else the match itself. `None` if there is none.
pub fn search(state: &mut State, args: &[Value], at_start: bool) -> Result<Value> {
    let [text, pattern, ignorecase, multiline] =
        bind(args, ["txt", "rgx", "ignorecase", "multiline"])?;
    let found = compile(state, &pattern, &ignorecase, &multiline)?
        .captures(text.text()?)
        .map_err(failed)?;
    let found =
        found.filter(|groups| !at_start || groups.get(0).is_some_and(|all| all.start() == 0));
    Ok(found.map_or(().into(), |groups| {
        let wanted = groups.iter().skip(usize::from(groups.len() > 1));
        Tuple::from(
            wanted.map(|group| group.map(|group| group.as_str()).into()).collect::<Vec<Value>>(),
        )
        .into()
    }))
}

pub fn replace(state: &mut State, args: &[Value]) -> Result<Value> {
    let [text, pattern, with, ignorecase, multiline] =
        bind(args, ["txt", "rgx", "val", "ignorecase", "multiline"])?;
    let (regex, text) = (compile(state, &pattern, &ignorecase, &multiline)?, text.text()?);
    let (mut replaced, mut copied) = (String::new(), 0);
    for groups in regex.captures_iter(text) {
        let groups = groups.map_err(failed)?;
        let Some(all) = groups.get(0) else { continue };
        replaced += &text[copied..all.start()];
        expand(with.text()?, &groups, &mut replaced)?;
        copied = all.end();
    }
    Ok((replaced + &text[copied..]).into())
}

fn expand(mut template: &str, groups: &Captures, into: &mut String) -> Result<()> {
    while let Some((before, rest)) = template.split_once('\\') {
        *into += before;
        let digits = rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
        let named = rest.strip_prefix("g<").and_then(|rest| rest.split_once('>'));
        template = match named.or_else(|| (digits > 0).then(|| rest.split_at(digits))) {
            Some((name, rest)) => {
                let group = match name.parse::<usize>() {
                    Ok(index) if index >= groups.len() => {
                        return Err(fault(format!("the pattern has no group {index}")));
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
    if into.len() > MAX_OUTPUT { Err(fault("the replaced text is over 64 MiB")) } else { Ok(()) }
}

pub fn escape(text: &str) -> String {
    let is_special = |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r".contains(c);
    text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}
