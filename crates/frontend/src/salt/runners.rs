//! The table of runners. A runner executes in the client, and sends ordinary requests to the
//! master.

use std::time::Duration;

use brine_messages::v1::Call;
use brine_messages::v1::error::Kind;
use brine_module_api::binder;
use brine_module_api::types::Nothing;
use brine_proto::client::{Client, ClientError};
use brine_sls::suggest;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::events::Listen;
use super::{Result, jobs, manage};

/// A runner, with its arguments.
pub enum Runner {
    Active,
    ListJob(jobs::ListJob),
    ListJobs(jobs::ListJobs),
    LookupJid(jobs::LookupJid),
    Down(manage::Ping),
    Status(manage::Ping),
    Up(manage::Ping),
    /// It prints events until it is stopped, and has no return value. So the CLI carries it out
    /// itself, and [`RunnerCall::run`] refuses it.
    Event(Listen),
}

type Bind = fn(&Call) -> Result<Runner, String>;

const RUNNERS: &[(&str, Bind)] = &[
    ("jobs.active", |call| bind(call).map(|Nothing {}| Runner::Active)),
    ("jobs.list_job", |call| bind(call).map(Runner::ListJob)),
    ("jobs.list_jobs", |call| bind(call).map(Runner::ListJobs)),
    ("jobs.lookup_jid", |call| bind(call).map(Runner::LookupJid)),
    ("manage.down", |call| bind(call).map(Runner::Down)),
    ("manage.status", |call| bind(call).map(Runner::Status)),
    ("manage.up", |call| bind(call).map(Runner::Up)),
    ("state.event", |call| bind(call).map(Runner::Event)),
];

fn bind<A: JsonSchema + DeserializeOwned>(call: &Call) -> Result<A, String> {
    binder::apply(Ok, &binder::describe(A::json_schema).1, call)
}

/// A mistake in a call, in the form in which the master would refuse it.
fn invalid(cause: impl ToString) -> ClientError {
    ClientError::refused(Kind::Invalid, cause)
}

pub fn runner_names() -> impl Iterator<Item = &'static str> {
    RUNNERS.iter().map(|(name, _)| *name)
}

pub struct RunnerCall {
    pub name: &'static str,
    pub runner: Runner,
}

impl RunnerCall {
    /// Finds the runner and binds `words`, which are as on a command line. Nothing is sent.
    pub fn bind(name: &str, words: &[String]) -> Result<Self> {
        let Some((name, bind)) = RUNNERS.iter().find(|(known, _)| *known == name) else {
            let advice = match suggest::closest(name, runner_names()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("there are {}", runner_names().collect::<Vec<_>>().join(", ")),
            };
            return Err(invalid(format!("'{name}' is not available: {advice}")));
        };
        let call = Call { function: String::from(*name), words: words.into(), ..Call::default() };
        Ok(Self { name, runner: bind(&call).map_err(invalid)? })
    }

    /// Runs the runner, and returns its value. `timeout` is the default for its argument of that
    /// name, and `warn` is called with each warning.
    pub async fn run(
        &self,
        client: &mut Client,
        timeout: Option<Duration>,
        warn: fn(&str),
    ) -> Result<Json> {
        match &self.runner {
            Runner::Active => jobs::active(client).await,
            Runner::ListJob(given) => jobs::list_job(client, &given.jid).await,
            Runner::ListJobs(given) => jobs::list_jobs(client, given, warn).await,
            Runner::LookupJid(given) => jobs::lookup_jid(client, given).await,
            Runner::Down(given) => Ok(manage::status(client, given, timeout).await?["down"].take()),
            Runner::Status(given) => manage::status(client, given, timeout).await,
            Runner::Up(given) => Ok(manage::status(client, given, timeout).await?["up"].take()),
            Runner::Event(_) => Err(invalid("state.event has no end: read /events instead")),
        }
    }
}
