//! Values as Python prints them, since Salt's users see and match them so.

use serde_json::Value as Json;

/// Python's `str`.
pub fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| repr(value), String::from)
}

pub fn repr(value: &Json) -> String {
    match value {
        Json::Null => "None".into(),
        Json::Bool(true) => "True".into(),
        Json::Bool(false) => "False".into(),
        Json::Number(number) => number.to_string(),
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

pub(crate) fn quote(text: &str) -> String {
    let mark = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut quoted = String::from(mark);
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' | '\\' => quoted.extend(c.escape_default()),
            _ if c == mark => quoted.extend(['\\', c]),
            _ if c.is_control() => quoted += &format!("\\x{:02x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted.push(mark);
    quoted
}
