//! Binds a call's arguments to a function's struct, by the struct's schema.

use std::sync::OnceLock;

use brine_proto::v1::{Call, Value};
use brine_sls::{arguments, suggest, yaml};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use super::Prepared;

/// Only the first few arguments keep Salt's positions.
const MAX_POSITIONAL: usize = 6;
/// A schema with this set wants a list or a map whose scalars are all text.
pub const TEXT_INSIDE: &str = "x-text-inside";

/// A schema with this set takes all further positional arguments, as a list of text.
pub const VARIADIC: &str = "x-variadic";

/// A schema with this set takes, as a map, the keywords that no other argument has.
pub const OTHER_KEYWORDS: &str = "x-other-keywords";

pub struct Declaration {
    pub name: &'static str,
    pub summary: &'static str,
    pub parameters: fn() -> Vec<Parameter>,
    /// An error is the reason for rejecting the run.
    pub prepare: fn(&Call) -> Result<Prepared, String>,
}

macro_rules! declare {
    ($name:literal, $function:path, $summary:literal) => {
        Declaration {
            name: $name,
            summary: $summary,
            parameters: || binding::parameters($function),
            prepare: |call| {
                static PARAMETERS: std::sync::OnceLock<Vec<binding::Parameter>> =
                    std::sync::OnceLock::new();
                binding::apply($function, &PARAMETERS, call)
            },
        }
    };
}
pub(super) use declare;

/// Gives a type a schema that holds one of the marks above.
macro_rules! marked_schema {
    ($name:ident, $mark:ident) => {
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": ["object", "array"], $mark: true})
            }
        }
    };
}
pub(super) use marked_schema;

#[derive(PartialEq)]
enum Wants {
    Text,
    TextInside,
    EveryPositional,
    OtherKeywords,
    Anything,
}

#[derive(PartialEq)]
pub struct Parameter {
    pub name: String,
    pub description: String,
    pub required: bool,
    wants: Wants,
}

type Function<A> = fn(A) -> Result<Prepared, String>;

pub fn parameters<A: JsonSchema>(_: Function<A>) -> Vec<Parameter> {
    let generator = SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let schema = generator.into_root_schema_for::<A>().to_value();
    let has = |list: &Json, name: &str| {
        list == name || list.as_array().is_some_and(|list| list.iter().any(|item| item == name))
    };
    let parameter = |(name, field): (&String, &Json)| Parameter {
        name: name.clone(),
        description: field["description"].as_str().unwrap_or_default().replace('\n', " "),
        required: has(&schema["required"], name),
        wants: match () {
            () if has(&field["type"], "string") => Wants::Text,
            () if field[TEXT_INSIDE] == true => Wants::TextInside,
            () if field[VARIADIC] == true => Wants::EveryPositional,
            () if field[OTHER_KEYWORDS] == true => Wants::OtherKeywords,
            () => Wants::Anything,
        },
    };
    schema["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

pub fn apply<A: JsonSchema + DeserializeOwned>(
    function: Function<A>,
    cache: &OnceLock<Vec<Parameter>>,
    call: &Call,
) -> Result<Prepared, String> {
    let declared = cache.get_or_init(|| parameters(function));
    let bound = bind(declared, call)?;
    let arguments = serde_path_to_error::deserialize(Json::Object(bound)).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        // The path of a flattened field is lost, so look for the one without which the error goes.
        let is_at_fault = |parameter: &&Parameter| {
            let mut others = bind(declared, call).unwrap_or_default();
            others.shift_remove(&parameter.name);
            !parameter.required
                && A::deserialize(Json::Object(others))
                    .err()
                    .is_none_or(|other| other.to_string() != cause)
        };
        let name = declared
            .iter()
            .filter(|_| path == ".")
            .find(is_at_fault)
            .map_or(&path, |parameter| &parameter.name);
        format!("The argument `{name}` of {} is wrong: {cause}.", call.function)
    })?;
    function(arguments)
}

