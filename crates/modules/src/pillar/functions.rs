//! `pillar.*`. Each call has the pillar rendered afresh.

use brine_apply::tree::{self, Choice};
use brine_exec::{Executor, secrets};
use brine_messages::v1::Call;
use brine_module_api::types::{Nothing, Words};
use brine_module_api::{Prepared, in_worker};
use brine_sls::secrets::mask;
use brine_sls::{Keywords, arguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::REGISTRY;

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

/// Does what the template function of this name does.
pub fn look_up(
    executor: &Executor,
    function: &str,
    args: &[Json],
    keywords: &Keywords,
    choice: Choice,
) -> brine_exec::Result<Json> {
    let result = tree::open(&REGISTRY, executor, choice)?.0.call(function, args, keywords);
    result.map_err(|error| error.to_string().into())
}

/// Only the run's own function masks. Templates, states and the mine get the values.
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
        // As in Salt, this key of the minion's config is only about the whole pillar.
        let config = executor.minion().config()?.opts;
        let by_default = keys.is_empty() && config.get("pillar_mask_output") == Some(&json!(false));
        Ok(masked_unless(unmask.unwrap_or(by_default), executor, value))
    })
}

pub fn ls(_: Nothing) -> Result<Prepared, String> {
    in_worker(|executor| look_up(executor, "pillar.ls", &[], &Keywords::new(), Choice::default()))
}
