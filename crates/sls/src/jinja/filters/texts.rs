//! Jinja's filters for text.

use minijinja::{AutoEscape, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::{Filter, only, wrapping};
use crate::jinja::python::arguments::{bind, split};
use crate::jinja::python::strings::{self, call_on_text_of};
use crate::jinja::python::{
    self, Py, check_length, escape, operators, pretty, printf, repr, text_like, values,
};
use crate::jinja::{Result, invalid};
use crate::python::is_space;

pub const FILTERS: &[(&str, Filter)] = &[
    ("capitalize", |_, args| call_on_text_of(only(args)?, "capitalize", &[])),
    ("center", |_, args| {
        let [value, width] = bind(args, ["value", "width"])?;
        call_on_text_of(value.required()?, "center", &[width.or(80)])
    }),
    ("e escape", |_, args| escape(only(args)?)),
    ("forceescape", |_, args| escape(&repr::text(only(args)?)?.into())),
    ("format", |_, args| {
        let (positional, named) = split(args)?;
        let (template, positional) = positional.split_first().unwrap_or((&Value::UNDEFINED, &[]));
        let given = match (positional, named.is_empty()) {
            (_, true) => values::tuple(positional.into()),
            ([], false) => values::keywords(named),
            _ => return Err(invalid("give the arguments by position or by name, not both")),
        };
        printf::format(&string(template)?, &given)
    }),
    ("indent", |_, args| indent(args)),
    ("lower", |_, args| call_on_text_of(only(args)?, "lower", &[])),
    ("pprint", |_, args| pretty::pformat(only(args)?).map(Value::from)),
    ("replace", |state, args| {
        let [text, old, new, count] = bind(args, ["s", "old", "new", "count"])?;
        if python::joins_markup(state, args) {
            let args =
                [string(old.required()?)?, new.required()?.clone(), count.number_or(-1)?.into()];
            return strings::call(&escape(text.required()?)?, "replace", &args);
        }
        let [text, old, new] = [text, old, new].map(|arg| repr::text(arg.required()?));
        strings::replace(&text?, &old?, &new?, count.number_or(-1)?).map(Value::from)
    }),
    ("safe", |_, args| repr::text(only(args)?).map(Value::from_safe_string)),
    ("string", |_, args| string(only(args)?)),
    ("striptags", |_, args| strip_tags(&repr::text(only(args)?)?).map(Value::from)),
    ("title", |_, args| {
        let word = |word: &str| {
            let mut rest = word.chars();
            String::from_iter(rest.next()).to_uppercase() + &rest.as_str().to_lowercase()
        };
        let text = repr::text(only(args)?)?;
        let words = text.split_inclusive(|c| is_space(c) || "-({[<".contains(c));
        Ok(words.map(word).collect::<String>().into())
    }),
    ("trim", |_, args| {
        let [value, chars] = bind(args, ["value", "chars"])?;
        call_on_text_of(value.required()?, "strip", &[chars.or(())])
    }),
    ("truncate", |_, args| truncate(args)),
    ("upper", |_, args| call_on_text_of(only(args)?, "upper", &[])),
    ("urlencode", |_, args| url_encode(only(args)?).map(Value::from)),
    ("wordcount", |_, args| {
        let text = repr::text(only(args)?)?;
        Ok(text.split(|c| !wrapping::is_in_word(c)).filter(|word| !word.is_empty()).count().into())
    }),
    ("wordwrap", |_, args| wrapping::wordwrap(args)),
    ("xmlattr", |state, args| match state.auto_escape() {
        AutoEscape::None => xml_attributes(args).map(Value::from),
        _ => xml_attributes(args).map(Value::from_safe_string),
    }),
];

fn string(value: &Value) -> Result<Value> {
    Ok(text_like(value, repr::text(value)?))
}

fn indent(args: &[Value]) -> Result<Value> {
    let [value, width, first, blank] = bind(args, ["s", "width", "first", "blank"])?;
    let margin = match width.text() {
        Ok(margin) => margin.to_owned(),
        Err(_) => width.integer_or(4).and(width.width_or(4)).map(|width| " ".repeat(width))?,
    };
    let text = format!("{}\n", value.text()?);
    check_length(strings::lines(&text, false).count().saturating_mul(margin.len()))?;
    let lines = strings::lines(&text, false).enumerate().map(|(index, line)| {
        let is_indented =
            if index == 0 { first.flag(false) } else { blank.flag(false) || !line.is_empty() };
        Ok([if is_indented { &margin } else { "" }, line].concat())
    });
    Ok(text_like(value.required()?, strings::join(lines, "\n")?))
}

fn truncate(args: &[Value]) -> Result<Value> {
    let [value, length, kills, end, leeway] =
        bind(args, ["s", "length", "killwords", "end", "leeway"])?;
    let length = length.integer_or(255)?;
    let leeway = leeway.number_or(5)?;
    let end = end.or("...");
    let room = length.saturating_sub(python::length(&end)? as i64);
    if room < 0 || leeway < 0 {
        return Err(invalid("`length` must have room for `end`, and `leeway` cannot be negative"));
    }
    if python::length(value.required()?)? as i64 <= length.saturating_add(leeway) {
        return Ok(value.or(()));
    }
    let kept = String::from_iter(value.text()?.chars().take(room as usize));
    let whole_words = kept.rsplit_once(' ').filter(|_| !kills.flag(false));
    let kept = whole_words.map_or(kept.as_str(), |(words, _)| words);
    operators::binary(&text_like(value.required()?, kept), "+", &end)
}

fn url_encode(value: &Value) -> Result<String> {
    const IN_QUERY: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
    const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
    let encode = |part: &Value, escaped: &'static AsciiSet| match part.as_bytes() {
        Some(bytes) => Ok(percent_encode(bytes, escaped).to_string()),
        None => repr::text(part).map(|text| percent_encode(text.as_bytes(), escaped).to_string()),
    };
    let pairs = match Py::of(value) {
        Py::Dict => values::entries(value)?,
        other if other.is_iterable() && !matches!(other, Py::Text(_)) => {
            values::items(value)?.iter().map(values::as_pair).collect::<Result<_>>()?
        }
        _ => return encode(value, IN_PATH),
    };
    let field = |(key, value): &(Value, Value)| {
        Ok(format!("{}={}", encode(key, IN_QUERY)?, encode(value, IN_QUERY)?).replace("%20", "+"))
    };
    strings::join(pairs.iter().map(field), "&")
}

