//! The replies that a cycle has decided, and must hold back until its commit is durable.

use std::sync::Arc;

use brine_messages::v1::error::Kind;
use brine_messages::v1::{reply, worker_response};
use brine_store::StoreError;
use tokio::sync::oneshot;

use super::commands::Answer;
use crate::channels::input::{Decision, Inspection};
use crate::minions::matching::FleetSnapshot;
use crate::request_error::error_reply;

#[derive(Default)]
pub struct PendingReplies {
    pub answers: Vec<(oneshot::Sender<reply::Body>, Answer)>,
    pub decisions: Vec<(oneshot::Sender<Decision>, Decision)>,
    pub worker_responses: Vec<(oneshot::Sender<worker_response::Body>, worker_response::Body)>,
    pub snapshots: Vec<oneshot::Sender<Arc<FleetSnapshot>>>,
    pub inspections: Vec<Inspection>,
}

impl PendingReplies {
    /// Tells the clients that the commit has failed. The other replies are dropped, which closes
    /// those minions' connections.
    pub fn fail(self, error: &StoreError) {
        let kind = if error.leaves_doubt() { Kind::InDoubt } else { Kind::Unavailable };
        for (reply, _) in self.answers {
            let _ = reply.send(error_reply(kind, error.to_string()));
        }
    }
}
