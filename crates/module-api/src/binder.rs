//! The one argument binder. It fills a function's struct of arguments from a call.
//!
//! The struct's JSON schema gives the names, the order and the types of the parameters. The types
//! matter because a command line has only words: `1.10` must stay text for a version, and become a
//! number elsewhere.

use brine_messages::v1::value::Kind;
use brine_messages::v1::{Call, Value};
use brine_sls::secrets::calls::is_secret_argument;
use brine_sls::{arguments, python, suggest, yaml};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

/// Only the first few arguments of a function can be given by position, as only those are in the
/// same order as Salt's.
const MAX_POSITIONAL: usize = 6;

/// Marks the schema of a list or a map whose scalars are all text, so that `1.10` stays `1.10`.
pub const TEXT_INSIDE: &str = "x-text-inside";

/// Marks the schema of an argument that takes all further positional arguments, as a list of text.
pub const VARIADIC: &str = "x-variadic";

/// Marks the schema of an argument that takes, as a map, the keywords that no other argument has.
pub const OTHER_KEYWORDS: &str = "x-other-keywords";

/// Like [`OTHER_KEYWORDS`], for keywords that become the arguments of a state. Their words are read
/// as an SLS would have them, so a version stays as it is written.
pub const STATE_KEYWORDS: &str = "x-state-keywords";

/// Gives a type a schema with one of the marks above, such as [`VARIADIC`].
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

/// How the binder reads the value of a parameter. It follows from the parameter's schema.
#[derive(Clone, Copy, PartialEq)]
enum ParameterKind {
    Text,
    Flag,
    TextInside,
    Variadic,
    OtherKeywords,
    StateKeywords,
    /// Any other type. A word is read as Salt reads it: as YAML.
    Untyped,
}

impl ParameterKind {
    fn of(schema: &Json) -> Self {
        if is_or_contains(&schema["type"], "string") {
            return Self::Text;
        }
        if is_or_contains(&schema["type"], "boolean") {
            return Self::Flag;
        }
        let marks = [
            (TEXT_INSIDE, Self::TextInside),
            (VARIADIC, Self::Variadic),
            (OTHER_KEYWORDS, Self::OtherKeywords),
            (STATE_KEYWORDS, Self::StateKeywords),
        ];
        let marked = marks.into_iter().find(|(mark, _)| schema[*mark] == true);
        marked.map_or(Self::Untyped, |(_, kind)| kind)
    }
}

/// A schema gives its `type` as one name or as a list of names.
fn is_or_contains(names: &Json, name: &str) -> bool {
    names == name || names.as_array().is_some_and(|list| list.iter().any(|item| item == name))
}

/// One field of a struct of arguments.
#[derive(PartialEq)]
pub struct Parameter {
    pub name: String,
    /// The field's doc comment on one line, for `brine doc` and the reference pages.
    pub description: String,
    pub required: bool,
    kind: ParameterKind,
}

type Function<A, R> = fn(A) -> Result<R, String>;

/// The parameters of a function. The function is passed only to name its struct of arguments.
pub fn parameters<A: JsonSchema, R>(_: Function<A, R>) -> Vec<Parameter> {
    describe(A::json_schema).1
}

/// The doc comment of a struct of arguments, and its fields in their order.
pub fn describe(schema: fn(&mut SchemaGenerator) -> Schema) -> (String, Vec<Parameter>) {
    let mut generator = SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let schema = schema(&mut generator).to_value();
    let description =
        |schema: &Json| schema["description"].as_str().unwrap_or_default().replace('\n', " ");
    let parameter = |(name, field): (&String, &Json)| Parameter {
        name: name.clone(),
        description: description(field),
        required: is_or_contains(&schema["required"], name),
        kind: ParameterKind::of(field),
    };
    let fields = schema["properties"].as_object().into_iter().flatten();
    (description(&schema), fields.map(parameter).collect())
}

