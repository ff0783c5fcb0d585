//! Salt's runners, return values and events, in Salt's shapes.

mod events;
pub mod jobs;
mod manage;
mod shown;

use std::collections::HashMap;
use std::time::Duration;

use brine_messages::v1::Call;
use brine_messages::v1::error::Kind;
use brine_proto::client::{Client, ClientError};
use brine_sls::{arguments, suggest};
use serde_json::Value as Json;

pub use events::Translator;
pub use shown::Shown;

type Result<T, E = ClientError> = std::result::Result<T, E>;

/// The runner that has no end, and no value.
pub const EVENTS: &str = "state.event";

const MANAGE: &[&str] = &["tgt", "tgt_type", "timeout"];

/// Each with its arguments, in their order.
const RUNNERS: &[(&str, &[&str])] = &[
    ("jobs.active", &[]),
    ("jobs.list_job", &["jid"]),
    ("jobs.list_jobs", &["search_function", "search_target", "start_time", "end_time"]),
    ("jobs.lookup_jid", &["jid", "missing"]),
    ("manage.down", MANAGE),
    ("manage.status", MANAGE),
    ("manage.up", MANAGE),
    (EVENTS, &["tagmatch", "count", "quiet", "pretty"]),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    RUNNERS.iter().map(|(name, _)| *name)
}

fn invalid(cause: impl ToString) -> ClientError {
    ClientError::refused(Kind::Invalid, cause)
}

/// A call of a runner.
pub struct Given {
    function: String,
    /// The text of each argument that was given.
    arguments: HashMap<&'static str, String>,
}

impl Given {
    /// `words` are as on a command line.
    pub fn bind(function: &str, words: &[String]) -> Result<Self> {
        let Some((_, parameters)) = RUNNERS.iter().find(|(name, _)| *name == function) else {
            let advice = suggest::closest(function, names()).map_or_else(
                || format!("there are {}", names().collect::<Vec<_>>().join(", ")),
                |name| format!("did you mean `{name}`?"),
            );
            return Err(invalid(format!("'{function}' is not available: {advice}")));
        };
        let (call, mut positions) =
            (Call { words: words.into(), ..Call::default() }, parameters.iter());
        let bind = |(key, text): (Option<&str>, &str)| {
            let name = key.map_or_else(
                || positions.next(),
                |key| parameters.iter().find(|name| **name == key),
            );
            let takes =
                || if parameters.is_empty() { "none".into() } else { parameters.join(", ") };
            let name = name.ok_or_else(|| {
                invalid(format!(
                    "{function} has no argument for `{}`: it takes {}",
                    key.unwrap_or(text),
                    takes()
                ))
            })?;
            Ok((*name, text.into()))
        };
        let arguments = arguments::split(&call).map(bind).collect::<Result<_>>()?;
        Ok(Self { function: function.into(), arguments })
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str)
    }

    pub fn parsed<T, E: std::fmt::Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        self.text(name)
            .map(parse)
            .transpose()
            .map_err(|error| invalid(format!("the argument `{name}` is wrong: {error}")))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self
            .parsed(name, |text| arguments::untyped(text).as_bool().ok_or("write True or False"))?
            .unwrap_or(false))
    }

    fn jid(&self) -> Result<&str> {
        self.text("jid").ok_or_else(|| invalid("name the job: `brine jobs` lists the jids"))
    }
}

/// `timeout` is for a runner that was given none.
pub async fn run(
    client: &mut Client,
    given: &Given,
    timeout: Option<Duration>,
    warn: impl Fn(&str),
) -> Result<Json> {
    Ok(match given.function.as_str() {
        "jobs.active" => jobs::active(client).await?,
        "jobs.list_job" => jobs::list_job(client, given.jid()?).await?,
        "jobs.list_jobs" => jobs::list_jobs(client, given, warn).await?,
        "jobs.lookup_jid" => jobs::lookup_jid(client, given.jid()?, given.flag("missing")?).await?,
        "manage.status" => manage::status(client, given, timeout).await?,
        "manage.up" => manage::status(client, given, timeout).await?["up"].take(),
        "manage.down" => manage::status(client, given, timeout).await?["down"].take(),
        other => return Err(invalid(format!("{other} has no end: read /events instead"))),
    })
}
