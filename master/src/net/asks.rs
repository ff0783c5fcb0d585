//! What one minion's workers ask of the master.

use std::collections::VecDeque;
use std::sync::Arc;

use brine_proto::MinionId;
use brine_proto::limits::{ASKS, GRAINS, KIB};
use brine_proto::v1::ask::Body;
use brine_proto::v1::{Ask, Told, told};
use prost::Message;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::Backend;
use crate::engine::{Input, MinionAsk};
use crate::ledger::LinkId;

/// Asks that are worked on at once, beside one for a piece of a file.
const AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Asks {
    waiting: VecDeque<Ask>,
    /// One at a time, so that writes keep their order, and a link holds little memory.
    piece: JoinSet<Option<Told>>,
    others: JoinSet<Option<Told>>,
}

fn is_for_a_piece(ask: &Ask) -> bool {
    matches!(ask.body, Some(Body::ReadFile(_) | Body::UseParcel(_)))
}

impl Asks {
    /// The error is what the minion has done wrong.
    pub fn add(&mut self, ask: Ask) -> Result<(), &'static str> {
        if self.waiting.len() == ASKS || ask.encoded_len() > GRAINS + KIB {
            return Err("it has asked for too much at once");
        }
        self.waiting.push_back(ask);
        Ok(())
    }

    /// Call it only when the link has room for answers.
    pub fn begin(&mut self, minion: &MinionId, link: LinkId, backend: &Arc<Backend>) {
        let has_room = |asks: &Self, ask: &Ask| match is_for_a_piece(ask) {
            true => asks.piece.is_empty(),
            false => asks.others.len() < AT_ONCE,
        };
        while let Some(ask) = self
            .waiting
            .iter()
            .position(|ask| has_room(self, ask))
            .and_then(|index| self.waiting.remove(index))
        {
            let tasks = if is_for_a_piece(&ask) { &mut self.piece } else { &mut self.others };
            tasks.spawn(answer(ask, minion.clone(), link, backend.clone()));
        }
    }

    /// `None` at once if nothing is being worked on, and `Some(None)` for an ask that the master
    /// cannot answer now. Safe to cancel.
    pub async fn next(&mut self) -> Option<Option<Told>> {
        tokio::select! {
            Some(told) = self.others.join_next() => Some(told.ok().flatten()),
            Some(told) = self.piece.join_next() => Some(told.ok().flatten()),
            else => None,
        }
    }
}

async fn answer(
    Ask { id, body }: Ask,
    minion: MinionId,
    link: LinkId,
    backend: Arc<Backend>,
) -> Option<Told> {
    let body = match body {
        Some(body @ (Body::ListFiles(_) | Body::FindFile(_) | Body::ReadFile(_))) => {
            backend.aside(|it| it.roots.answer(body)).await?
        }
        Some(Body::UseParcel(request)) => {
            let served = backend.aside(move |it| it.parcels.serve(&request, Some(&minion))).await?;
            served.map_or_else(told::Body::Error, told::Body::Data)
        }
        body => {
            let (reply, answer) = oneshot::channel();
            backend
                .engine
                .send(Input::Ask(Box::new(MinionAsk { minion, link, body, reply })))
                .await
                .ok()?;
            answer.await.ok()?
        }
    };
    Some(Told { id, body: Some(body) })
}
