//! The table of runners. A runner executes in the client, and sends ordinary requests to the
//! master.

use std::pin::Pin;
use std::time::Duration;

use brine_proto::client::Client;
use brine_sls::suggest;
use serde_json::Value as Json;

use super::arguments::{RunnerArguments, invalid};
use super::{Result, jobs, manage};

/// The runner that prints events until it is stopped. It has no return value, so the CLI carries it
/// out itself, and [`RunnerCall::run`] refuses it.
pub const EVENT_RUNNER: &str = "state.event";

struct Runner {
    name: &'static str,
    /// In the order in which positional arguments fill them.
    parameters: &'static [&'static str],
    run: for<'a> fn(Context<'a>) -> Running<'a>,
}

type Running<'a> = Pin<Box<dyn Future<Output = Result<Json>> + Send + 'a>>;

/// What a runner is given: see [`RunnerCall::run`].
struct Context<'a> {
    client: &'a mut Client,
    arguments: &'a RunnerArguments,
    timeout: Option<Duration>,
    warn: fn(&str),
}

const MANAGE_PARAMETERS: &[&str] = &["tgt", "tgt_type", "timeout"];

const RUNNERS: &[Runner] = &[
    Runner { name: "jobs.active", parameters: &[], run: |cx| Box::pin(jobs::active(cx.client)) },
    Runner {
        name: "jobs.list_job",
        parameters: &["jid"],
        run: |cx| Box::pin(async move { jobs::list_job(cx.client, cx.arguments.jid()?).await }),
    },
    Runner {
        name: "jobs.list_jobs",
        parameters: &["search_function", "search_target", "start_time", "end_time"],
        run: |cx| Box::pin(jobs::list_jobs(cx.client, cx.arguments, cx.warn)),
    },
    Runner {
        name: "jobs.lookup_jid",
        parameters: &["jid", "missing"],
        run: |cx| Box::pin(jobs::lookup_jid(cx.client, cx.arguments)),
    },
    Runner {
        name: "manage.down",
        parameters: MANAGE_PARAMETERS,
        run: |cx| Box::pin(manage::down(cx.client, cx.arguments, cx.timeout)),
    },
    Runner {
        name: "manage.status",
        parameters: MANAGE_PARAMETERS,
        run: |cx| Box::pin(manage::status(cx.client, cx.arguments, cx.timeout)),
    },
    Runner {
        name: "manage.up",
        parameters: MANAGE_PARAMETERS,
        run: |cx| Box::pin(manage::up(cx.client, cx.arguments, cx.timeout)),
    },
    Runner {
        name: EVENT_RUNNER,
        parameters: &["tagmatch", "count", "quiet", "pretty"],
        run: |_| Box::pin(refuse_events()),
    },
];

async fn refuse_events() -> Result<Json> {
    Err(invalid(format!("{EVENT_RUNNER} has no end: read /events instead")))
}

pub fn runner_names() -> impl Iterator<Item = &'static str> {
    RUNNERS.iter().map(|runner| runner.name)
}

/// A runner, with its arguments bound.
pub struct RunnerCall {
    runner: &'static Runner,
    arguments: RunnerArguments,
}

impl RunnerCall {
    /// Finds the runner and binds `words`, which are as on a command line. Nothing is sent.
    pub fn bind(name: &str, words: &[String]) -> Result<Self> {
        let Some(runner) = RUNNERS.iter().find(|runner| runner.name == name) else {
            let advice = match suggest::closest(name, runner_names()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("there are {}", runner_names().collect::<Vec<_>>().join(", ")),
            };
            return Err(invalid(format!("'{name}' is not available: {advice}")));
        };
        Ok(Self { runner, arguments: RunnerArguments::bind(name, runner.parameters, words)? })
    }

    pub fn name(&self) -> &'static str {
        self.runner.name
    }

    pub fn arguments(&self) -> &RunnerArguments {
        &self.arguments
    }

    /// Runs the runner, and returns its value. `timeout` is the default for its argument of that
    /// name, and `warn` is called with each warning.
    pub async fn run(
        &self,
        client: &mut Client,
        timeout: Option<Duration>,
        warn: fn(&str),
    ) -> Result<Json> {
        (self.runner.run)(Context { client, arguments: &self.arguments, timeout, warn }).await
    }
}
