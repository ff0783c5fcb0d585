//! Nested data, such as grains and pillar, held as JSON. This also encodes the two things that YAML
//! has and JSON lacks: bytes, and keys that are not text.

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

/// Bytes that are not UTF-8 are held as a map with this one key, whose value is their base64.
pub(crate) const BINARY: &str = "!!binary";

/// The bytes as text if they are UTF-8, and otherwise as a value that [`binary`] decodes.
pub fn of_bytes(bytes: Vec<u8>) -> Json {
    String::from_utf8(bytes)
        .map_or_else(|error| json!({BINARY: BASE64_STANDARD.encode(error.as_bytes())}), Json::from)
}

/// The bytes of a `!!binary` value that is not text.
pub fn binary(value: &Json) -> Option<Vec<u8>> {
    let entries = value.as_object().filter(|entries| entries.len() == 1)?;
    BASE64_STANDARD.decode(entries.get(BINARY)?.as_str()?).ok()
}

/// The first character of a typed key. See [`key_of`].
const TYPED: char = '\0';

/// Encodes a map's key. YAML and Jinja have keys such as `80` and `true`, and JSON has only text.
/// Such a *typed key* is held as a NUL followed by its JSON. Data must pass through [`untyped`]
/// before it is shown or sent on.
pub fn key_of(value: Json) -> String {
    match value {
        Json::String(text) if !text.starts_with(TYPED) => text,
        typed => format!("{TYPED}{typed}"),
    }
}

/// Decodes what [`key_of`] has encoded.
pub fn value_of_key(key: &str) -> Json {
    let typed = key.strip_prefix(TYPED).and_then(|json| serde_json::from_str(json).ok());
    typed.unwrap_or_else(|| key.into())
}

/// Replaces each [typed key](key_of) with plain text, such as `"80"`.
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
