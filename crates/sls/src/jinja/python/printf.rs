//! Python's `%` operator on text.

use minijinja::Value;

use super::format::{Spec, bounded, character, take, take_number};
use super::values::{self, Dict};
use super::{Py, check_length, escape, needs, repr, text_like, truncate};
use crate::jinja::{Result, invalid};

/// `given` is a tuple of arguments, a map for `%(name)s`, or the one argument.
pub fn format(template: &Value, given: &Value) -> Result<Value> {
    let is_tuple = matches!(Py::of(given), Py::Tuple);
    let mut args = if is_tuple { values::items(given)? } else { vec![given.clone()] }.into_iter();
    let mut rest = template.as_str().unwrap_or_default();
    let mut out = String::new();
    while let Some((before, after)) = rest.split_once('%') {
        out += before;
        rest = after;
        if take(&mut rest, "%").is_some() {
            out.push('%');
            continue;
        }
        if let Some((key, after)) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            let value = Dict::of(given)?.get(&key.into());
            args = vec![value.ok_or_else(|| invalid(format!("the map has no key `{key:.80}`")))?]
                .into_iter();
            rest = after;
        }
        let mut next = || args.next().ok_or_else(|| invalid("the format needs more arguments"));
        let spec = read_spec(&mut rest, &mut next)?;
        out += &convert(spec, &next()?, template.is_safe())?;
        check_length(out.len())?;
    }
    // As in Python, an argument that can be indexed may be meant for `%(name)s`, so it may stay
    // unused.
    let may_be_unused = match Py::of(given) {
        Py::View(view) => view.is_indexed(),
        other => matches!(other, Py::Dict | Py::List | Py::Bytes(_) | Py::Blank | Py::Undefined),
    };
    if args.next().is_some() && !may_be_unused {
        return Err(invalid("the format has no place for an argument"));
    }
    Ok(text_like(template, out + rest))
}

/// Parses what follows a `%`. For a `*` it takes the `next` argument.
fn read_spec(rest: &mut &str, next: &mut dyn FnMut() -> Result<Value>) -> Result<Spec> {
    let mut flags: String = std::iter::from_fn(|| take(rest, "-+ #0")).collect();
    let mut number = |rest: &mut &str| match take(rest, "*").map(|_| next()).transpose()? {
        Some(value) => match Py::of(&value) {
            Py::Int(number) => Ok(number),
            _ => Err(needs("a whole number for `*`", &value)),
        },
        None => Ok(take_number(rest)?.unwrap_or(0) as i128),
    };
    let width = number(rest)?;
    flags.extend((width < 0).then_some('-'));
    let precision = take(rest, ".").map(|_| bounded(number(rest)?)).transpose()?;
    take(rest, "hlL");
    let kind = take(rest, "acdeEfFgGiorsuxX")
        .ok_or_else(|| invalid("a `%` begins no format: write `%%` for the sign itself"))?;
    let has_zeros = flags.contains('0') && !flags.contains('-') && !"acrs".contains(kind);
    let align = if flags.contains('-') { '<' } else { '>' };
    Ok(Spec {
        fill: has_zeros.then_some('0'),
        align: Some(if has_zeros { '=' } else { align }),
        sign: ['+', ' '].into_iter().find(|sign| flags.contains(*sign)),
        is_alternate: flags.contains('#'),
        width: bounded(width.saturating_abs())?,
        separator: None,
        precision,
        kind: Some(kind),
    })
}

/// Formats one argument. `escapes` says that the format is `Markup`, so text is escaped as HTML.
fn convert(spec: Spec, value: &Value, escapes: bool) -> Result<String> {
    let shown =
        |text: Value| Ok(spec.text(&repr::text(&if escapes { escape(&text)? } else { text })?));
    match (spec.kind.unwrap_or('s'), Py::of(value)) {
        ('s', _) => shown(value.clone()),
        ('r', _) => shown(repr::repr(value)?.into()),
        ('a', _) => shown(repr::ascii(&repr::repr(value)?).into()),
        ('c', Py::Int(code)) => Ok(spec.pad("", &character(code)?, '>')),
        ('c', Py::Text(text)) if text.chars().count() == 1 => Ok(spec.pad("", text, '>')),
        ('d' | 'i' | 'u' | 'o' | 'x' | 'X', Py::Int(number)) => Ok(spec.integer(number)),
        ('d' | 'i' | 'u', Py::Float(real)) => Ok(spec.integer(truncate(real)?)),
        ('e' | 'E' | 'f' | 'F' | 'g' | 'G', number @ (Py::Int(_) | Py::Float(_))) => {
            spec.real(number.real().unwrap_or_default())
        }
        (kind, _) => Err(needs(&format!("a value that fits `%{kind}`"), value)),
    }
}
