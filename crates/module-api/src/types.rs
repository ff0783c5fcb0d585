//! Validated types for the arguments of functions, and types that tell the binder how to read an
//! argument.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use brine_messages::duration;
use brine_sls::yaml;
use brine_sys::user::Account;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::binder::{OTHER_KEYWORDS, TEXT_INSIDE, VARIADIC};
use crate::marked_schema;

/// A duration: a number of seconds, or text with units such as `500ms` or `1h30m`. It may be zero.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Seconds(pub Duration);

impl TryFrom<String> for Seconds {
    type Error = duration::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        duration::parse_or_zero(&text).map(Self)
    }
}

/// A umask, in octal.
#[derive(Clone, Deserialize, JsonSchema)]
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

/// The name of a log level, or `quiet`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct LogLevel(pub String);

impl TryFrom<String> for LogLevel {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        brine_config::log_level(&name).map(|_| Self(name))
    }
}

/// Exit codes: one, a list, or text with commas between them.
#[derive(Clone, Default, Deserialize, JsonSchema)]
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

/// Environment variables, from a map or a list of maps. The errors never show a value, which may be
/// a secret.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Json")]
pub struct Environment(pub BTreeMap<String, String>);

marked_schema!(Environment, TEXT_INSIDE);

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

/// The arguments of a function that takes none.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

/// All further positional arguments, like Python's `*args`.
#[derive(Default, Deserialize)]
#[serde(try_from = "Json")]
pub struct VarArgs(pub Vec<String>);

impl TryFrom<Json> for VarArgs {
    type Error = &'static str;

    /// A caller may also give the argument by keyword, as a list in YAML or as one word.
    fn try_from(value: Json) -> Result<Self, Self::Error> {
        let list = match value {
            Json::String(text) => yaml::parse(&text)
                .map(|node| node.to_json_text())
                .ok()
                .filter(Json::is_array)
                .unwrap_or_else(|| vec![text].into()),
            other => other,
        };
        serde_json::from_value(list).map(Self).map_err(|_| "write a list of text")
    }
}

marked_schema!(VarArgs, VARIADIC);

/// A map whose values are all text, as they were written.
#[derive(Default, Deserialize)]
pub struct TextMap(pub BTreeMap<String, String>);

marked_schema!(TextMap, TEXT_INSIDE);

/// The keywords that no other argument has, like Python's `**kwargs`.
#[derive(Default, Deserialize)]
pub struct Keywords(pub Map<String, Json>);

marked_schema!(Keywords, OTHER_KEYWORDS);

/// A path on the minion: absolute, or starting with `~` or `~USER`.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct HostPath(String);

impl TryFrom<String> for HostPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.starts_with(['/', '~']) {
            Ok(Self(text))
        } else {
            Err("write an absolute path, which starts with /")
        }
    }
}

impl HostPath {
    /// The path with `~` expanded. Call it only in a worker, as the look-up of a user may hang.
    pub fn resolve(&self) -> Result<PathBuf, String> {
        let Some(rest) = self.0.strip_prefix('~') else { return Ok(self.0.as_str().into()) };
        let (user, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let account = Account::resolve((!user.is_empty()).then_some(user), None)
            .map_err(|error| error.to_string())?;
        Ok([account.home.as_os_str(), rest.as_ref()].join("".as_ref() as &std::ffi::OsStr).into())
    }

    /// Like [`resolve`](Self::resolve), without a slash at the end. With one, the path of a
    /// symbolic link would mean the folder that the link points at.
    pub fn plain(&self) -> Result<PathBuf, String> {
        Ok(self.resolve()?.components().collect())
    }

    /// Whether the path was written with a slash at its end.
    pub fn names_a_folder(&self) -> bool {
        self.0.ends_with('/')
    }
}
