//! Prints values and parses numbers as Python does, since Salt's users see and match that text.

use std::num::ParseIntError;

use serde_json::Value as Json;

/// Python's `str`.
pub fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| repr(value), String::from)
}

/// Python's `repr`.
pub fn repr(value: &Json) -> String {
    match value {
        Json::Null => "None".into(),
        Json::Bool(true) => "True".into(),
        Json::Bool(false) => "False".into(),
        Json::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(real) => float(real),
            None => number.to_string(),
        },
        Json::String(text) => quote(text),
        Json::Array(items) => {
            format!("[{}]", items.iter().map(repr).collect::<Vec<_>>().join(", "))
        }
        Json::Object(entries) => {
            let pairs =
                entries.iter().map(|(key, value)| format!("{}: {}", quote(key), repr(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

/// Python's `repr` of a float: the shortest text that parses to the same number, with an exponent
/// below 1e-4 and from 1e16.
pub(crate) fn float(real: f64) -> String {
    let shortest = format!("{real:?}").to_lowercase();
    // If two shortest texts are equally near the number, Python takes the one with an even last
    // digit. Rounding to the same length does that too.
    let fraction = shortest.split('e').next().and_then(|digits| digits.split('.').nth(1));
    let decimals = fraction.map_or(0, str::len);
    let rounded = match shortest.contains('e') {
        true => format!("{real:.decimals$e}"),
        false => format!("{real:.decimals$}"),
    };
    let text = if rounded.parse() == Ok(real) { rounded } else { shortest };
    match text.split_once('e') {
        Some((mantissa, exponent)) => {
            format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
        }
        None => text,
    }
}

/// Python's `str.isprintable`, for one character.
pub(crate) fn is_printable(c: char) -> bool {
    // `escape_debug` escapes the same Unicode categories as Python. It would also escape a
    // combining mark at the start, so a space goes first.
    if c.is_ascii() { !c.is_control() } else { format!(" {c}").escape_debug().count() == 2 }
}

/// A character as Python escapes it: `\xe9`, `\u20ac` or `\U0001f600`.
pub(crate) fn escape(c: char) -> String {
    match u32::from(c) {
        code @ ..=0xff => format!("\\x{code:02x}"),
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    }
}

/// Python's `repr` of a string.
pub(crate) fn quote(text: &str) -> String {
    let mark = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut quoted = String::from(mark);
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' | '\\' => quoted.extend(c.escape_default()),
            _ if c == mark => quoted.extend(['\\', c]),
            _ if !is_printable(c) => quoted += &escape(c),
            _ => quoted.push(c),
        }
    }
    quoted.push(mark);
    quoted
}

/// Python's `str.isspace`, for one character.
pub(crate) fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

/// The base that a prefix such as `0x` stands for.
pub(crate) fn radix_of(text: &str) -> Option<u32> {
    match text.get(..2)? {
        "0b" | "0B" => Some(2),
        "0o" | "0O" => Some(8),
        "0x" | "0X" => Some(16),
        _ => None,
    }
}

/// Removes the underscores from a number. `None` unless each one is between two digits.
fn without_underscores(text: &str, radix: u32) -> Option<String> {
    let is_digit = |c: char| c.is_digit(radix);
    let is_between =
        |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    text.match_indices('_').all(is_between).then(|| text.replace('_', ""))
}

/// Python's `int(text, base)`. `None` if the text is no number, and an error if the number is too
/// large.
pub(crate) fn parse_integer(text: &str, base: u32) -> Option<Result<i128, ParseIntError>> {
    let text = text.trim_matches(is_space);
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (radix, digits) = match (radix_of(unsigned), base) {
        (Some(radix), _) if base == 0 || base == radix => {
            (radix, unsigned[2..].strip_prefix('_').unwrap_or(&unsigned[2..]))
        }
        (_, 0) if unsigned.starts_with('0') && unsigned.contains(|c| !"0_".contains(c)) => {
            return None;
        }
        (_, 0) => (10, unsigned),
        (_, 2..=36) => (base, unsigned),
        _ => return None,
    };
    let digits = without_underscores(digits, radix)?;
    let is_number = !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    let size = is_number.then(|| i128::from_str_radix(&digits, radix))?;
    Some(size.map(|size| if text.starts_with('-') { -size } else { size }))
}

/// Python's `float(text)`.
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    without_underscores(text.trim_matches(is_space), 10)?.parse().ok()
}
