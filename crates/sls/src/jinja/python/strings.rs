//! The methods of Python's `str`.

use minijinja::Value;

use super::arguments::{Arg, bind, positional, split};
use super::{Py, check_length, escape, format, needs, repr, text_like, values};
use crate::jinja::{Result, invalid};
use crate::python::{is_printable, is_space};

pub const METHODS: &str = "capitalize casefold center count encode endswith expandtabs find format \
    format_map index isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric \
    isprintable isspace istitle isupper join ljust lower lstrip partition removeprefix removesuffix \
    replace rfind rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase \
    title upper zfill";

/// Calls `method`, which is one of [`METHODS`], on a text.
pub fn call(value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    let text = value.as_str().unwrap_or_default();
    let like = |part: &str| text_like(value, part);
    // `Markup` escapes the text that is put into it.
    let inserted = |part: &Value| match Py::of(part) {
        _ if value.is_safe() => escape(part).map(|part| part.to_string()),
        Py::Text(part) => Ok(part.to_owned()),
        _ => Err(needs("text", part)),
    };
    Ok(match method {
        "format" => {
            let (positional, named) = split(args)?;
            format::format(value, positional, &values::keywords(named))?
        }
        "format_map" => format::format(value, &[], positional(args, ["mapping"])?[0].required()?)?,
        "join" => {
            let parts = positional(args, ["iterable"])?[0].items()?;
            like(&join(parts.iter().map(inserted), text)?)
        }
        "replace" => {
            let [old, new, count] = positional(args, ["old", "new", "count"])?;
            like(&replace(text, old.text()?, &inserted(new.required()?)?, count.integer_or(-1)?)?)
        }
        "split" | "rsplit" => {
            values::list(split_text(text, method == "rsplit", args)?.into_iter().map(like))
        }
        "splitlines" => {
            let keeps_ends = bind(args, ["keepends"])?[0].integer_or(0)? != 0;
            values::list(lines(text, keeps_ends).map(like))
        }
        "partition" | "rpartition" => {
            let [separator] = positional(args, ["sep"])?;
            let separator = not_empty(separator.text()?)?;
            let around = |(before, after)| [before, separator, after];
            let parts = match method {
                "partition" => text.split_once(separator).map_or([text, "", ""], around),
                _ => text.rsplit_once(separator).map_or(["", "", text], around),
            };
            values::tuple(parts.map(like).into())
        }
        "strip" | "lstrip" | "rstrip" => {
            like(strip(text, method, &positional(args, ["chars"])?[0])?)
        }
        "removeprefix" => {
            like(text.strip_prefix(positional(args, ["prefix"])?[0].text()?).unwrap_or(text))
        }
        "removesuffix" => {
            like(text.strip_suffix(positional(args, ["suffix"])?[0].text()?).unwrap_or(text))
        }
        "ljust" | "rjust" | "center" => {
            let [width, fill] = positional(args, ["width", "fillchar"])?;
            like(&pad(text, method, width.integer()?, &inserted(&fill.or(" "))?)?)
        }
        "zfill" => like(&pad(text, method, positional(args, ["width"])?[0].integer()?, "0")?),
        "expandtabs" => like(&expand_tabs(text, bind(args, ["tabsize"])?[0].width_or(8)?)?),
        "count" | "find" | "rfind" | "index" | "rindex" | "startswith" | "endswith" => {
            search(text, method, args)?
        }
        "encode" => Value::from_bytes(check_encoding(text.as_bytes(), args)?.into()),
        _ if method.starts_with("is") => positional(args, []).and(has_form(text, method))?.into(),
        _ => positional(args, []).map(|[]| like(&change_case(text, method)))?,
    })
}

/// For `encode` and `decode`: returns the bytes, if the encoding that `args` name agrees with UTF-8
/// on them.
pub fn check_encoding<'a>(bytes: &'a [u8], args: &[Value]) -> Result<&'a [u8]> {
    let [encoding, _] = bind(args, ["encoding", "errors"])?;
    match encoding.text_or("utf8")?.to_lowercase().replace(['-', '_'], "").as_str() {
        "utf8" => Ok(bytes),
        "ascii" | "latin1" if bytes.is_ascii() => Ok(bytes),
        _ => Err(invalid("Brine's only encoding is UTF-8")),
    }
}

