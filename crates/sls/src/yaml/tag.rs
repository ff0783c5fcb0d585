//! Explicit tags, such as `!!int '3'`, read as Salt's loader reads them.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use granit_parser::Tag;
use serde_json::Value as Json;

use super::{Kind, Node, scalar};
use crate::data;

/// What `!!` stands for.
const STANDARD: &str = "tag:yaml.org,2002:";

/// The value that `untagged` has under `tag`. The error is a message for the user.
pub fn apply(tag: &Tag, untagged: Kind) -> Result<Kind, String> {
    let name = tag.suffix_in_namespace(STANDARD).unwrap_or_default();
    let wrong = |what: &str| format!("the value after {} must be {what}", tag.original());
    let typed = |value: Json| Node::from_json(&value).kind;
    match (&*name, untagged) {
        ("map" | "omap", map @ Kind::Map(_)) => Ok(map),
        ("map" | "omap", _) => Err(wrong("a map")),
        ("seq", list @ Kind::List(_)) => Ok(list),
        ("seq", _) => Err(wrong("a list")),
        (name, Kind::Plain(text) | Kind::Quoted(text)) => match name {
            "str" | "python/unicode" | "timestamp" => Ok(Kind::Quoted(text)),
            "null" => Ok(typed(Json::Null)),
            "bool" => {
                let flag = Some(scalar::resolve(&text.to_lowercase())).filter(Json::is_boolean);
                flag.map(typed).ok_or_else(|| wrong("true or false"))
            }
            "int" => integer(text.trim()).map(typed).ok_or_else(|| wrong("a whole number")),
            "float" => real(text.trim()).map(typed).ok_or_else(|| wrong("a number")),
            "binary" => binary(&text).map(typed).ok_or_else(|| wrong("base64")),
            _ => Err(unsupported(tag)),
        },
        _ => Err(unsupported(tag)),
    }
}

fn unsupported(tag: &Tag) -> String {
    format!("the tag {} is not supported: put the value in quotes", tag.original())
}

fn integer(text: &str) -> Option<Json> {
    let resolved = Some(scalar::resolve(text)).filter(|value| value.is_i64() || value.is_u64());
    resolved.or_else(|| text.parse::<i64>().ok().map(Json::from))
}

fn real(text: &str) -> Option<Json> {
    let number = text.parse().ok().or_else(|| scalar::resolve(text).as_f64())?;
    number.is_finite().then(|| number.into())
}

fn binary(text: &str) -> Option<Json> {
    let digits: String = text.split_whitespace().collect();
    BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('=')).ok().map(data::of_bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{data, yaml};

    #[test]
    fn a_tag_decides_the_type() {
        let text = "[!!int '3', !!int 089, !!float 1, !!float '1e3', !!bool 'yEs', !!null x, !!str 1.10, !!timestamp 2020-01-02, !!binary aGk, !!seq [1]]";
        assert_eq!(
            yaml::parse(text).unwrap().to_json(),
            json!([3, 89, 1.0, 1000.0, true, null, "1.10", "2020-01-02", "hi", [1]])
        );
    }

    #[test]
    fn binary_data_keeps_its_bytes() {
        let value = yaml::parse("!!binary |\n  /w\n  A=\n").unwrap().to_data();
        assert_eq!(data::binary(&value), Some(vec![0xff, 0]));
        assert_eq!(yaml::emit(&json!({"key": value})), "key: !!binary \"/wA=\"\n");
    }

    #[test]
    fn a_value_that_does_not_fit_its_tag_is_an_error() {
        for text in ["!!int x", "!!float x", "!!bool 2", "!!binary '*'", "!!map x", "!!set {a}"] {
            let error = yaml::parse(text).unwrap_err().message;
            assert!(error.contains(text.split(' ').next().unwrap()), "{error}");
        }
    }
}
