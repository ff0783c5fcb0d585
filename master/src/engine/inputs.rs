//! Passes each of a cycle's inputs to the part of the engine that decides it.

use brine_ledger::records::DataKind;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{self, reply, request};
use brine_store::{Result, StoreArchive};
use tokio::sync::OwnedSemaphorePermit;

use super::commands::{Answer, Commands};
use super::core::Core;
use super::gauges::set_gauges;
use super::replies::PendingReplies;
use super::workers::WorkerCalls;
use crate::auth::access::Caller;
use crate::channels::input::{Input, Request};
use crate::request_error::{RequestError, error_reply, no_job};

impl Core {
    /// Applies one input to the state in memory.
    pub fn decide(
        &mut self,
        input: Input,
        replies: &mut PendingReplies,
        memory_permits: &mut Vec<OwnedSemaphorePermit>,
    ) -> Result<()> {
        let Self { context, store, health, state, .. } = self;
        match input {
            Input::Request(request) => self.decide_request(*request, replies)?,
            Input::Snapshot(reply) => replies.snapshots.push(reply),
            Input::Inspect(inspection) => replies.inspections.push(inspection),
            Input::Check { sets_gauges, reply } => {
                if sets_gauges {
                    set_gauges(context, state, &**store, &self.links);
                }
                let _ = reply.send(health.check(&mut **store));
            }
            other if health.fault().is_some() => other.refuse(health.fault().unwrap_or_default()),
            Input::Admit(admit) => {
                let decision =
                    self.admission.admit(*admit, state, &mut self.links, &mut self.peers);
                replies.decisions.push(decision);
            }
            Input::Message { minion, link, body, memory_permit, bulk_permit } => {
                drop(bulk_permit);
                memory_permits.extend(memory_permit);
                state.ledger.receive(&minion, link, body, &StoreArchive(&**store))?;
            }
            Input::Grains { minion, link, grains }
                if state.ledger.link_of(&minion) == Some(link) =>
            {
                state.data[DataKind::Grains].set(&minion, &grains)
            }
            Input::Closed { minion, link, reason } => state.ledger.closed(&minion, link, &reason),
            Input::FromWorker(call) if state.ledger.link_of(&call.minion) == Some(call.link) => {
                let jobs = context.job_reader(&**store);
                let mut calls = WorkerCalls { context, state, jobs, health };
                let response = calls.serve(&call.minion, call.body, call.module)?;
                replies.worker_responses.push((call.reply, response));
            }
            // A worker's request or grains get here only from a link that has been replaced.
            // The other inputs only bring on a cycle.
            Input::FromWorker(_)
            | Input::Grains { .. }
            | Input::PeerCommitted
            | Input::BackupBegins
            | Input::Stop => {}
        }
        Ok(())
    }

    /// A refusal is sent at once, as it has changed nothing. Any other reply waits for the commit.
    fn decide_request(&mut self, request: Request, replies: &mut PendingReplies) -> Result<()> {
        let Request { caller, body, prepared, reply } = request;
        let answer = match body {
            request::Body::DeleteJob(delete) => self.delete_job(&caller, &delete.job),
            body => {
                let Self { context, store, health, state, .. } = self;
                let jobs = context.job_reader(&**store);
                Commands { context, state, jobs, health }.decide(caller, body, prepared)
            }
        };
        match answer {
            Ok(answer) => replies.answers.push((reply, answer)),
            Err(RequestError::Refused(kind, message)) => {
                drop(reply.send(error_reply(kind, message)))
            }
            // A command finds damage in the store while it looks something up, before it has
            // changed anything, so the cycle can go on.
            Err(RequestError::Store(error)) if error.is_damage() => {
                drop(reply.send(error_reply(Kind::Unavailable, error.to_string())))
            }
            Err(RequestError::Store(error)) => {
                let _ = reply.send(error_reply(Kind::InDoubt, error.to_string()));
                return Err(error);
            }
        }
        Ok(())
    }

    /// The one command that writes to the store itself, and not to the state.
    fn delete_job(&mut self, caller: &Caller, name: &str) -> Result<Answer, RequestError> {
        let jid = self.context.job_reader(&*self.store).jid_named(name)?;
        self.health.require_writable()?;
        if !self.retention.delete_job(
            jid,
            &mut *self.store,
            &self.state.ledger,
            &self.context.backups,
        )? {
            return Err(no_job(name));
        }
        tracing::info!(%jid, user = &*caller.name, "deleted a job");
        Ok(Answer::Ready(reply::Body::JobDeleted(v1::JobDeleted { jid: jid.to_string() })))
    }
}