/// Binds the call's arguments, and passes them to `function`. `declared` is the result of
/// [`parameters`], which the caller keeps because it is costly to make.
pub fn apply<A: JsonSchema + DeserializeOwned, R>(
    function: Function<A, R>,
    declared: &[Parameter],
    call: &Call,
) -> Result<R, String> {
    let filled = fill(declared, &bind(declared, call, false)?).or_else(|error| {
        // Clients of salt-api send `5` and `True` as text, which Salt's functions convert.
        let as_words = bind(declared, call, true).ok();
        as_words.and_then(|bound| fill(declared, &bound).ok()).ok_or(error)
    });
    function(filled.map_err(|(name, cause)| wrong_argument(&call.function, &name, &cause))?)
}

/// The error for an argument whose value the function cannot use.
pub fn wrong_argument(function: &str, name: &str, cause: &str) -> String {
    format!("The argument `{name}` of {function} is wrong: {cause}.")
}

/// Deserializes bound values into their struct. The error is the name of the wrong argument, and
/// what is wrong with it.
pub fn fill<A: DeserializeOwned>(
    declared: &[Parameter],
    bound: &Map<String, Json>,
) -> Result<A, (String, String)> {
    let read =
        |bound: Map<String, Json>| serde_path_to_error::deserialize::<_, A>(Json::Object(bound));
    read(bound.clone()).map_err(|error| {
        let path = error.path().to_string();
        let cause = error.inner().to_string();
        // serde loses the path of a flattened field. The wrong argument is then the one whose
        // removal makes this error go away.
        let causes_error = |parameter: &&Parameter| {
            let mut others = bound.clone();
            others.shift_remove(&parameter.name).is_some()
                && read(others).err().is_none_or(|other| other.inner().to_string() != cause)
        };
        // Removing a required argument always changes the error, so those are tried last.
        let optional = declared.iter().filter(|parameter| !parameter.required);
        let required = declared.iter().filter(|parameter| parameter.required);
        let wrong = if path == "." { optional.chain(required).find(causes_error) } else { None };
        let name = wrong.map_or(path, |parameter| parameter.name.clone());
        let is_secret = name.split(['.', '[']).any(is_secret_argument);
        // serde's message quotes the value before it says what it expected. Leave out a secret one.
        match cause.rsplit_once(", expected ").filter(|_| is_secret) {
            Some((_, expected)) => (name, format!("expected {expected}")),
            None => (name, cause),
        }
    })
}

/// The names of the arguments that can be given by position, up to a variadic one.
pub fn positional_names(parameters: &[Parameter]) -> impl Iterator<Item = &str> {
    positional(parameters)
        .take_while(|parameter| parameter.kind != ParameterKind::Variadic)
        .map(|parameter| parameter.name.as_str())
}

fn positional(parameters: &[Parameter]) -> impl Iterator<Item = &Parameter> {
    parameters.iter().filter(|parameter| !parameter.takes_others()).take(MAX_POSITIONAL)
}

/// The value of one argument, as the caller gave it.
enum Given<'a> {
    /// Text from a command line. Its type depends on the parameter that takes it.
    Word(&'a str),
    /// A value from a template, a state or an API client, which has its type already.
    Typed(Value),
}

