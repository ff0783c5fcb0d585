//! The `pillar` functions. Each call has the pillar rendered afresh.

use brine_apply::tree::{self, Choice};
use brine_exec::{Executor, secrets};
use brine_messages::v1::Call;
use brine_module_api::types::{Nothing, VarArgs};
use brine_module_api::{Prepared, in_worker};
use brine_sls::secrets::mask;
use brine_sls::{Keywords, arguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::REGISTRY;

#[derive(Deserialize, JsonSchema)]
pub struct Get {
    /// The key to look up. Colons separate the levels of a nested one: `db:port`.
    key: String,
    /// The value to return if there is no such key. Default: empty text.
    default: Option<Json>,
    /// Merge the pillar's value into `default`, if both are maps or both are lists. Default false.
    #[serde(default)]
    merge: bool,
    /// The text that separates the levels of `key`. Default `:`.
    delimiter: Option<String>,
    /// The environment of `pillar_roots` to render. Default: the `pillarenv` of the minion's
    /// config, or else all environments.
    pillarenv: Option<String>,
    /// Return the real value, and not `**********`. Only the job's submitter and users with full
    /// access see it. Default false.
    #[serde(default)]
    unmask: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Item {
    /// The keys to return, as positional arguments. Colons separate the levels of a nested one:
    /// `db:port`. Default: the whole pillar.
    #[serde(default)]
    keys: VarArgs,
    /// The environment of `pillar_roots` to render. Default: the `pillarenv` of the minion's
    /// config, or else all environments.
    pillarenv: Option<String>,
    /// A map that is merged over the rendered pillar: `pillar='{port: 81}'`.
    pillar: Option<Keywords>,
    /// Return the real values, and not `**********`. Only the job's submitter and users with full
    /// access see them. Default false, except for the whole pillar on a minion with
    /// `pillar_mask_output: False`.
    unmask: Option<bool>,
}

/// Renders the pillar, and calls the template engine's function of this name.
pub fn look_up(
    executor: &Executor,
    function: &str,
    args: &[Json],
    keywords: &Keywords,
    choice: Choice,
) -> brine_exec::Result<Json> {
    let result =
        tree::open(&REGISTRY, executor, choice)?.tree.view("base").call(function, args, keywords);
    result.map(brine_sls::data::untyped).map_err(|error| error.to_string().into())
}

/// Masks a job's return value unless `unmask` is set. A call from a template, a state or the mine
/// always gets the real values.
fn masked_unless(unmask: bool, executor: &Executor, value: Json) -> Json {
    match (executor.is_nested(), unmask) {
        (true, _) => value,
        (false, true) => {
            secrets::unmask_return_value();
            value
        }
        (false, false) => mask(value),
    }
}

/// Prepares a job that calls a function which only the template engine has, such as `match.glob`.
pub fn as_in_template(call: &Call) -> Result<Prepared, String> {
    let function = call.function.clone();
    let (args, mut keywords) = arguments::all_untyped(call);
    // Of these functions only two take `unmask`, with Salt's defaults.
    let unmasks_by_default = match function.as_str() {
        "pillar.fetch" => Some(false),
        "pillar.raw" => Some(true),
        _ => None,
    };
    let unmask = unmasks_by_default
        .map(|default| keywords.shift_remove("unmask").map_or(default, |given| given == true));
    in_worker(move |executor| {
        let value = look_up(executor, &function, &args, &keywords, Choice::default())?;
        Ok(match unmask {
            Some(unmask) => masked_unless(unmask, executor, value),
            None => value,
        })
    })
}

pub fn get(get: Get) -> Result<Prepared, String> {
    let Get { key, default, merge, delimiter, pillarenv, unmask } = get;
    let args =
        [json!(key), default.unwrap_or(json!("")), json!(merge), Json::Null, json!(delimiter)];
    let choice = Choice { pillarenv, ..Choice::default() };
    in_worker(move |executor| {
        let value = look_up(executor, "pillar.get", &args, &Keywords::new(), choice)?;
        Ok(masked_unless(unmask, executor, value))
    })
}

pub fn item(Item { keys, pillarenv, pillar, unmask }: Item) -> Result<Prepared, String> {
    let keys: Vec<Json> = keys.0.into_iter().map(Json::from).collect();
    let choice = Choice { pillarenv, pillar, ..Choice::default() };
    in_worker(move |executor| {
        let value = look_up(executor, "pillar.items", &keys, &Keywords::new(), choice)?;
        // As in Salt, `pillar_mask_output: False` unmasks only a call for the whole pillar.
        let config = executor.minion().config()?.opts;
        let by_default = keys.is_empty() && config.get("pillar_mask_output") == Some(&json!(false));
        Ok(masked_unless(unmask.unwrap_or(by_default), executor, value))
    })
}

pub fn ls(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| look_up(executor, "pillar.ls", &[], &Keywords::new(), Choice::default()))
}
