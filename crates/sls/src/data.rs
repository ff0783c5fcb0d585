//! Nested data, such as grains and pillar.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};

/// Follows a path such as `ip4_interfaces:eth0:0`. In a list, a part is an index, or else a key of
/// the first map there that has it.
pub fn traverse<'a>(data: &'a Json, path: &str, delimiter: &str) -> Option<&'a Json> {
    path.split(delimiter).try_fold(data, |data, part| match data {
        Json::Array(items) => match part.parse::<isize>() {
            Ok(index @ 0..) => items.get(index.unsigned_abs()),
            Ok(index) => items.get(items.len().checked_add_signed(index)?),
            Err(_) => items.iter().find_map(|item| item.get(part)),
        },
        _ => data.get(part),
    })
}

/// JSON has no bytes. Those that are not UTF-8 are a map of this one key to their base64.
pub(crate) const BINARY: &str = "!!binary";

/// Text, if the bytes are UTF-8. Otherwise a value that [`binary`] reads.
pub fn of_bytes(bytes: Vec<u8>) -> Json {
    String::from_utf8(bytes)
        .map_or_else(|error| json!({BINARY: BASE64_STANDARD.encode(error.as_bytes())}), Json::from)
}

/// The bytes of a `!!binary` value that is not text.
pub fn binary(value: &Json) -> Option<Vec<u8>> {
    let entries = value.as_object().filter(|entries| entries.len() == 1)?;
    BASE64_STANDARD.decode(entries.get(BINARY)?.as_str()?).ok()
}

/// JSON has only text keys, and YAML has `80:` too. Between YAML and templates, such a key is its
/// JSON behind this mark.
const TYPED: char = '\0';

pub fn key_of(value: Json) -> String {
    match value {
        Json::String(text) if !text.starts_with(TYPED) => text,
        typed => format!("{TYPED}{typed}"),
    }
}

pub fn value_of_key(key: &str) -> Json {
    let typed = key.strip_prefix(TYPED).and_then(|json| serde_json::from_str(json).ok());
    typed.unwrap_or_else(|| key.into())
}

/// With every key as the text that JSON would have for it.
pub fn untyped(data: Json) -> Json {
    if has_typed_key(&data) { with_text_keys(data) } else { data }
}

fn has_typed_key(data: &Json) -> bool {
    match data {
        Json::Array(items) => items.iter().any(has_typed_key),
        Json::Object(entries) => {
            entries.iter().any(|(key, value)| key.starts_with(TYPED) || has_typed_key(value))
        }
        _ => false,
    }
}

fn with_text_keys(data: Json) -> Json {
    let text = |key: String| match key.starts_with(TYPED).then(|| value_of_key(&key)) {
        None => key,
        Some(Json::String(text)) => text,
        Some(typed) => typed.to_string(),
    };
    match data {
        Json::Array(items) => items.into_iter().map(with_text_keys).collect(),
        Json::Object(entries) => {
            entries.into_iter().map(|(key, value)| (text(key), with_text_keys(value))).collect()
        }
        scalar => scalar,
    }
}