/// Assigns each argument of the call to a parameter, and returns the values by parameter name.
/// With `text_as_words`, typed text is read as if it came from a command line.
fn bind<'a>(
    parameters: &[Parameter],
    call: &'a Call,
    text_as_words: bool,
) -> Result<Map<String, Json>, String> {
    let function = &call.function;
    let given = |value: Option<&'a Value>| match value.and_then(|value| value.kind.as_ref()) {
        Some(Kind::Text(text)) if text_as_words => Given::Word(text),
        _ => Given::Typed(value.cloned().unwrap_or_default()),
    };
    let typed = call.args.iter().map(|value| (None, given(Some(value))));
    let words = arguments::split(call).map(|(key, text)| (key, Given::Word(text)));
    let named = call.kwargs.iter().map(|entry| (Some(&*entry.key), given(entry.value.as_ref())));

    let mut positions = positional(parameters).peekable();
    let mut bound = Map::new();
    for (key, given) in typed.chain(words).chain(named) {
        let parameter = match key {
            Some(key) => {
                by_keyword(parameters, key).ok_or_else(|| unknown(function, key, parameters))?
            }
            // A variadic parameter stays next for all further positional arguments.
            None => positions
                .next_if(|parameter| parameter.kind != ParameterKind::Variadic)
                .or_else(|| positions.peek().copied())
                .ok_or_else(|| too_many_positional(function, parameters))?,
        };
        let value = match (parameter.kind, key, given) {
            (ParameterKind::StateKeywords, Some(key), Given::Word(word)) => {
                arguments::state_keyword(call, key, word)
            }
            (_, _, given) => parameter.read(given),
        };
        if !parameter.store(&mut bound, key, value) {
            let name = key.unwrap_or(&parameter.name);
            return Err(format!("{function} got `{name:.80}` twice: give it once."));
        }
    }
    let is_missing =
        |parameter: &&Parameter| parameter.required && !bound.contains_key(&parameter.name);
    match parameters.iter().find(is_missing) {
        Some(missing) => Err(format!("{function} needs the argument `{}`.", missing.name)),
        None => Ok(bound),
    }
}

/// The parameter of this name, or else the one that takes all other keywords.
fn by_keyword<'a>(parameters: &'a [Parameter], key: &str) -> Option<&'a Parameter> {
    let named = |parameter: &&Parameter| !parameter.takes_others() && parameter.name == key;
    let for_others = || parameters.iter().find(|parameter| parameter.takes_others());
    parameters.iter().find(named).or_else(for_others)
}

fn too_many_positional(function: &str, parameters: &[Parameter]) -> String {
    let most = positional(parameters).count();
    format!(
        "{function} takes at most {most} positional arguments: put quotes around text with spaces."
    )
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
    /// Whether this parameter collects the keywords that no other parameter has.
    pub fn takes_others(&self) -> bool {
        matches!(self.kind, ParameterKind::OtherKeywords | ParameterKind::StateKeywords)
    }

    /// Converts a value from an SLS to this parameter's type. YAML makes a number of `mode: 644`,
    /// where text is wanted, and a template's quotes make text of `'True'`, where a flag is wanted.
    pub fn adapt(&self, value: Json) -> Json {
        match (self.kind, value) {
            (ParameterKind::Text | ParameterKind::TextInside, value) => {
                scalars_as_text(value, true)
            }
            (ParameterKind::Flag, Json::Number(number)) => (number.as_f64() != Some(0.0)).into(),
            (ParameterKind::Flag, Json::String(text)) => match arguments::untyped(&text) {
                Json::String(_) => text.into(),
                typed => self.adapt(typed),
            },
            (_, value) => value,
        }
    }

    /// Converts an argument of a call to this parameter's type.
    fn read(&self, given: Given) -> Json {
        use ParameterKind::{Text, TextInside, Variadic};
        match (self.kind, given) {
            (Text | Variadic, Given::Word(word)) => word.into(),
            (TextInside, Given::Word(word)) => {
                yaml::parse(word).map_or_else(|_| word.into(), |node| node.to_json_text())
            }
            (_, Given::Word(word)) => arguments::untyped(word),
            (Text | TextInside | Variadic, Given::Typed(value)) => {
                numbers_as_text(value.into_json())
            }
            (_, Given::Typed(value)) => value.into_json(),
        }
    }

    /// Adds a value to `bound`. Returns false if the argument has been given before.
    fn store(&self, bound: &mut Map<String, Json>, key: Option<&str>, value: Json) -> bool {
        let name = self.name.clone();
        match key {
            None if self.kind == ParameterKind::Variadic => {
                let slot = bound.entry(name).or_insert(Json::Array(Vec::new()));
                let Json::Array(list) = slot else { return false };
                list.push(value);
                true
            }
            Some(key) if self.takes_others() => {
                let map = bound.entry(name).or_insert(Json::Object(Map::new())).as_object_mut();
                map.is_some_and(|map| map.insert(key.into(), value).is_none())
            }
            _ => bound.insert(name, value).is_none(),
        }
    }
}

