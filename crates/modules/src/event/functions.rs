//! The function `event.send`.

use brine_exec::master::client::MasterClient;
use brine_exec::secrets;
use brine_messages::limits::{EVENT_DATA, KIB};
use brine_messages::v1::{Custom, Value, worker_request};
use brine_messages::{random, topics};
use brine_module_api::types::Keywords;
use brine_module_api::{Prepared, in_worker};
use prost::Message;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

#[derive(Deserialize, JsonSchema)]
pub struct Send {
    /// The event's tag, which ends its topic, such as `myapp/deployed`.
    tag: String,
    /// The event's data: a map of up to 64 KiB. Default: an empty map.
    data: Option<Map<String, Json>>,
    /// Any other keyword is added to the event's data. A key of `data` wins over it.
    #[serde(default)]
    kwargs: Keywords,
}

pub fn send(Send { tag, data, mut kwargs }: Send) -> Result<Prepared, String> {
    topics::check_tag(&tag)?;
    let unsupported = ["preload", "with_env", "with_grains", "with_pillar", "with_env_opts"];
    kwargs.0.retain(|name, value| {
        !unsupported.contains(&name.as_str()) || brine_module_api::arguments::is_true(value)
    });
    if let Some(name) = unsupported.into_iter().find(|name| kwargs.0.contains_key(*name)) {
        return Err(format!(
            "event.send lacks Salt's `{name}`: put what the event needs in its data."
        ));
    }
    let data = Value::from(kwargs.0.into_iter().chain(data.unwrap_or_default()).collect::<Json>());
    if data.encoded_len() > EVENT_DATA {
        return Err(format!("An event's data may hold {} KiB at most.", EVENT_DATA / KIB));
    }
    in_worker(move |executor| {
        // A state or a template may have put secrets from the pillar in the event. The event of a
        // job has only what its submitter typed, and goes unchanged.
        let (tag, data) = match executor.is_nested() {
            true => (secrets::blank(&tag), secrets::blank_data(data.into_json()).into()),
            false => (tag, data),
        };
        let custom = Custom {
            tag,
            data: Some(data),
            id: hex::encode(random::bytes::<12>()),
            ..Custom::default()
        };
        MasterClient::open(executor.minion())?
            .request(worker_request::Body::Publish(custom))
            .map(|_| true.into())
    })
}
