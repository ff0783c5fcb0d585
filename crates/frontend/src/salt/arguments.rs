//! The types of the runners' arguments.

use std::borrow::Cow;
use std::time::Duration;

use brine_messages::duration;
use brine_messages::v1::target::Kind;
use brine_sls::pattern::Pattern;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// A type that is read from the text of one argument.
pub trait FromText: Sized {
    fn from_text(text: &str) -> Result<Self, String>;
}

/// An argument that is given as text, and that the binder passes on as a `T`.
pub struct Parsed<T>(pub T);

impl<'de, T: FromText> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::from_text(&String::deserialize(from)?).map(Self).map_err(D::Error::custom)
    }
}

impl<T> JsonSchema for Parsed<T> {
    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// A Unix time in milliseconds.
pub struct Moment(pub u64);

impl FromText for Moment {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self(duration::moment(text)?))
    }
}

impl FromText for Duration {
    fn from_text(text: &str) -> Result<Self, String> {
        duration::parse(text).map_err(|error| error.to_string())
    }
}

impl FromText for Kind {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::named(text).map_err(|error| error.to_string())
    }
}

impl FromText for Pattern {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::glob(text).map_err(|error| error.to_string())
    }
}