/// Turns every number in `value`, at any depth, into text.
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

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::Prepared;
    use crate::calls::call_of;
    use crate::types::{Keywords, Nothing, Seconds, TextMap, VarArgs};

    #[derive(Deserialize, JsonSchema)]
    struct Deploy {
        /// The application
        /// to deploy.
        name: String,
        version: Option<String>,
        #[serde(default)]
        force: bool,
        data: Option<Json>,
    }

    fn deploy(Deploy { name, version, force, data }: Deploy) -> Result<Prepared, String> {
        Ok(Prepared::value(json!([name, version, force, data])))
    }

    #[derive(Deserialize, JsonSchema)]
    struct Forward {
        first: String,
        #[serde(default)]
        rest: VarArgs,
        #[serde(default)]
        kwargs: Keywords,
    }

    fn forward(Forward { first, rest, kwargs }: Forward) -> Result<Prepared, String> {
        Ok(Prepared::value(json!([first, rest.0, kwargs.0])))
    }

    #[derive(Deserialize)]
    struct ForState(Map<String, Json>);

    marked_schema!(ForState, STATE_KEYWORDS);

    #[derive(Deserialize, JsonSchema)]
    struct Single {
        fun: String,
        kwargs: ForState,
    }

    fn single(Single { fun, kwargs }: Single) -> Result<Prepared, String> {
        Ok(Prepared::value(json!([fun, kwargs.0])))
    }

    #[derive(Deserialize, JsonSchema)]
    struct Limits {
        timeout: Option<Seconds>,
    }

    #[derive(Deserialize, JsonSchema)]
    struct Fetch {
        url: String,
        #[serde(default)]
        params: TextMap,
        password: Option<u32>,
        #[serde(flatten)]
        limits: Limits,
    }

    fn fetch(Fetch { url, params, password, limits }: Fetch) -> Result<Prepared, String> {
        let timeout = limits.timeout.map(|timeout| timeout.0.as_secs());
        Ok(Prepared::value(json!([url, params.0, password, timeout])))
    }

    fn ping(_: Nothing) -> Result<Prepared, String> {
        Ok(Prepared::value(true))
    }

    fn words(words: &[&str]) -> Call {
        let words = words.iter().map(|word| word.to_string()).collect();
        Call { function: "app.f".into(), words, ..Call::default() }
    }

    fn typed(args: Json, keywords: Json) -> Call {
        call_of("app.f", args.as_array().unwrap().clone(), keywords.as_object().unwrap().clone())
    }

    fn run<A: JsonSchema + DeserializeOwned>(
        function: Function<A, Prepared>,
        call: Call,
    ) -> Result<Json, String> {
        match apply(function, &parameters(function), &call)? {
            Prepared::Answer(outcome) => Ok(outcome.value.unwrap().into_json()),
            _ => panic!("these functions answer at once"),
        }
    }

    #[test]
    fn parameters_come_from_the_struct_in_its_order() {
        let declared = parameters(deploy);
        let names: Vec<&str> = positional_names(&declared).collect();
        assert_eq!(names, ["name", "version", "force", "data"]);
        assert!(declared[0].required && !declared[1].required && !declared[2].required);
        assert_eq!(declared[0].description, "The application to deploy.");
        assert_eq!(positional_names(&parameters(forward)).collect::<Vec<_>>(), ["first"]);
    }

    #[test]
    fn arguments_are_taken_by_position_or_by_keyword() {
        let expected = Ok(json!(["web", "v2", true, null]));
        assert_eq!(run(deploy, words(&["web", "v2", "True"])), expected);
        assert_eq!(run(deploy, words(&["force=True", "web", "version=v2"])), expected);
        assert_eq!(run(deploy, typed(json!(["web", "v2"]), json!({"force": true}))), expected);
    }

    #[test]
    fn one_positional_argument_too_many_is_refused() {
        assert_eq!(
            run(deploy, words(&["a", "b", "True", "d", "e"])).unwrap_err(),
            "app.f takes at most 4 positional arguments: put quotes around text with spaces."
        );
    }

    #[test]
    fn further_positions_and_other_keywords_are_collected() {
        assert_eq!(
            run(forward, words(&["a", "1", "b", "port=80", "kwargs=x"])),
            Ok(json!(["a", ["1", "b"], {"port": 80, "kwargs": "x"}]))
        );
    }

    #[test]
    fn an_argument_may_be_given_only_once() {
        let twice = |name: &str| Err(format!("app.f got `{name}` twice: give it once."));
        assert_eq!(run(deploy, words(&["web", "name=db"])), twice("name"));
        assert_eq!(run(deploy, words(&["name=db", "web"])), twice("name"));
        assert_eq!(run(forward, words(&["a", "port=1", "port=2"])), twice("port"));
    }

    #[test]
    fn a_missing_argument_is_named() {
        let error = run(deploy, words(&["force=True"])).unwrap_err();
        assert_eq!(error, "app.f needs the argument `name`.");
    }

    #[test]
    fn an_unknown_keyword_gets_a_suggestion_or_the_list() {
        assert_eq!(
            run(deploy, words(&["web", "verison=2"])).unwrap_err(),
            "app.f has no argument `verison`: did you mean `version`?"
        );
        assert_eq!(
            run(deploy, words(&["web", "colour=red"])).unwrap_err(),
            "app.f has no argument `colour`: it takes name, version, force, data."
        );
        assert_eq!(
            run(ping, words(&["colour=red"])).unwrap_err(),
            "app.f has no argument `colour`: it takes none."
        );
    }

    #[test]
    fn a_word_stays_as_written_only_where_text_is_wanted() {
        assert_eq!(
            run(deploy, words(&["True", "1.10", "yes", "1.10"])),
            Ok(json!(["True", "1.10", true, 1.1]))
        );
        assert_eq!(
            run(fetch, words(&["u", "params={v: 1.10}"])),
            Ok(json!(["u", {"v": "1.10"}, null, null]))
        );
    }

    #[test]
    fn typed_values_are_converted_only_where_the_type_does_not_fit() {
        let number_for_text = typed(json!([7]), json!({"data": "5"}));
        assert_eq!(run(deploy, number_for_text), Ok(json!(["7", null, false, "5"])));
        let text_for_flag = typed(json!(["web"]), json!({"force": "True"}));
        assert_eq!(run(deploy, text_for_flag), Ok(json!(["web", null, true, null])));
    }

    #[test]
    fn only_keywords_for_a_state_keep_a_version_as_written() {
        let call = || words(&["pkg.installed", "version=3.10"]);
        assert_eq!(run(single, call()), Ok(json!(["pkg.installed", {"version": "3.10"}])));
        assert_eq!(run(forward, call()), Ok(json!(["pkg.installed", [], {"version": 3.1}])));
    }

    #[test]
    fn a_wrong_value_is_named_even_in_a_flattened_struct() {
        let error = run(fetch, words(&["u", "params={a: b}", "timeout=soon"])).unwrap_err();
        assert!(error.starts_with("The argument `timeout` of app.f is wrong: "), "{error}");
    }

    #[test]
    fn a_wrong_secret_is_not_quoted() {
        assert_eq!(
            run(fetch, words(&["u", "password=hunter2"])).unwrap_err(),
            "The argument `password` of app.f is wrong: expected u32."
        );
    }

    #[test]
    fn values_of_an_sls_get_the_type_of_their_parameter() {
        let declared = parameters(deploy);
        let [name, _, force, data] = &declared[..] else { panic!("deploy has four parameters") };
        assert_eq!(name.adapt(json!(644)), "644");
        assert_eq!(name.adapt(json!(true)), "True");
        assert_eq!(force.adapt(json!("yes")), true);
        assert_eq!(force.adapt(json!(0)), false);
        assert_eq!(force.adapt(json!("maybe")), "maybe");
        assert_eq!(data.adapt(json!("5")), "5");
    }
}
