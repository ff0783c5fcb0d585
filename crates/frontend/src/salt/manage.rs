//! The `manage.*` runners.

use std::collections::HashSet;
use std::time::Duration;

use brine_messages::duration::millis;
use brine_messages::v1::target::Kind;
use brine_messages::v1::{Status, Submit, Target, error};
use brine_proto::client::Client;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Result;
use super::arguments::Parsed;

#[derive(Deserialize, JsonSchema)]
pub struct Ping {
    /// The minions to ping. Default: all.
    tgt: Option<String>,
    /// The kind of target. Default: `glob`.
    tgt_type: Option<Parsed<Kind>>,
    /// How long each minion has to answer.
    timeout: Option<Parsed<Duration>>,
}

/// Returns `{"up": […], "down": […]}`. A minion is up if it answers a ping. One that has no link is
/// down at once, and is not pinged.
pub async fn status(client: &mut Client, given: &Ping, timeout: Option<Duration>) -> Result<Json> {
    let kind = given.tgt_type.as_ref().map_or(Kind::Glob, |kind| kind.0);
    let target = |kind: Kind, expression: &str| Target {
        kind: kind.into(),
        expression: expression.into(),
        ..Target::default()
    };
    let matched = match client.preview(&target(kind, given.tgt.as_deref().unwrap_or("*"))).await {
        Err(why) if why.is(error::Kind::NoMatch) => Default::default(),
        preview => preview?,
    };
    let linked: HashSet<String> = client
        .minions()
        .await?
        .into_iter()
        .filter(|minion| minion.up)
        .map(|minion| minion.id)
        .collect();
    let pinged: Vec<&str> =
        matched.minions.iter().filter(|id| linked.contains(*id)).map(String::as_str).collect();

    let mut answered = HashSet::new();
    if !pinged.is_empty() {
        let ping = Submit {
            target: Some(target(Kind::List, &pinged.join(","))),
            delivery_wait_ms: given.timeout.as_ref().map(|given| given.0).or(timeout).map(millis),
            ..Submit::new("", "test.ping", [""; 0])
        };
        let jid = client.submit(ping).await?.jid;
        answered.extend(
            client
                .wait(&jid)
                .await?
                .into_iter()
                .filter(|run| run.status() == Status::Succeeded)
                .map(|run| run.minion),
        );
    }
    let (up, down): (Vec<_>, Vec<_>) =
        matched.minions.into_iter().chain(matched.unknown).partition(|id| answered.contains(id));
    Ok(json!({"up": up, "down": down}))
}
