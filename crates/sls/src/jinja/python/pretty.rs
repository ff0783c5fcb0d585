//! Python's `pprint.pformat`: maps are sorted, and a collection that does not fit on a line gets a
//! line for each item.

use minijinja::Value;

use super::{Py, check_length, operators, repr, strings, values};
use crate::jinja::Result;
use crate::python;

const WIDTH: usize = 80;

pub fn pformat(value: &Value) -> Result<String> {
    let mut out = String::new();
    write(&with_sorted_maps(&values::copy(value)?)?, 0, 0, &mut out).map(|()| out)
}

fn with_sorted_maps(value: &Value) -> Result<Value> {
    let items = || values::items(value)?.iter().map(with_sorted_maps).collect::<Result<Vec<_>>>();
    match Py::of(value) {
        Py::List => items().map(values::list),
        Py::Tuple => items().map(values::tuple),
        Py::Dict if !values::is_ordered(value) => {
            // Keys of different types are ordered by the names of their types: NoneType, int, str,
            // tuple.
            let keys = operators::sorted(values::items(value)?, false, |key| {
                let rank = match Py::of(key) {
                    Py::None => 0,
                    Py::Int(_) | Py::Float(_) => 1,
                    Py::Text(_) => 2,
                    _ => 3,
                };
                Ok(values::tuple(vec![rank.into(), key.clone()]))
            })?;
            let entry = |key: Value| Ok((key.clone(), with_sorted_maps(&value.get_item(&key)?)?));
            keys.into_iter().map(entry).collect::<Result<Vec<_>>>().map(values::dict)
        }
        _ => Ok(value.clone()),
    }
}

/// The value starts at the column `indent`, and `reserved` columns must stay free after it.
fn write(value: &Value, indent: usize, reserved: usize, out: &mut String) -> Result<()> {
    check_length(out.len())?;
    let line = repr::repr(value)?;
    let fits = line.chars().count() + indent + reserved <= WIDTH || value.len() == Some(0);
    let (opening, items, closing) = match Py::of(value) {
        Py::Text(text) if !fits && !value.is_safe() => {
            *out += &folded(text, indent, reserved);
            return Ok(());
        }
        Py::List if !fits => ("[", values::items(value)?, "]"),
        Py::Tuple if !fits && value.len() == Some(1) => ("(", values::items(value)?, ",)"),
        Py::Tuple if !fits => ("(", values::items(value)?, ")"),
        Py::Dict if !fits && values::is_ordered(value) => {
            ("OrderedDict(", vec![values::list(values::pairs(value)?)], ")")
        }
        Py::Dict if !fits => ("{", values::items(value)?, "}"),
        _ => {
            *out += &line;
            return Ok(());
        }
    };
    let indent = indent + opening.len();
    *out += opening;
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            *out += &format!(",\n{:indent$}", "");
        }
        let reserved = if index + 1 == items.len() { reserved + closing.len() } else { 1 };
        if opening == "{" {
            let key = repr::repr(item)? + ": ";
            *out += &key;
            write(&value.get_item(item)?, indent + key.chars().count(), reserved, out)?;
        } else {
            write(item, indent, reserved, out)?;
        }
    }
    *out += closing;
    Ok(())
}

/// Writes long text as several literals, each of which ends at a line break or after a word.
fn folded(text: &str, indent: usize, reserved: usize) -> String {
    let is_outermost = indent == 0;
    let (indent, reserved) = if is_outermost { (1, 1) } else { (indent, reserved) };
    let mut parts = Vec::new();
    let mut passed = 0;
    for line in strings::lines(text, true) {
        let mut start = 0;
        let mut end = 0;
        while end < line.len() {
            let word = line[end..].trim_start_matches(|c| !python::is_space(c));
            let next = line.len() - word.trim_start_matches(python::is_space).len();
            let needed = indent + if passed + next == text.len() { reserved } else { 0 };
            if start < end && python::quote(&line[start..next]).chars().count() + needed > WIDTH {
                parts.push(python::quote(&line[start..end]));
                start = end;
            }
            end = next;
        }
        parts.push(python::quote(&line[start..]));
        passed += line.len();
    }
    let joined = parts.join(&format!("\n{}", " ".repeat(indent.min(WIDTH))));
    if is_outermost && parts.len() > 1 { format!("({joined})") } else { joined }
}
