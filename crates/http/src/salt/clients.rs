//! Carries out the commands of a lowstate in order, as salt-api's `local` and `runner` clients do.

use std::time::Duration;

use brine_frontend::salt::{RunnerCall, jobs};
use brine_messages::functions;
use brine_messages::v1::Submit;
use brine_messages::v1::error::Kind;
use brine_proto::client::{Client, ClientError};
use serde_json::{Map, Value as Json, json};

use super::low::{Action, Command};
use crate::error::{Code, Error};
use crate::session::Session;

type Result<T, E = ClientError> = std::result::Result<T, E>;

struct Execution<'a> {
    client: Client,
    user: &'a str,
    /// The jobs that this request has submitted so far. An error must name them, as they go on.
    jids: Vec<String>,
    returns: Vec<Json>,
}

/// Carries out the commands, and returns the list that the response has under `return`.
pub async fn execute(session: &Session, commands: Vec<Command>) -> Result<Vec<Json>, Error> {
    let waits = commands.iter().any(|command| !matches!(command.action, Action::Start(_)));
    let _permit = waits.then(|| session.permit()).transpose()?;

    let mut execution = Execution {
        client: session.client(),
        user: &session.token.name,
        jids: Vec::new(),
        returns: Vec::new(),
    };
    for command in commands {
        match execution.carry_out(command).await {
            Ok(()) => {}
            Err(error) if execution.jids.is_empty() => return Err(error.into()),
            Err(error) => {
                let jids = execution.jids.join(", ");
                return Err(Error::new(
                    Code::InDoubt,
                    format!("{error}; but this request has made jobs, which go on: {jids}"),
                ));
            }
        }
    }
    Ok(execution.returns)
}

impl Execution<'_> {
    async fn carry_out(&mut self, Command { action, full_return }: Command) -> Result<()> {
        let done = match action {
            Action::Start(submit) => self.start(submit).await,
            Action::Wait(submit) => self.wait(submit, full_return).await,
            Action::Runner { call, timeout } => self.run(&call, timeout, full_return).await,
        };
        match done {
            Err(error) if error.is(Kind::NoMatch) => self.returns.push(json!({})),
            values => self.returns.extend(values?),
        }
        Ok(())
    }

    async fn submit(&mut self, submit: Submit) -> Result<String> {
        let jid = self.client.submit(submit).await?.jid;
        self.jids.push(jid.clone());
        Ok(jid)
    }

    async fn start(&mut self, submit: Submit) -> Result<Vec<Json>> {
        let jid = self.submit(submit).await?;
        let minions: Json =
            self.client.all_runs(&jid).await?.into_iter().map(|run| run.minion).collect();
        Ok(vec![json!({"jid": jid, "minions": minions})])
    }

    async fn wait(&mut self, submit: Submit, full_return: bool) -> Result<Vec<Json>> {
        let is_batch = submit.batch.is_some();
        let jid = self.submit(submit).await?;
        let mut results = Map::new();
        for mut run in self.client.wait(&jid).await? {
            self.client.fill_output(&mut run).await?;
            let minion = run.minion.clone();
            let status = run.latest_status().name();
            let has_states = functions::applies_states(&run.function);
            let mut result = jobs::result(run);
            let mut value = result["return"].take();
            if full_return && !is_batch {
                let mut full = json!({"ret": null, "retcode": result["retcode"], "jid": jid, "status": status});
                full["ret"] = value;
                if has_states {
                    full["out"] = "highstate".into();
                }
                value = full;
            }
            results.insert(minion, value);
        }
        Ok(match is_batch {
            true => results.into_iter().map(|one| Json::from_iter([one])).collect(),
            false => vec![results.into()],
        })
    }

    async fn run(
        &mut self,
        call: &RunnerCall,
        timeout: Option<Duration>,
        full_return: bool,
    ) -> Result<Vec<Json>> {
        let value = call.run(&mut self.client, timeout, warn).await?;
        if !full_return {
            return Ok(vec![value]);
        }
        let mut data =
            json!({"fun": format!("runner.{}", call.name), "user": self.user, "success": true});
        data["return"] = value;
        Ok(vec![Json::from_iter([("data", data)])])
    }
}

/// Logs a runner's warning, since salt-api's responses have no field for one.
pub fn warn(text: &str) {
    tracing::warn!("for a request over HTTP, {text}");
}
