//! Sends requests to the master: those of workers, and those of the minion's schedule.

use brine_messages::v1::{Nothing, WorkerRequest, from_minion, worker_request, worker_response};

use super::Minion;
use super::relay::PendingRequest;

impl Minion {
    /// Relays a worker's request. With no link the request is dropped, which closes the worker's
    /// connection, and the worker sends the request again.
    pub(super) fn on_worker_request(&mut self, mut pending: PendingRequest) {
        // A worker sends this request empty, and the minion fills in the grains.
        if let Some(worker_request::Body::SetGrains(grains)) = &mut pending.request.body {
            match brine_grains::collect(&self.context) {
                Ok(fresh) => *grains = fresh.into(),
                Err(reason) => return pending.respond(worker_response::Body::Error(reason)),
            }
            self.journal.set_grains(grains);
            // With no link, the next Hello will carry the new grains.
            if !self.link.is_up() {
                return pending.respond(worker_response::Body::Done(Nothing {}));
            }
        }
        if self.link.is_up() {
            self.link.send(from_minion::Body::Request(self.relay.forward(pending)));
        }
    }

    /// Asks the master to make the next scheduled job that is due, if there is one.
    pub(super) fn request_scheduled_job(&mut self) {
        if let Some((id, job)) = self.schedule.next() {
            let body = Some(worker_request::Body::OwnJob(job));
            self.link.send(from_minion::Body::Request(WorkerRequest { id, body }));
        }
    }
}
