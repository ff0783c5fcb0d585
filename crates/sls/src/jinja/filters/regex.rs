//! Salt's `regex_*` filters.

use std::collections::HashMap;

use minijinja::value::Tuple;
use minijinja::{State, Value};

use crate::jinja::python::arguments::{Arg, bind};
use crate::jinja::python::needs;
use crate::jinja::{Result, invalid};
use crate::regex::Regex;

const MAX_CACHED: usize = 100;

/// The regular expressions that one render has compiled, by pattern and flags.
#[derive(Default)]
struct RegexCache(HashMap<(String, String), Regex>);

fn compile(state: &mut State, pattern: &Arg, ignorecase: &Arg, multiline: &Arg) -> Result<Regex> {
    let flag = |arg: &Arg, flag| if arg.flag(false) { flag } else { "" };
    let key = (pattern.text()?.to_owned(), [flag(ignorecase, "i"), flag(multiline, "m")].concat());
    let RegexCache(cache) = state.get_or_insert_extension_with(RegexCache::default);
    if let Some(regex) = cache.get(&key) {
        return Ok(regex.clone());
    }
    let regex = Regex::new(&key.0, &key.1).map_err(invalid)?;
    if cache.len() < MAX_CACHED {
        cache.insert(key, regex.clone());
    }
    Ok(regex)
}

/// `regex_search` and `regex_match`: the groups of the first match, or the whole match if the
/// pattern has no groups. `None` if nothing matches.
pub fn search(state: &mut State, args: &[Value], at_start: bool) -> Result<Value> {
    let [text, pattern, ignorecase, multiline] =
        bind(args, ["txt", "rgx", "ignorecase", "multiline"])?;
    let found = compile(state, &pattern, &ignorecase, &multiline)?
        .captures(text.text()?)
        .map_err(invalid)?;
    let found =
        found.filter(|groups| !at_start || groups.get(0).is_some_and(|all| all.start() == 0));
    let Some(groups) = found else { return Ok(().into()) };
    let wanted = groups.iter().skip(usize::from(groups.len() > 1));
    let texts: Vec<Value> = wanted.map(|group| group.map(|group| group.as_str()).into()).collect();
    Ok(Tuple::from(texts).into())
}

pub fn replace(state: &mut State, args: &[Value]) -> Result<Value> {
    let [text, pattern, with, ignorecase, multiline] =
        bind(args, ["txt", "rgx", "val", "ignorecase", "multiline"])?;
    let regex = compile(state, &pattern, &ignorecase, &multiline)?;
    // On `Markup`, Salt may escape a replacement with a backslash as HTML, depending on its version
    // of Python. Refuse the cases in which that changes the result.
    let signs =
        with.text()?.replace("\\g<", "").replacen('>', "", with.text()?.matches("\\g<").count());
    if text.required()?.is_safe()
        && with.text()?.contains('\\')
        && signs.contains(['&', '<', '>', '"', '\''])
    {
        return Err(needs("plain text for this replacement", text.required()?));
    }
    Ok(regex.replace(text.text()?, with.text()?, 0).map_err(invalid)?.0.into())
}
