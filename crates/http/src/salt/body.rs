//! Reads a body as salt-api does: a form, a JSON object, or a list of JSON objects.

use axum::extract::Request;
use serde_json::{Map, Value as Json};

use crate::error::{Code, Error, Result};
use crate::input;

const MAX_COMMANDS: usize = 64;

pub type Fields = Map<String, Json>;

/// Returns the fields of each command in the body. There is always at least one command.
pub async fn read(request: Request, max_bytes: usize) -> Result<Vec<Fields>> {
    let media_type = input::media_type(request.headers());
    let bytes = input::bytes(request.into_body(), max_bytes).await?;
    let items = match media_type.as_str() {
        "application/x-www-form-urlencoded" => return Ok(vec![form(&bytes)]),
        "application/json" | "text/plain" => match input::json(&quote_jids(&bytes))? {
            Json::Array(items) => items,
            one => vec![one],
        },
        _ => {
            return Err(Error::new(
                Code::WrongMediaType,
                "send a form, or JSON with `Content-Type: application/json`",
            ));
        }
    };
    let fits = (1..=MAX_COMMANDS).contains(&items.len());
    let objects = items
        .into_iter()
        .map(|item| if let Json::Object(fields) = item { Some(fields) } else { None });
    (objects.collect::<Option<_>>().filter(|_| fits)).ok_or_else(|| {
        Error::malformed(format!("send an object, or a list of 1 to {MAX_COMMANDS} objects"))
    })
}

/// Parses a form. A name that is repeated gets a list of its values.
fn form(bytes: &[u8]) -> Fields {
    let mut fields = Fields::new();
    for (name, value) in form_urlencoded::parse(bytes) {
        match fields.entry(name).or_insert(Json::Null) {
            slot @ Json::Null => *slot = value.into(),
            Json::Array(list) => list.push(value.into()),
            first => *first = vec![first.take(), value.into()].into(),
        }
    }
    fields
}

/// Puts quotes around each 20-digit number in JSON text. Python clients send a jid as a number,
/// which does not fit in 64 bits and would lose its last digits.
fn quote_jids(json: &[u8]) -> Vec<u8> {
    let mut quoted = Vec::new();
    let mut in_text = false;
    let mut is_escaped = false;
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
    for word in json.chunk_by(|one, next| is_numeric(one) && is_numeric(next)) {
        match !in_text && word.len() == 20 && word.iter().all(u8::is_ascii_digit) {
            true => quoted.extend([b"\"", word, b"\""].concat()),
            false => quoted.extend(word),
        }
        in_text ^= word == b"\"" && !is_escaped;
        is_escaped = word == b"\\" && !is_escaped;
    }
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_that_is_a_jid_is_quoted() {
        let with_jid = |text: &str| text.replace('J', "20260131120000123456");
        let sent = with_jid(r#"[J, "J", "\" J", "\\", {"a":J}, -J, J.5, 1J, 7]"#);
        let expected = with_jid(r#"["J", "J", "\" J", "\\", {"a":"J"}, -J, J.5, 1J, 7]"#);
        assert_eq!(quote_jids(sent.as_bytes()), expected.as_bytes());
    }
}
