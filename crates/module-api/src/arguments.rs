//! Validated types for the arguments that many states share, and helpers for untyped ones.

use std::time::Duration;

use brine_sls::pattern::Pattern;
use brine_sls::python;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

/// One text, or a list of texts. Numbers and booleans become text as Python prints them.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
pub struct Texts(pub Vec<String>);

impl TryFrom<Json> for Texts {
    type Error = &'static str;

    fn try_from(value: Json) -> Result<Self, Self::Error> {
        let items = if let Json::Array(items) = value { items } else { vec![value] };
        if items.iter().any(|item| item.is_object() || item.is_array()) {
            return Err(
                "write text or a list of text, and put quotes around a line that has `: ` in it",
            );
        }
        Ok(Self(items.iter().map(python::text).collect()))
    }
}

/// Text that is not empty, has no white space and does not start with `-`. So a command cannot take
/// it for an option, and it cannot break a line of a system file.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Word(String);

impl TryFrom<String> for Word {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.is_empty()
            || text.starts_with('-')
            || text.contains(|c: char| c.is_whitespace() || c.is_control())
        {
            true => Err("write one word, which does not start with `-`"),
            false => Ok(Self(text)),
        }
    }
}

/// Text with no line break or NUL. Line feeds at its end are dropped, as YAML's blocks add one.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Line(String);

impl TryFrom<String> for Line {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim_end_matches('\n');
        if text.contains(['\n', '\r', '\0']) {
            Err("write one line")
        } else {
            Ok(Self(text.into()))
        }
    }
}

macro_rules! deref_to_str {
    ($($name:ident),*) => {$(
        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str(&self.0)
            }
        }
    )*};
}

deref_to_str!(Word, Line);

impl Texts {
    /// The items, split at commas too. Each is checked as a [`Word`], except that it may hold a
    /// space, as the group `domain users` does.
    pub fn words(&self) -> Result<Vec<String>, String> {
        let parts = self
            .0
            .iter()
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .filter(|part| !part.is_empty());
        parts
            .map(|part| {
                Word::try_from(part.replace(' ', "_"))
                    .map(|_| part.into())
                    .map_err(|fix| format!("for {part:?}, {fix}"))
            })
            .collect()
    }
}

/// A file's permission bits. They are always read as octal: `644`, `0644` and `0o644` are equal.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Mode(pub u32);

impl TryFrom<String> for Mode {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mode = u32::from_str_radix(text.trim_matches(['"', '\'']).trim_start_matches("0o"), 8);
        mode.ok()
            .filter(|mode| *mode <= 0o7777)
            .map(Self)
            .ok_or("write up to four octal digits, such as '0644'")
    }
}

/// A [`Mode`], or `None` for `keep`, which means the mode of the file's source.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct FileMode(pub Option<Mode>);

impl TryFrom<String> for FileMode {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        (!text.eq_ignore_ascii_case("keep")).then(|| text.try_into()).transpose().map(Self)
    }
}

/// A whole number, which a template may have put in quotes.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Number(pub i64);

impl TryFrom<String> for Number {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim().parse().map(Self).map_err(|_| "write a whole number")
    }
}

impl Number {
    /// A negative number counts as zero.
    pub fn seconds(self) -> Duration {
        Duration::from_secs(self.0.try_into().unwrap_or(0))
    }
}

/// Globs, or regular expressions after `E@`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Texts")]
pub struct Patterns(#[schemars(with = "Json")] Vec<Pattern>);

impl TryFrom<Texts> for Patterns {
    type Error = String;

    fn try_from(texts: Texts) -> Result<Self, String> {
        let parse = |text: &String| {
            text.strip_prefix("E@").map_or_else(|| Pattern::glob(text), Pattern::regex_anywhere)
        };
        texts.0.iter().map(parse).collect::<Result<_, _>>().map(Self).map_err(|error| error.message)
    }
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any of the patterns matches.
    pub fn matches(&self, path: &str) -> Result<bool, String> {
        self.0.iter().try_fold(false, |found, pattern| {
            Ok(found || pattern.matches(path).map_err(|error| error.message)?)
        })
    }
}

/// Whether Python would take the value as true.
pub fn is_true(value: &Json) -> bool {
    match value {
        Json::Null => false,
        Json::Bool(flag) => *flag,
        Json::Number(number) => number.as_f64() != Some(0.0),
        Json::String(text) => !text.is_empty(),
        Json::Array(items) => !items.is_empty(),
        Json::Object(entries) => !entries.is_empty(),
    }
}

/// Joins a list of maps, which is how an SLS often writes a map, into one. A map is returned as it
/// is, and any other value counts as empty.
pub fn merged(value: &Json) -> brine_sls::Keywords {
    let maps = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    maps.iter().filter_map(Json::as_object).flat_map(Clone::clone).collect()
}

/// For `#[serde(default = "yes")]` on a flag that is true by default.
pub fn yes() -> bool {
    true
}
