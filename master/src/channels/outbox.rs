//! Each link's queue of outgoing messages, and the scheduling that lets a job for one minion
//! overtake a job for the whole fleet.
//!
//! A link's messages are never reordered. What changes is when the link's task runs. Links that
//! have only *bulk* work, from jobs for many minions, are woken in small groups, and only a limited
//! number of their replies may wait for the engine. So every queue on the way stays short. A link
//! that gets the Offer of a small job has *priority* for a while, and skips both waits.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use brine_messages::v1::{FromMaster, from_master};
use tokio::sync::{Notify, mpsc, oneshot};

/// The most messages in one outbox. It is more than an Offer and a Resume for each run that a
/// minion may have open.
const MAX_QUEUED: usize = 32_768;
/// A job for more minions than this is bulk work. It is also how many links are woken at once.
const BULK_THRESHOLD: usize = 64;
/// How long a link has priority after the Offer of a small job. For a run that takes longer, the
/// wait behind bulk work hardly counts.
const PRIORITY_FOR: Duration = Duration::from_secs(2);

pub enum Outgoing {
    Message(Arc<FromMaster>),
    Probe(oneshot::Sender<()>),
}

#[derive(Default)]
struct State {
    queue: VecDeque<Outgoing>,
    is_closed: bool,
    /// The outbox is already queued in the [`Waker`].
    is_due: bool,
    priority_since: Option<Instant>,
}

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    wake: Notify,
}

/// The engine's end of an outbox. Dropping it closes the link.
pub struct Sender(Arc<Outbox>);

pub fn channel() -> (Sender, Arc<Outbox>) {
    let outbox = Arc::new(Outbox::default());
    (Sender(outbox.clone()), outbox)
}

impl State {
    fn has_priority(&self) -> bool {
        self.priority_since.is_some_and(|at| at.elapsed() < PRIORITY_FOR)
    }
}

impl Outbox {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next message, or `None` once the outbox is closed and empty. Safe to cancel.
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

    /// Returns once the link has priority. Safe to cancel.
    pub async fn prioritized(&self) {
        while !self.state().has_priority() {
            self.wake.notified().await;
        }
    }
}

impl Sender {
    /// Queues a message, or returns false if the outbox is full. A link with priority is woken at
    /// once. Any other is added to `due`, which the caller must pass to [`Waker::wake`].
    pub fn push(&self, message: Arc<FromMaster>, due: &mut Vec<Arc<Outbox>>) -> bool {
        // All minions of a job share one Offer, so its reference count gives the job's size.
        let is_for_few = matches!(message.body, Some(from_master::Body::Offer(_)))
            && Arc::strong_count(&message) <= BULK_THRESHOLD;
        let mut state = self.0.state();
        if state.queue.len() == MAX_QUEUED {
            return false;
        }
        state.queue.push_back(Outgoing::Message(message));
        if is_for_few {
            state.priority_since = Some(Instant::now());
        }
        if state.has_priority() {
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
        let (probe, answer) = oneshot::channel();
        let mut state = self.0.state();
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

/// Wakes links in small groups, yielding between them. Its queue holds each link at most once.
pub struct Waker(mpsc::UnboundedSender<Vec<Arc<Outbox>>>);

fn wake(outboxes: &[Arc<Outbox>]) {
    for outbox in outboxes {
        outbox.state().is_due = false;
        outbox.wake.notify_one();
    }
}

impl Waker {
    /// Also returns the waker's task, for the runtime that runs the links.
    pub fn new() -> (Self, impl Future<Output = ()>) {
        let (sender, mut groups) = mpsc::unbounded_channel::<Vec<_>>();
        let task = async move {
            while let Some(group) = groups.recv().await {
                for few in group.chunks(BULK_THRESHOLD) {
                    wake(few);
                    tokio::task::yield_now().await;
                }
            }
        };
        (Self(sender), task)
    }

    pub fn wake(&self, due: Vec<Arc<Outbox>>) {
        if due.len() <= BULK_THRESHOLD { wake(&due) } else { drop(self.0.send(due)) }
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
    fn a_job_for_one_gives_its_link_priority_and_still_follows_the_job_for_all() {
        let (sender, outbox) = channel();
        let mut due = Vec::new();
        let for_all = vec![offer("all"); 1000];
        assert!(sender.push(for_all[0].clone(), &mut due));
        assert!(due.len() == 1 && outbox.prioritized().now_or_never().is_none());
        assert!(sender.push(offer("one"), &mut due));
        assert!(outbox.prioritized().now_or_never().is_some());

        drop(sender);
        for jid in ["all", "one"] {
            let next = outbox.next().now_or_never().flatten();
            assert!(matches!(next, Some(Outgoing::Message(message)) if message == offer(jid)));
        }
        assert!(matches!(outbox.next().now_or_never(), Some(None)));
    }
}
