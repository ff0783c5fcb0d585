//! `pillar.*` and `config.get`. Each call has the pillar rendered afresh.

use brine_proto::v1::Call;
use brine_sls::{Keywords, arguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::types::{Nothing, Words};
use super::{Prepared, in_worker};
use crate::trees::{self, Choice};

#[derive(Deserialize, JsonSchema)]
pub struct Get {
    /// A path such as `db:port`.
    key: String,
    /// What to return if there is no such key. Default: empty text.
    default: Option<Json>,
    /// Merge the value into the default, if both are maps or lists.
    #[serde(default)]
    merge: bool,
    /// What stands between the parts of the path. Default `:`.
    delimiter: Option<String>,
    /// The environment of `pillar_roots`. Default: all of them.
    pillarenv: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Item {
    /// Paths such as `db:port`.
    #[serde(default)]
    keys: Words,
    /// The environment of `pillar_roots`. Default: all of them.
    pillarenv: Option<String>,
    /// A map that goes over the pillar.
    pillar: Option<Keywords>,
    /// It has no effect, as Brine masks no values.
    #[serde(default, rename = "unmask")]
    _unmask: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Setting {
    /// A path such as `db:port`.
    key: String,
    /// What to return if there is no such key. Default: empty text.
    default: Option<Json>,
}

/// Does what the template function of this name does.
fn look_up(function: &'static str, args: Vec<Json>, choice: Choice) -> Result<Prepared, String> {
    in_worker(move |shell| {
        let result = trees::open(shell, choice)?.0.call(function, &args, &Keywords::new());
        result.map_err(|error| error.to_string().into())
    })
}

pub fn is_of_templates(function: &str) -> bool {
    brine_sls::template_functions().any(|name| name == function)
}

/// For those that have no declaration, such as `match.*`.
pub fn as_in_template(call: &Call) -> Result<Prepared, String> {
    let (function, (args, keywords)) = (call.function.clone(), arguments::all_untyped(call));
    in_worker(move |shell| {
        let result = trees::open(shell, Choice::default())?.0.call(&function, &args, &keywords);
        result.map_err(|error| error.to_string().into())
    })
}

pub fn get(Get { key, default, merge, delimiter, pillarenv }: Get) -> Result<Prepared, String> {
    let args =
        vec![json!(key), default.unwrap_or(json!("")), json!(merge), Json::Null, json!(delimiter)];
    look_up("pillar.get", args, Choice { pillarenv, ..Choice::default() })
}

pub fn item(Item { keys, pillarenv, pillar, .. }: Item) -> Result<Prepared, String> {
    look_up(
        "pillar.items",
        keys.0.into_iter().map(Json::from).collect(),
        Choice { pillarenv, pillar, is_test: false },
    )
}

pub fn ls(_: Nothing) -> Result<Prepared, String> {
    look_up("pillar.ls", Vec::new(), Choice::default())
}

pub fn config(Setting { key, default }: Setting) -> Result<Prepared, String> {
    look_up("config.get", vec![json!(key), default.unwrap_or(json!(""))], Choice::default())
}

pub fn refresh(_: Nothing) -> Result<Prepared, String> {
    in_worker(|shell| trees::open(shell, Choice::default()).map(|_| true.into()))
}
