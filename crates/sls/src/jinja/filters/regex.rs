//! Salt's `regex_*` filters.

use std::collections::HashMap;

use minijinja::value::Tuple;
use minijinja::{State, Value};

use crate::jinja::arguments::{Arg, bind};
use crate::jinja::python::needs;
use crate::jinja::{Result, fault};
use crate::regex::Regex;

const MAX_KEPT: usize = 100;

/// Those of one render, by pattern and flags.
#[derive(Default)]
struct Compiled(HashMap<(String, String), Regex>);

fn compile(state: &mut State, pattern: &Arg, ignorecase: &Arg, multiline: &Arg) -> Result<Regex> {
    let flag = |arg: &Arg, flag| if arg.flag(false) { flag } else { "" };
    let key = (pattern.text()?.to_owned(), [flag(ignorecase, "i"), flag(multiline, "m")].concat());
    let Compiled(kept) = state.get_or_insert_extension_with(Compiled::default);
    if let Some(regex) = kept.get(&key) {
        return Ok(regex.clone());
    }
    let regex = Regex::new(&key.0, &key.1).map_err(fault)?;
    if kept.len() < MAX_KEPT {
        kept.insert(key, regex.clone());
    }
    Ok(regex)
}

/// The groups of the first match, or else the match itself. `None` if there is none.
pub fn search(state: &mut State, args: &[Value], at_start: bool) -> Result<Value> {
    let [text, pattern, ignorecase, multiline] =
        bind(args, ["txt", "rgx", "ignorecase", "multiline"])?;
    let found =
        compile(state, &pattern, &ignorecase, &multiline)?.captures(text.text()?).map_err(fault)?;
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
    let regex = compile(state, &pattern, &ignorecase, &multiline)?;
    // Salt escapes such a replacement as HTML, depending on its version of Python.
    let signs =
        with.text()?.replace("\\g<", "").replacen('>', "", with.text()?.matches("\\g<").count());
    if text.required()?.is_safe()
        && with.text()?.contains('\\')
        && signs.contains(['&', '<', '>', '"', '\''])
    {
        return Err(needs("plain text for this replacement", text.required()?));
    }
    Ok(regex.replace(text.text()?, with.text()?, 0).map_err(fault)?.0.into())
}