fn not_empty(separator: &str) -> Result<&str> {
    if separator.is_empty() { Err(invalid("the separator is empty")) } else { Ok(separator) }
}

pub fn join(parts: impl IntoIterator<Item = Result<String>>, separator: &str) -> Result<String> {
    let mut joined = String::new();
    for (index, part) in parts.into_iter().enumerate() {
        joined.extend([if index > 0 { separator } else { "" }, &part?]);
        check_length(joined.len())?;
    }
    Ok(joined)
}

/// Python's `str.replace`. A negative `count` means all.
pub fn replace(text: &str, old: &str, new: &str, count: i64) -> Result<String> {
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    check_length(text.matches(old).take(count).count().saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, count))
}

/// `strip`, `lstrip` or `rstrip`.
pub fn strip<'a>(text: &'a str, method: &str, chars: &Arg) -> Result<&'a str> {
    let chars = chars.some().map(|_| chars.text()).transpose()?;
    let is_unwanted = |c: char| chars.map_or(is_space(c), |chars| chars.contains(c));
    Ok(match method {
        "lstrip" => text.trim_start_matches(is_unwanted),
        "rstrip" => text.trim_end_matches(is_unwanted),
        _ => text.trim_matches(is_unwanted),
    })
}

/// Python's `splitlines`.
pub fn lines(mut text: &str, keeps_ends: bool) -> impl Iterator<Item = &str> {
    let is_break =
        |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(move || {
        let (end, ending) = text.match_indices(is_break).next().unwrap_or((text.len(), ""));
        let next = end + if text[end..].starts_with("\r\n") { 2 } else { ending.len() };
        let line = &text[..if keeps_ends { next } else { end }];
        text = &text[next..];
        (next > 0).then_some(line)
    })
}

fn split_text<'a>(text: &'a str, from_end: bool, args: &[Value]) -> Result<Vec<&'a str>> {
    let [separator, most] = bind(args, ["sep", "maxsplit"])?;
    let most = usize::try_from(most.integer_or(-1)?).map_or(usize::MAX, |most| most + 1);
    let most = most.min(values::MAX_ITEMS + 1);
    let mut parts: Vec<&str> = match separator.some().map(|_| separator.text()).transpose()? {
        Some(separator) if from_end => text.rsplitn(most, not_empty(separator)?).collect(),
        Some(separator) => text.splitn(most, not_empty(separator)?).collect(),
        None => words(text, most, from_end),
    };
    if from_end {
        parts.reverse();
    }
    if parts.len() > values::MAX_ITEMS { Err(values::too_large()) } else { Ok(parts) }
}

/// Splits at white space into `most` parts at most. The last part keeps the white space inside it.
fn words(mut text: &str, most: usize, from_end: bool) -> Vec<&str> {
    let mut parts = Vec::new();
    loop {
        text = if from_end {
            text.trim_end_matches(is_space)
        } else {
            text.trim_start_matches(is_space)
        };
        let cut = match from_end {
            true => text.rsplit_once(is_space).map(|(rest, word)| (word, rest)),
            false => text.split_once(is_space),
        };
        let Some((word, rest)) = cut.filter(|_| parts.len() + 1 < most) else {
            parts.extend((!text.is_empty()).then_some(text));
            return parts;
        };
        parts.push(word);
        text = rest;
    }
}

/// `ljust`, `rjust`, `center` or `zfill`.
pub fn pad(text: &str, method: &str, width: i64, fill: &str) -> Result<String> {
    if fill.chars().count() != 1 {
        return Err(invalid("the fill must be one character"));
    }
    let width = format::bounded(width.into())?;
    let missing = width.saturating_sub(text.chars().count());
    let before = match method {
        "ljust" => 0,
        "center" => missing / 2 + (missing & width & 1),
        _ => missing,
    };
    let (sign, body) =
        text.split_at(usize::from(method == "zfill" && text.starts_with(['-', '+'])));
    Ok(format!("{sign}{}{body}{}", fill.repeat(before), fill.repeat(missing - before)))
}

