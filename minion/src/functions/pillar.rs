//! `pillar.*` and `config.get`. Each call has the pillar rendered afresh.

use brine_proto::v1::Call;
use brine_sls::secrets::{is_secret_name, mask, mask_named};
use brine_sls::{Keywords, arguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::types::{Nothing, Words};
use super::{Prepared, in_worker};
use crate::secrets;
use crate::trees::{self, Choice};
use crate::worker::{self, Shell};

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
    /// Return the value, and not `**********`. Only the job's submitter and full access see it.
    #[serde(default)]
    unmask: bool,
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
    /// Return the values, and not `**********`. Only the job's submitter and full access see them.
    unmask: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Setting {
    /// A path such as `db:port`.
    key: String,
    /// What to return if there is no such key. Default: empty text.
    default: Option<Json>,
}

/// Does what the template function of this name does.
fn look_up(
    shell: &Shell,
    function: &str,
    args: &[Json],
    keywords: &Keywords,
    choice: Choice,
) -> worker::Result<Json> {
    let result = trees::open(shell, choice)?.0.call(function, args, keywords);
    result.map_err(|error| error.to_string().into())
}

/// Only the run's own function masks. Templates, states and the mine get the values.
fn masked_unless(unmask: bool, shell: &Shell, value: Json) -> Json {
    match (shell.is_nested(), unmask) {
        (true, _) => value,
        (false, true) => {
            secrets::unmask_return_value();
            value
        }
        (false, false) => mask(value),
    }
}

pub fn is_of_templates(function: &str) -> bool {
    brine_sls::template_functions().any(|name| name == function)
}

/// For those that have no declaration, such as `match.*`.
pub fn as_in_template(call: &Call) -> Result<Prepared, String> {
    let function = call.function.clone();
    let (args, mut keywords) = arguments::all_untyped(call);
    // Salt's defaults.
    let unmasks_by_default = match function.as_str() {
        "pillar.fetch" => Some(false),
        "pillar.raw" => Some(true),
        _ => None,
    };
    let unmask = unmasks_by_default
        .map(|default| keywords.shift_remove("unmask").map_or(default, |given| given == true));
    in_worker(move |shell| {
        let value = look_up(shell, &function, &args, &keywords, Choice::default())?;
        Ok(match unmask {
            Some(unmask) => masked_unless(unmask, shell, value),
            None => value,
        })
    })
}

pub fn get(get: Get) -> Result<Prepared, String> {
    let Get { key, default, merge, delimiter, pillarenv, unmask } = get;
    let args =
        [json!(key), default.unwrap_or(json!("")), json!(merge), Json::Null, json!(delimiter)];
    let choice = Choice { pillarenv, ..Choice::default() };
    in_worker(move |shell| {
        let value = look_up(shell, "pillar.get", &args, &Keywords::new(), choice)?;
        Ok(masked_unless(unmask, shell, value))
    })
}

pub fn item(Item { keys, pillarenv, pillar, unmask }: Item) -> Result<Prepared, String> {
    let keys: Vec<Json> = keys.0.into_iter().map(Json::from).collect();
    let choice = Choice { pillarenv, pillar, ..Choice::default() };
    in_worker(move |shell| {
        let value = look_up(shell, "pillar.items", &keys, &Keywords::new(), choice)?;
        // As in Salt, this key of the minion's config is only about the whole pillar.
        let config = shell.home().config()?.opts;
        let by_default = keys.is_empty() && config.get("pillar_mask_output") == Some(&json!(false));
        Ok(masked_unless(unmask.unwrap_or(by_default), shell, value))
    })
}

pub fn ls(_: Nothing) -> Result<Prepared, String> {
    in_worker(|shell| look_up(shell, "pillar.ls", &[], &Keywords::new(), Choice::default()))
}

pub fn config(Setting { key, default }: Setting) -> Result<Prepared, String> {
    let args = [json!(key), default.unwrap_or(json!(""))];
    in_worker(move |shell| {
        let value = look_up(shell, "config.get", &args, &Keywords::new(), Choice::default())?;
        let name = key.split(':').find(|part| is_secret_name(part)).unwrap_or_default();
        Ok(if shell.is_nested() { value } else { mask_named(name, value) })
    })
}

pub fn refresh(_: Nothing) -> Result<Prepared, String> {
    in_worker(|shell| trees::open(shell, Choice::default()).map(|_| true.into()))
}
