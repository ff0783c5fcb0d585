//! The types of plain scalars: YAML 1.1, except that `0644` is 644 and dates stay text.

use serde_json::Value as Json;

pub fn resolve(text: &str) -> Json {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => integer(text)
            .map(Json::from)
            .or_else(|| real(text).map(Json::from))
            .unwrap_or_else(|| text.into()),
    }
}

fn digits(text: &str, radix: u32) -> Option<i64> {
    let valid = text.chars().all(|c| c.is_digit(radix) || c == '_');
    valid.then(|| i64::from_str_radix(&text.replace('_', ""), radix).ok())?
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let size = if let Some(hex) = unsigned.strip_prefix("0x") {
        digits(hex, 16)?
    } else if let Some(binary) = unsigned.strip_prefix("0b") {
        digits(binary, 2)?
    } else if unsigned.starts_with('0') {
        // Only what looks like octal is a number, and Salt then reads it as decimal.
        digits(unsigned, 8).and(digits(unsigned, 10))?
    } else {
        let mut parts = unsigned.split(':');
        let first = digits(parts.next()?, 10)?;
        parts.try_fold(first, |sum, part| {
            let part = digits(part, 10).filter(|value| *value < 60 && part.len() <= 2)?;
            sum.checked_mul(60)?.checked_add(part)
        })?
    };
    Some(if text.starts_with('-') { -size } else { size })
}

/// YAML 1.1 wants a point in a real number, and a sign on its exponent.
fn real(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "+"));
    let valid = mantissa.contains('.')
        && !mantissa.starts_with('_')
        && mantissa.chars().all(|c| c.is_ascii_digit() || "+-._".contains(c))
        && exponent.starts_with(['+', '-']);
    valid.then(|| text.replace('_', "").parse().ok().filter(|value: &f64| value.is_finite()))?
}
