//! Serves the requests that one minion's workers send over its link. Files, parcels, pillar and
//! reads of the mine are served here, and the rest goes to the engine.

use std::collections::VecDeque;
use std::sync::Arc;

use brine_ledger::LinkId;
use brine_messages::MinionId;
use brine_messages::limits::{GRAINS, KIB, WORKER_REQUEST, WORKER_REQUESTS_IN_FLIGHT};
use brine_messages::v1::worker_request::Body;
use brine_messages::v1::{WorkerRequest, WorkerResponse, worker_response};
use prost::Message;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::Backend;
use crate::channels::input::{Input, WorkerCall};
use crate::minions::pillars;
use crate::parcels::{self, User};

/// How many requests of one link are served at once, not counting the one in `in_order`.
const AT_ONCE: usize = 4;

#[derive(Default)]
pub struct WorkerRequests {
    waiting: VecDeque<WorkerRequest>,
    /// The requests for which [`must_queue`] holds. They run one at a time, so that writes and
    /// grains keep their order, and a link holds little memory.
    in_order: JoinSet<Option<WorkerResponse>>,
    others: JoinSet<Option<WorkerResponse>>,
}

fn must_queue(request: &WorkerRequest) -> bool {
    matches!(request.body, Some(Body::ReadFile(_) | Body::UseParcel(_) | Body::SetGrains(_)))
}

impl WorkerRequests {
    /// Queues a request. An error names the minion's violation of the protocol.
    pub fn add(&mut self, request: WorkerRequest) -> Result<(), &'static str> {
        let largest = if matches!(request.body, Some(Body::GetPillar(_))) {
            WORKER_REQUEST
        } else {
            GRAINS + KIB
        };
        if self.waiting.len() == WORKER_REQUESTS_IN_FLIGHT || request.encoded_len() > largest {
            return Err("it has asked for too much at once");
        }
        self.waiting.push_back(request);
        Ok(())
    }

    /// Starts as many waiting requests as the limits allow. Call it only when the link has room for
    /// the responses.
    pub fn begin(&mut self, minion: &MinionId, link: LinkId, backend: &Arc<Backend>) {
        let has_room = |requests: &Self, request: &WorkerRequest| match must_queue(request) {
            true => requests.in_order.is_empty(),
            false => requests.others.len() < AT_ONCE,
        };
        while let Some(request) = self
            .waiting
            .iter()
            .position(|request| has_room(self, request))
            .and_then(|index| self.waiting.remove(index))
        {
            let tasks = if must_queue(&request) { &mut self.in_order } else { &mut self.others };
            tasks.spawn(answer(request, minion.clone(), link, backend.clone()));
        }
    }

    /// The next response. It is `None` at once if no request is being served, and `Some(None)` for
    /// a request that the master cannot answer now. Safe to cancel.
    pub async fn next(&mut self) -> Option<Option<WorkerResponse>> {
        tokio::select! {
            Some(response) = self.others.join_next() => Some(response.ok().flatten()),
            Some(response) = self.in_order.join_next() => Some(response.ok().flatten()),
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
    let call_engine = async |body| {
        let (reply, answer) = oneshot::channel();
        let call = WorkerCall { minion: minion.clone(), link, body, module: module.clone(), reply };
        backend.engine.send(Input::FromWorker(Box::new(call))).await.ok()?;
        answer.await.ok()
    };
    let body = match body {
        Some(
            body @ (Body::ListFiles(_)
            | Body::FindFile(_)
            | Body::FindFiles(_)
            | Body::ReadFile(_)
            | Body::GetPython(_)
            | Body::FindModule(_)),
        ) => {
            let _thread = backend.file_threads.acquire().await;
            backend.run_blocking(|it| it.roots.answer(body)).await?
        }
        Some(Body::UseParcel(request)) => {
            if !backend.parcels.has_admitted(&request.parcel, &minion) {
                call_engine(Some(Body::UseParcel(request.clone()))).await?;
            }
            let _thread = backend.file_threads.acquire().await;
            let minion = minion.clone();
            let served = backend
                .run_blocking(move |it| it.parcels.serve(&request, User::Minion(&minion)))
                .await?;
            match served {
                Ok(data) => worker_response::Body::Data(data),
                Err(error) if error.kind() == std::io::ErrorKind::NotConnected => return None,
                Err(error) => worker_response::Body::Error(parcels::explain(&error)),
            }
        }
        Some(Body::GetPillar(request)) => {
            let worker_response::Body::Data(grains) =
                call_engine(Some(Body::GetPillar(request.clone()))).await?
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
            Ok(()) => call_engine(Some(Body::ChangeMine(change))).await?,
            Err(reason) => worker_response::Body::Error(reason),
        },
        body => call_engine(body).await?,
    };
    Some(WorkerResponse { id, body: Some(body) })
}
