//! Binds a call's arguments to a function's struct, by the struct's schema.

use brine_messages::v1::value::Kind;
use brine_messages::v1::{Call, Value};
use brine_sls::secrets::calls::is_secret_argument;
use brine_sls::{arguments, python, suggest, yaml};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use crate::Prepared;

/// Only the first few arguments keep Salt's positions.
const MAX_POSITIONAL: usize = 6;
/// A schema with this set wants a list or a map whose scalars are all text.
pub const TEXT_INSIDE: &str = "x-text-inside";

/// A schema with this set takes all further positional arguments, as a list of text.
pub const VARIADIC: &str = "x-variadic";

/// A schema with this set takes, as a map, the keywords that no other argument has.
pub const OTHER_KEYWORDS: &str = "x-other-keywords";

/// Gives a type a schema that holds one of the marks above.
#[macro_export]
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

#[derive(PartialEq)]
enum Wants {
    Text,
    Flag,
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
    describe(A::json_schema).1
}

/// A struct's own description, and its fields.
pub fn describe(schema: fn(&mut SchemaGenerator) -> Schema) -> (String, Vec<Parameter>) {
    let mut generator = SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let schema = schema(&mut generator).to_value();
    let text = |of: &Json| of["description"].as_str().unwrap_or_default().replace('\n', " ");
    let has = |list: &Json, name: &str| {
        list == name || list.as_array().is_some_and(|list| list.iter().any(|item| item == name))
    };
    let parameter = |(name, field): (&String, &Json)| Parameter {
        name: name.clone(),
        description: text(field),
        required: has(&schema["required"], name),
        wants: match () {
            () if has(&field["type"], "string") => Wants::Text,
            () if has(&field["type"], "boolean") => Wants::Flag,
            () if field[TEXT_INSIDE] == true => Wants::TextInside,
            () if field[VARIADIC] == true => Wants::EveryPositional,
            () if field[OTHER_KEYWORDS] == true => Wants::OtherKeywords,
            () => Wants::Anything,
        },
    };
    (text(&schema), schema["properties"].as_object().into_iter().flatten().map(parameter).collect())
}

pub fn apply<A: JsonSchema + DeserializeOwned>(
    function: Function<A>,
    declared: &[Parameter],
    call: &Call,
) -> Result<Prepared, String> {
    let filled = fill(declared, &bind(declared, call, false)?).or_else(|error| {
        // Clients of salt-api send `5` and `True` as text, which Salt's functions convert.
        let as_words = bind(declared, call, true).ok();
        as_words.and_then(|bound| fill(declared, &bound).ok()).ok_or(error)
    });
    let arguments = filled.map_err(|(name, cause)| {
        format!("The argument `{name}` of {} is wrong: {cause}.", call.function)
    })?;
    function(arguments)
}

/// The error is the name of an argument, and what is wrong with it.
pub fn fill<A: DeserializeOwned>(
    declared: &[Parameter],
    bound: &Map<String, Json>,
) -> Result<A, (String, String)> {
    let read =
        |bound: Map<String, Json>| serde_path_to_error::deserialize::<_, A>(Json::Object(bound));
    read(bound.clone()).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        // The path of a flattened field is lost, so look for the one without which the error goes.
        let is_at_fault = |parameter: &&Parameter| {
            let mut others = bound.clone();
            others.shift_remove(&parameter.name).is_some()
                && read(others).err().is_none_or(|other| other.inner().to_string() != cause)
        };
        // Without a required one there is another error in any case, so those come last.
        let suspects = [false, true]
            .into_iter()
            .flat_map(|required| declared.iter().filter(move |it| it.required == required));
        let at_fault = suspects.filter(|_| path == ".").find(is_at_fault);
        let name = at_fault.map_or(path, |parameter| parameter.name.clone());
        let is_secret = name.split(['.', '[']).any(is_secret_argument);
        // serde quotes the value first, and then says what it expected.
        match cause.rsplit_once(", expected ").filter(|_| is_secret) {
            Some((_, expected)) => (name, format!("expected {expected}")),
            None => (name, cause),
        }
    })
}

/// The arguments that can be given by position, up to one that takes all the rest.
pub fn positional_names(parameters: &[Parameter]) -> impl Iterator<Item = &str> {
    let named = parameters.iter().filter(|it| it.wants != Wants::OtherKeywords);
    let single = named.take(MAX_POSITIONAL).take_while(|it| it.wants != Wants::EveryPositional);
    single.map(|parameter| parameter.name.as_str())
}

enum Given<'a> {
    Word(&'a str),
    Typed(Value),
}

fn bind<'a>(
    parameters: &[Parameter],
    call: &'a Call,
    text_as_words: bool,
) -> Result<Map<String, Json>, String> {
    let function = &call.function;
    let of = |value: Option<&'a Value>| match value.and_then(|value| value.kind.as_ref()) {
        Some(Kind::Text(text)) if text_as_words => Given::Word(text),
        _ => Given::Typed(value.cloned().unwrap_or_default()),
    };
    let typed = call.args.iter().map(|value| (None, of(Some(value))));
    let words = arguments::split(call).map(|(key, text)| (key, Given::Word(text)));
    let named = call.kwargs.iter().map(|entry| (Some(&*entry.key), of(entry.value.as_ref())));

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
        let name = parameter.name.clone();
        let value = match (key, given) {
            (Some(key), Given::Word(word))
                if function == "state.single" && parameter.takes_others() =>
            {
                arguments::state_keyword(call, key, word)
            }
            (_, given) => parameter.read(given),
        };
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
    pub fn takes_others(&self) -> bool {
        self.wants == Wants::OtherKeywords
    }

    /// For a value of an SLS, where YAML may have given text another type, and the other way round.
    pub fn adapt(&self, value: Json) -> Json {
        match (&self.wants, value) {
            (Wants::Text | Wants::TextInside, value) => scalars_as_text(value, true),
            (Wants::Flag, Json::Number(number)) => (number.as_f64() != Some(0.0)).into(),
            (Wants::Flag, Json::String(text)) => self.adapt_word(text),
            (_, value) => value,
        }
    }

    fn adapt_word(&self, text: String) -> Json {
        match arguments::untyped(&text) {
            Json::String(_) => text.into(),
            typed => self.adapt(typed),
        }
    }

    fn read(&self, given: Given) -> Json {
        match (&self.wants, given) {
            (Wants::Text | Wants::EveryPositional, Given::Word(word)) => word.into(),
            (Wants::TextInside, Given::Word(word)) => {
                yaml::parse(word).map_or_else(|_| word.into(), |node| node.to_json_text())
            }
            (Wants::Anything | Wants::Flag | Wants::OtherKeywords, Given::Word(word)) => {
                arguments::untyped(word)
            }
            (Wants::Anything | Wants::Flag | Wants::OtherKeywords, Given::Typed(value)) => {
                value.into_json()
            }
            (Wants::Text | Wants::TextInside | Wants::EveryPositional, Given::Typed(value)) => {
                numbers_as_text(value.into_json())
            }
        }
    }
}

pub fn numbers_as_text(value: Json) -> Json {
    scalars_as_text(value, false)
}

fn scalars_as_text(value: Json, with_flags: bool) -> Json {
    let convert = |value| scalars_as_text(value, with_flags);
    match value {
        Json::Number(number) => number.to_string().into(),
        Json::Bool(_) if with_flags => python::text(&value).into(),
        Json::Array(items) => items.into_iter().map(convert).collect(),
        Json::Object(entries) => {
            entries.into_iter().map(|(key, value)| (key, convert(value))).collect()
        }
        other => other,
    }
}
