//! What one minion's workers ask of the master.

use std::collections::VecDeque;
use std::sync::Arc;

use brine_ledger::LinkId;
use brine_messages::MinionId;
use brine_messages::limits::{ASK, ASKS, GRAINS, KIB};
use brine_messages::v1::worker_request::Body;
use brine_messages::v1::{WorkerRequest, WorkerResponse, worker_response};
use prost::Message;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::Backend;
use crate::engine::{Input, MinionAsk};
use crate::parcels::{self, User};
use crate::pillars;

/// Asks that are worked on at once, beside one that must queue.
const AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Asks {
    waiting: VecDeque<WorkerRequest>,
    /// One at a time, so that writes and grains keep their order, and a link holds little memory.
    in_order: JoinSet<Option<WorkerResponse>>,
    others: JoinSet<Option<WorkerResponse>>,
}

fn must_queue(ask: &WorkerRequest) -> bool {
    matches!(ask.body, Some(Body::ReadFile(_) | Body::UseParcel(_) | Body::SetGrains(_)))
}

impl Asks {
    /// The error is what the minion has done wrong.
    pub fn add(&mut self, ask: WorkerRequest) -> Result<(), &'static str> {
        let largest = if matches!(ask.body, Some(Body::GetPillar(_))) { ASK } else { GRAINS + KIB };
        if self.waiting.len() == ASKS || ask.encoded_len() > largest {
            return Err("it has asked for too much at once");
        }
        self.waiting.push_back(ask);
        Ok(())
    }

    /// Call it only when the link has room for answers.
    pub fn begin(&mut self, minion: &MinionId, link: LinkId, backend: &Arc<Backend>) {
        let has_room = |asks: &Self, ask: &WorkerRequest| match must_queue(ask) {
            true => asks.in_order.is_empty(),
            false => asks.others.len() < AT_ONCE,
        };
        while let Some(ask) = self
            .waiting
            .iter()
            .position(|ask| has_room(self, ask))
            .and_then(|index| self.waiting.remove(index))
        {
            let tasks = if must_queue(&ask) { &mut self.in_order } else { &mut self.others };
            tasks.spawn(answer(ask, minion.clone(), link, backend.clone()));
        }
    }

    /// `None` at once if nothing is being worked on, and `Some(None)` for an ask that the master
    /// cannot answer now. Safe to cancel.
    pub async fn next(&mut self) -> Option<Option<WorkerResponse>> {
        tokio::select! {
            Some(told) = self.others.join_next() => Some(told.ok().flatten()),
            Some(told) = self.in_order.join_next() => Some(told.ok().flatten()),
            else => None,
        }
    }
}

async fn answer(
    WorkerRequest { id, body }: WorkerRequest,
    minion: MinionId,
    link: LinkId,
    backend: Arc<Backend>,
) -> Option<WorkerResponse> {
    let module = match &body {
        Some(Body::OwnJob(job)) => {
            let function = job.call.as_ref().map(|call| call.function.clone());
            super::control::module_of(function.unwrap_or_default(), &backend).await
        }
        _ => None,
    };
    let of_engine = async |body| {
        let (reply, answer) = oneshot::channel();
        let ask = MinionAsk { minion: minion.clone(), link, body, module: module.clone(), reply };
        backend.engine.send(Input::FromWorker(Box::new(ask))).await.ok()?;
        answer.await.ok()
    };
    let body = match body {
        Some(
            body
            @ (Body::ListFiles(_) | Body::FindFile(_) | Body::FindFiles(_) | Body::ReadFile(_)),
        ) => {
            let _thread = backend.file_threads.acquire().await;
            backend.aside(|it| it.roots.answer(body)).await?
        }
        Some(Body::UseParcel(request)) => {
            if !backend.parcels.has_admitted(&request.parcel, &minion) {
                of_engine(Some(Body::UseParcel(request.clone()))).await?;
            }
            let (_thread, minion) = (backend.file_threads.acquire().await, minion.clone());
            let served =
                backend.aside(move |it| it.parcels.serve(&request, User::Minion(&minion))).await?;
            match served {
                Ok(data) => worker_response::Body::Data(data),
                Err(error) if error.kind() == std::io::ErrorKind::NotConnected => return None,
                Err(error) => worker_response::Body::Error(parcels::explain(&error)),
            }
        }
        Some(Body::GetPillar(request)) => {
            let worker_response::Body::Data(grains) =
                of_engine(Some(Body::GetPillar(request.clone()))).await?
            else {
                return None;
            };
            let rendered =
                backend.pillars.render(&minion, &pillars::decode(grains), &request).await;
            rendered.map_or_else(worker_response::Body::Error, |json| {
                worker_response::Body::Data(json.into())
            })
        }
        Some(Body::GetMine(request)) => {
            let found = backend.get_mine(minion.clone(), request).await?;
            found.map_or_else(worker_response::Body::Error, |json| {
                worker_response::Body::Data(json.into())
            })
        }
        Some(Body::ChangeMine(change)) => match backend.check_readers(&minion, &change).await? {
            Ok(()) => of_engine(Some(Body::ChangeMine(change))).await?,
            Err(reason) => worker_response::Body::Error(reason),
        },
        body => of_engine(body).await?,
    };
    Some(WorkerResponse { id, body: Some(body) })
}