fn expand_tabs(text: &str, size: usize) -> Result<String> {
    check_length(text.matches('\t').count() * size)?;
    let mut expanded = String::new();
    let mut column = 0_usize;
    for c in text.chars() {
        let width =
            if c == '\t' { column.checked_rem(size).map_or(0, |used| size - used) } else { 1 };
        expanded.extend(std::iter::repeat_n(if c == '\t' { ' ' } else { c }, width));
        column = if matches!(c, '\n' | '\r') { 0 } else { column + width };
    }
    Ok(expanded)
}

/// The methods that look for a substring, such as `find` and `startswith`, between two positions if
/// those are given.
fn search(text: &str, method: &str, args: &[Value]) -> Result<Value> {
    let [part, start, end] = positional(args, ["sub", "start", "end"])?;
    let length = text.chars().count() as i64;
    let from_start = |at: i64| if at < 0 { (at + length).max(0) } else { at };
    let start = from_start(start.number_or(0)?) as usize;
    let end = from_start(end.number_or(length)?).min(length) as usize;
    let window = (start <= end).then(|| String::from_iter(text.chars().take(end).skip(start)));
    if method.ends_with("with") {
        let parts = if part.required()?.is_tuple() { part.items()? } else { vec![part.or(())] };
        for part in parts {
            let Py::Text(part) = Py::of(&part) else { return Err(needs("text", &part)) };
            let fits = |text: &String| {
                if method == "startswith" { text.starts_with(part) } else { text.ends_with(part) }
            };
            if window.as_ref().is_some_and(fits) {
                return Ok(true.into());
            }
        }
        return Ok(false.into());
    }
    let part = part.text()?;
    if method == "count" {
        return Ok(window.map_or(0, |text| text.matches(part).count()).into());
    }
    let found = window.and_then(|text| {
        let at = if method.starts_with('r') { text.rfind(part) } else { text.find(part) }?;
        Some(start + text[..at].chars().count())
    });
    match found {
        None if method.ends_with("index") => Err(invalid("the text does not hold this part")),
        found => Ok(found.map_or(-1, |at| at as i64).into()),
    }
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

/// The methods whose names begin with `is`, such as `isdigit`.
pub fn has_form(text: &str, method: &str) -> Result<bool> {
    let all = |fits: fn(char) -> bool| !text.is_empty() && text.chars().all(fits);
    Ok(match method {
        "isalnum" => all(char::is_alphanumeric),
        "isalpha" => all(char::is_alphabetic),
        "isascii" => text.is_ascii(),
        "isdecimal" | "isdigit" if all(char::is_numeric) && !text.is_ascii() => {
            return Err(invalid("Brine cannot tell which numerals beyond ASCII are digits"));
        }
        "isdecimal" | "isdigit" | "isnumeric" => all(char::is_numeric),
        "isidentifier" => {
            all(|c| c.is_alphanumeric() || c == '_') && !text.starts_with(char::is_numeric)
        }
        "islower" => text.contains(char::is_lowercase) && !text.contains(char::is_uppercase),
        "isupper" => text.contains(char::is_uppercase) && !text.contains(char::is_lowercase),
        "isprintable" => text.chars().all(is_printable),
        "isspace" => all(is_space),
        _ => text.contains(is_cased) && change_case(text, "title") == text,
    })
}

/// `upper`, `lower`, `casefold`, `capitalize`, `title` or `swapcase`.
pub fn change_case(text: &str, method: &str) -> String {
    // In title case `ß` is `Ss`, not `SS`.
    let capitalized = |word: &str| {
        let mut rest = word.chars();
        let mut first = rest.next().into_iter().flat_map(char::to_uppercase);
        String::from_iter(first.next()) + &(String::from_iter(first) + rest.as_str()).to_lowercase()
    };
    match method {
        "lower" => text.to_lowercase(),
        "upper" => text.to_uppercase(),
        "casefold" => text.to_lowercase().replace('ß', "ss").replace('ς', "σ"),
        "capitalize" => capitalized(text),
        "title" => text.split_inclusive(|c| !is_cased(c)).map(capitalized).collect(),
        _ => text
            .chars()
            .map(|c| {
                if c.is_uppercase() {
                    c.to_lowercase().to_string()
                } else {
                    c.to_uppercase().to_string()
                }
            })
            .collect(),
    }
}

/// Calls a method on `str(value)`, for filters that take any value as text.
pub fn call_on_text_of(value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    call(&text_like(value, repr::text(value)?), method, args)
}