fn xml_attributes(args: &[Value]) -> Result<String> {
    let [map, autospace] = bind(args, ["d", "autospace"])?;
    let mut entries = values::entries(map.required()?)?;
    entries.retain(|(_, value)| !value.is_none() && !Py::of(value).is_undefined());
    let attribute = |(name, value): &(Value, Value)| match Py::of(name) {
        Py::Text(text) if !text.contains(|c| " \t\n\r\x0b\x0c/>=".contains(c)) => {
            Ok(format!("{}=\"{}\"", escape(name)?, escape(value)?))
        }
        _ => Err(invalid("an attribute's name must be text with no space, `/`, `>` or `=`")),
    };
    let space = if autospace.flag(true) && !entries.is_empty() { " " } else { "" };
    Ok(format!("{space}{}", strings::join(entries.iter().map(attribute), " ")?))
}

fn strip_tags(html: &str) -> Result<String> {
    let without = |mut rest: &str, opening: &str, closing: &str| {
        let mut kept = String::new();
        while let Some((before, (_, after))) = rest
            .split_once(opening)
            .and_then(|(before, tag)| Some((before, tag.split_once(closing)?)))
        {
            kept += before;
            rest = after;
        }
        kept + rest
    };
    let text = without(&without(html, "<!--", "-->"), "<", ">");
    let text = Vec::from_iter(text.split(is_space).filter(|word| !word.is_empty())).join(" ");
    let mut parts = text.split('&');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.try_fold(start, |text, part| Ok(text + &unescaped(part)?))
}

/// Decodes the HTML entity at the start of `part`, which is the text after an `&`.
fn unescaped(part: &str) -> Result<String> {
    let named =
        [("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\''), ("nbsp", '\u{a0}')];
    let character = |name: &str| {
        let code = name.strip_prefix("#x").map(|hex| u32::from_str_radix(hex, 16).ok());
        let code = code.unwrap_or_else(|| name.strip_prefix('#')?.parse().ok());
        let numbered = code.and_then(char::from_u32).filter(|c| !c.is_control());
        numbered.or_else(|| named.iter().find(|(own, _)| *own == name).map(|(_, c)| *c))
    };
    let name_length =
        part.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'#').count();
    match part.split_once(';').and_then(|(name, rest)| Some((character(name)?, rest))) {
        Some((c, rest)) => Ok(format!("{c}{rest}")),
        None if name_length < 2 => Ok(format!("&{part}")),
        None => Err(invalid(
            "`striptags` knows only numbered entities, amp, lt, gt, quot, apos and nbsp",
        )),
    }
}
