//! What waits to go out on one link, and how a job for one minion gets past a job for all.
//!
//! Each link keeps its order. What changes is when its task runs: links that only have work for a
//! crowd are woken a few at a time, and only so many of their replies wait for the engine at once.
//! So every queue on the way stays short, and a link that is *favoured* skips the wait.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use brine_messages::v1::{FromMaster, from_master};
use tokio::sync::{Notify, mpsc, oneshot};

/// More than an Offer and a Resume for each of a link's runs.
const MAX_QUEUED: usize = 32_768;
/// More minions than this are a crowd.
const FEW: usize = 64;
/// From an Offer to a few. Beside a run that takes longer, the wait hardly counts.
const FAVOUR: Duration = Duration::from_secs(2);

pub enum Outgoing {
    Message(Arc<FromMaster>),
    Probe(oneshot::Sender<()>),
}

#[derive(Default)]
struct State {
    queue: VecDeque<Outgoing>,
    is_closed: bool,
    /// It is on its way through the [`Waker`].
    is_due: bool,
    favoured_at: Option<Instant>,
}

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    wake: Notify,
}

/// The engine's end. When it is dropped, the link closes.
pub struct Sender(Arc<Outbox>);

pub fn channel() -> (Sender, Arc<Outbox>) {
    let outbox = Arc::new(Outbox::default());
    (Sender(outbox.clone()), outbox)
}

impl State {
    fn is_favoured(&self) -> bool {
        self.favoured_at.is_some_and(|at| at.elapsed() < FAVOUR)
    }
}

impl Outbox {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` once it is closed and empty. Safe to cancel.
    pub async fn next(&self) -> Option<Outgoing> {
        loop {
            if let Some(next) = self.try_next() {
                return next;
            }
            self.wake.notified().await;
        }
    }

    fn try_next(&self) -> Option<Option<Outgoing>> {
        let mut state = self.state();
        let next = state.queue.pop_front();
        if state.queue.is_empty() {
            state.queue.shrink_to(4);
        }
        (next.is_some() || state.is_closed).then_some(next)
    }

    pub fn is_closed(&self) -> bool {
        self.state().is_closed
    }

    /// Returns once the link is favoured. Safe to cancel.
    pub async fn favoured(&self) {
        while !self.state().is_favoured() {
            self.wake.notified().await;
        }
    }
}

impl Sender {
    /// Returns false if the queue is full. The link is to be woken with all of `due`.
    pub fn push(&self, message: Arc<FromMaster>, due: &mut Vec<Arc<Outbox>>) -> bool {
        // All minions of a job share its Offer.
        let is_for_few = matches!(message.body, Some(from_master::Body::Offer(_)))
            && Arc::strong_count(&message) <= FEW;
        let mut state = self.0.state();
        if state.queue.len() == MAX_QUEUED {
            return false;
        }
        state.queue.push_back(Outgoing::Message(message));
        if is_for_few {
            state.favoured_at = Some(Instant::now());
        }
        if state.is_favoured() {
            self.0.wake.notify_one();
        } else if !std::mem::replace(&mut state.is_due, true) {
            due.push(self.0.clone());
        }
        true
    }

    pub fn queued(&self) -> usize {
        self.0.state().queue.len()
    }

    /// The receiver fires when the minion next answers a heartbeat.
    pub fn probe(&self) -> oneshot::Receiver<()> {
        let ((probe, answer), mut state) = (oneshot::channel(), self.0.state());
        if state.queue.len() < MAX_QUEUED {
            state.queue.push_back(Outgoing::Probe(probe));
        }
        self.0.wake.notify_one();
        answer
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.0.state().is_closed = true;
        self.0.wake.notify_one();
    }
}

/// Its queue holds each link at most once.
pub struct Waker(mpsc::UnboundedSender<Vec<Arc<Outbox>>>);

fn wake(outboxes: &[Arc<Outbox>]) {
    for outbox in outboxes {
        outbox.state().is_due = false;
        outbox.wake.notify_one();
    }
}

impl Waker {
    /// Call it on the runtime that has the links.
    pub fn start() -> Self {
        let (sender, mut crowds) = mpsc::unbounded_channel::<Vec<_>>();
        tokio::spawn(async move {
            while let Some(crowd) = crowds.recv().await {
                for few in crowd.chunks(FEW) {
                    wake(few);
                    tokio::task::yield_now().await;
                }
            }
        });
        Self(sender)
    }

    pub fn wake(&self, due: Vec<Arc<Outbox>>) {
        if due.len() <= FEW { wake(&due) } else { drop(self.0.send(due)) }
    }
}

#[cfg(test)]
mod tests {
    use brine_messages::v1::Offer;
    use futures_util::FutureExt;

    use super::*;

    fn offer(jid: &str) -> Arc<FromMaster> {
        let offer = Offer { jid: jid.into(), ..Offer::default() };
        Arc::new(FromMaster { body: Some(from_master::Body::Offer(offer)) })
    }

    #[test]
    fn a_job_for_one_favours_its_link_and_still_follows_the_job_for_all() {
        let ((sender, outbox), mut due) = (channel(), Vec::new());
        let for_all = vec![offer("all"); 1000];
        assert!(sender.push(for_all[0].clone(), &mut due));
        assert!(due.len() == 1 && outbox.favoured().now_or_never().is_none());
        assert!(sender.push(offer("one"), &mut due));
        assert!(outbox.favoured().now_or_never().is_some());

        drop(sender);
        for jid in ["all", "one"] {
            let next = outbox.next().now_or_never().flatten();
            assert!(matches!(next, Some(Outgoing::Message(message)) if message == offer(jid)));
        }
        assert!(matches!(outbox.next().now_or_never(), Some(None)));
    }
}