enum Given<'a> {
    Word(&'a str),
    Typed(Value),
}

fn bind(parameters: &[Parameter], call: &Call) -> Result<Map<String, Json>, String> {
    let function = &call.function;
    let typed = call.args.iter().map(|value| (None, Given::Typed(value.clone())));
    let words = arguments::split(call).map(|(key, text)| (key, Given::Word(text)));
    let named = call
        .kwargs
        .iter()
        .map(|entry| (Some(&*entry.key), Given::Typed(entry.value.clone().unwrap_or_default())));

    let given = typed.chain(words).chain(named);
    let (others, named): (Vec<_>, Vec<_>) =
        parameters.iter().partition(|parameter| parameter.wants == Wants::OtherKeywords);
    let mut positions = named.iter().take(MAX_POSITIONAL).peekable();
    let mut bound = Map::new();
    for (key, given) in given {
        let parameter = match key {
            Some(key) => (named.iter().find(|parameter| parameter.name == key).or(others.first()))
                .ok_or_else(|| unknown(function, key, parameters))?,
            None => (positions.next_if(|parameter| parameter.wants != Wants::EveryPositional).or(positions.peek().copied()))
                .ok_or_else(|| {
                    let most = named.len().min(MAX_POSITIONAL);
                    format!("{function} takes at most {most} positional arguments: put quotes around text with spaces.")
                })?,
        };
        let (name, value) = (parameter.name.clone(), parameter.read(given));
        let is_new = match (&parameter.wants, key) {
            (Wants::EveryPositional, None) => bound
                .entry(name)
                .or_insert(Json::Array(Vec::new()))
                .as_array_mut()
                .map(|list| list.push(value))
                .is_some(),
            (Wants::OtherKeywords, Some(key)) => {
                let map = bound.entry(name).or_insert(Json::Object(Map::new())).as_object_mut();
                map.is_some_and(|map| map.insert(key.into(), value).is_none())
            }
            _ => bound.insert(name, value).is_none(),
        };
        if !is_new {
            return Err(format!(
                "{function} got `{:.80}` twice: give it once.",
                key.unwrap_or(&parameter.name)
            ));
        }
    }
    match parameters
        .iter()
        .find(|parameter| parameter.required && !bound.contains_key(&parameter.name))
    {
        Some(missing) => Err(format!("{function} needs the argument `{}`.", missing.name)),
        None => Ok(bound),
    }
}

fn unknown(function: &str, key: &str, parameters: &[Parameter]) -> String {
    let names = || parameters.iter().map(|parameter| parameter.name.as_str());
    let advice = match suggest::closest(key, names()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if parameters.is_empty() => "it takes none.".into(),
        None => format!("it takes {}.", names().collect::<Vec<_>>().join(", ")),
    };
    format!("{function} has no argument `{key:.80}`: {advice}")
}

impl Parameter {
    fn read(&self, given: Given) -> Json {
        match (&self.wants, given) {
            (Wants::Text | Wants::EveryPositional, Given::Word(word)) => word.into(),
            (Wants::TextInside, Given::Word(word)) => {
                yaml::parse(word).map_or_else(|_| word.into(), |node| node.to_json_text())
            }
            (Wants::Anything | Wants::OtherKeywords, Given::Word(word)) => arguments::untyped(word),
            (Wants::Anything | Wants::OtherKeywords, Given::Typed(value)) => value.into_json(),
            (Wants::Text | Wants::TextInside | Wants::EveryPositional, Given::Typed(value)) => {
                numbers_as_text(value.into_json())
            }
        }
    }
}

fn numbers_as_text(value: Json) -> Json {
    match value {
        Json::Number(number) => number.to_string().into(),
        Json::Array(items) => items.into_iter().map(numbers_as_text).collect(),
        Json::Object(entries) => {
            entries.into_iter().map(|(key, value)| (key, numbers_as_text(value))).collect()
        }
        other => other,
    }
}
