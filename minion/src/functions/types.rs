//! Types of argument that need more than serde's own checks.

use std::collections::BTreeMap;
use std::time::Duration;

use brine_proto::duration;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::binding::TEXT_INSIDE;

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Seconds(pub Duration);

impl TryFrom<String> for Seconds {
    type Error = duration::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        duration::parse_or_zero(&text).map(Self)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Umask(pub u32);

impl TryFrom<String> for Umask {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mask = u32::from_str_radix(text.trim_start_matches("0o"), 8)
            .ok()
            .filter(|mask| *mask <= 0o777);
        mask.map(Self).ok_or("write up to three octal digits, such as 027")
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct LogLevel(pub String);

impl TryFrom<String> for LogLevel {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        brine_config::log_level(&name).map(|_| Self(name))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
pub struct Retcodes(pub Vec<i32>);

impl TryFrom<Json> for Retcodes {
    type Error = &'static str;

    fn try_from(value: Json) -> Result<Self, Self::Error> {
        let codes: Option<Vec<u8>> = match value {
            Json::Null => Some(Vec::new()),
            Json::String(text) => text.split(',').map(|code| code.trim().parse().ok()).collect(),
            Json::Array(_) => serde_json::from_value(value).ok(),
            _ => serde_json::from_value(value).ok().map(|code| vec![code]),
        };
        let codes = codes.ok_or("write an exit code from 0 to 255, or a list such as [1, 2]")?;
        Ok(Self(codes.into_iter().map(i32::from).collect()))
    }
}

/// The errors never show a value, which may be a secret.
#[derive(Default, Deserialize)]
#[serde(try_from = "Json")]
pub struct Environment(pub BTreeMap<String, String>);

impl JsonSchema for Environment {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Environment".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["object", "array"], TEXT_INSIDE: true})
    }
}

impl TryFrom<Json> for Environment {
    type Error = &'static str;

    fn try_from(value: Json) -> Result<Self, Self::Error> {
        const FORM: &str =
            "write a map of text such as '{LC_ALL: C, DEBUG: 1}', or a list of such maps";
        let maps = match value {
            Json::Null => Vec::new(),
            Json::Array(maps) => maps,
            map => vec![map],
        };
        let mut variables = BTreeMap::new();
        for map in maps {
            variables
                .extend(serde_json::from_value::<BTreeMap<String, String>>(map).map_err(|_| FORM)?);
        }
        // `{A:1}`, without the space, is the name `A:1` with no value.
        let is_bad = |(name, value): (&String, &String)| {
            name.is_empty() || name.contains(['=', ':', '\0']) || value.contains('\0')
        };
        if variables.iter().any(is_bad) { Err(FORM) } else { Ok(Self(variables)) }
    }
}
