//! Answers the requests that only read. Each answer is one bounded page.
//!
//! Nothing here can change the ledger or the store: all of it works on shared references, in a
//! [`ReadView`] or one of its parts. The engine calls it after each commit, so that an answer shows
//! only what is durable (rule 11).

pub mod events;
pub mod follow;
mod history;
pub mod jobs;
pub mod minions;
mod paging;
pub mod retries;
pub mod targets;

use brine_messages::v1::error::Kind;
use brine_messages::v1::request::Body;
use brine_messages::v1::{self, reply};
use brine_store::StoreError;
use tokio::sync::oneshot;

use crate::auth::access::Caller;
use crate::auth::api_tokens::ApiTokens;
use crate::parcels::Parcels;
use crate::request_error::{RequestError, error_reply, invalid};
use jobs::JobReader;
use minions::MinionReader;

/// All that a query may read.
pub struct ReadView<'a> {
    pub jobs: JobReader<'a>,
    pub minions: MinionReader<'a>,
    pub api_tokens: &'a ApiTokens,
    pub parcels: &'a Parcels,
    pub info: &'a v1::Info,
    /// The sequence number of the latest event that this master knows to be committed.
    pub last_event: u64,
}

impl ReadView<'_> {
    /// Answers a query that keeps no state between requests. That is any but Follow and ReadBackup.
    pub fn answer(&self, caller: &Caller, query: Body) -> Result<reply::Body, RequestError> {
        let Self { jobs, minions, .. } = self;
        Ok(match query {
            Body::GetJob(get) => reply::Body::Job(jobs.get_job(caller, &get.job)?),
            Body::PlanRetry(plan) => reply::Body::RetryPlan(jobs.plan_retry(caller, &plan.job)?),
            Body::ListJobs(list) => reply::Body::Jobs(jobs.list_jobs(caller, &list)?),
            Body::ListRuns(list) => reply::Body::Runs(jobs.list_runs(caller, &list)?),
            Body::ReadOutput(read) => reply::Body::Output(jobs.read_output(caller, &read)?),
            Body::ListMinions(list) => reply::Body::Minions(minions.list_minions(caller, &list)?),
            Body::GetMinion(get) => reply::Body::Minion(minions.get_minion(caller, &get.id)?),
            Body::ReadEvents(read) => reply::Body::Events(self.read_events(caller, &read)?),
            Body::ListApiTokens(_) => {
                reply::Body::ApiTokens(v1::ApiTokens { tokens: self.api_tokens.list() })
            }
            Body::GetInfo(_) => reply::Body::Info(self.info.clone()),
            Body::Follow(_)
            | Body::ReadBackup(_)
            | Body::Submit(_)
            | Body::CancelJob(_)
            | Body::DeleteJob(_)
            | Body::ChangeKeys(_)
            | Body::CreateToken(_)
            | Body::CreateApiToken(_)
            | Body::RevokeApiToken(_)
            | Body::PreviewTarget(_)
            | Body::UseParcel(_)
            | Body::RevokeToken(_) => return Err(invalid("this is not a query")),
        })
    }
}

/// Sends a query's answer, or its error, to the client's task.
pub fn send_reply(reply: oneshot::Sender<reply::Body>, answer: Result<reply::Body, RequestError>) {
    let _ = reply.send(answer.unwrap_or_else(|failure| match failure {
        RequestError::Refused(kind, message) => error_reply(kind, message),
        RequestError::Store(error @ StoreError::Unavailable { .. }) => {
            error_reply(Kind::InDoubt, error.to_string())
        }
        RequestError::Store(error) => error_reply(Kind::Unavailable, error.to_string()),
    }));
}
