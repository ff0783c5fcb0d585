//! The `manage.*` runners.

use std::collections::HashSet;
use std::time::Duration;

use brine_messages::duration::{self, millis};
use brine_messages::v1::target::Kind;
use brine_messages::v1::{Status, Submit, Target, error};
use brine_proto::client::Client;
use serde_json::{Value as Json, json};

use super::Result;
use super::arguments::RunnerArguments;

/// Returns `{"up": […], "down": […]}`. A minion is up if it answers a ping. One that has no link is
/// down at once, and is not pinged.
pub async fn status(
    client: &mut Client,
    given: &RunnerArguments,
    timeout: Option<Duration>,
) -> Result<Json> {
    let kind = given.parsed("tgt_type", Kind::named)?;
    let target = |kind: Kind, expression: &str| Target {
        kind: kind.into(),
        expression: expression.into(),
        ..Target::default()
    };
    let matched = match client
        .preview(&target(kind.unwrap_or(Kind::Glob), given.text("tgt").unwrap_or("*")))
        .await
    {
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
            delivery_wait_ms: given.parsed("timeout", duration::parse)?.or(timeout).map(millis),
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

pub async fn up(
    client: &mut Client,
    given: &RunnerArguments,
    timeout: Option<Duration>,
) -> Result<Json> {
    Ok(status(client, given, timeout).await?["up"].take())
}

pub async fn down(
    client: &mut Client,
    given: &RunnerArguments,
    timeout: Option<Duration>,
) -> Result<Json> {
    Ok(status(client, given, timeout).await?["down"].take())
}
