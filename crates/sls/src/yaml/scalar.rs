//! The types of plain scalars: YAML 1.1, except that `0644` is 644 and dates stay text.

use serde_json::Value as Json;

/// The value of a scalar that has no quotes.
pub fn resolve(text: &str) -> Json {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => integer(text).or_else(|| real(text).map(Json::from)).unwrap_or_else(|| text.into()),
    }
}

fn digits(text: &str, radix: u32) -> Option<i128> {
    let valid = text.chars().all(|c| c.is_digit(radix) || c == '_');
    valid.then(|| i128::from_str_radix(&text.replace('_', ""), radix).ok())?
}

/// Parses a sexagesimal number such as `1:30`, which is 90.
fn base_60(text: &str) -> Option<i128> {
    let mut parts = text.split(':');
    let first = digits(parts.next()?, 10)?;
    parts.try_fold(first, |sum, part| {
        let part = part.parse::<u8>().ok().filter(|_| part.len() <= 2 && !part.contains('+'))?;
        sum.checked_mul(60)?.checked_add(i128::from(Some(part).filter(|part| *part < 60)?))
    })
}

fn integer(text: &str) -> Option<Json> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let size = if let Some(hex) = unsigned.strip_prefix("0x") {
        digits(hex, 16)?
    } else if let Some(binary) = unsigned.strip_prefix("0b") {
        digits(binary, 2)?
    } else if text.starts_with('0') {
        // With a leading zero, only octal digits make a number, and Salt then reads them as
        // decimal.
        digits(unsigned, 8).and(digits(unsigned, 10))?
    } else if unsigned.starts_with('0') {
        digits(unsigned, 8)?
    } else {
        base_60(unsigned)?
    };
    serde_json::Number::from_i128(if text.starts_with('-') { -size } else { size }).map(Json::from)
}

/// YAML 1.1 wants a point in a real number, and a sign on its exponent.
fn real(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "+"));
    let (whole, fraction) = mantissa.split_once('.')?;
    let unsigned = whole.strip_prefix(['-', '+']).unwrap_or(whole);
    let first = if whole.is_empty() { fraction } else { unsigned };
    let is_valid = first.starts_with(|c: char| c.is_ascii_digit())
        && fraction.chars().all(|c| c.is_ascii_digit() || c == '_')
        && exponent.starts_with(['+', '-'])
        && !exponent.contains('_');
    let decimal = match unsigned.contains(':') && mantissa == text {
        true => text.replacen(unsigned, &base_60(unsigned)?.to_string(), 1),
        false => text.into(),
    };
    decimal.replace('_', "").parse().ok().filter(|value: &f64| is_valid && value.is_finite())
}
