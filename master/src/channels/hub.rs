//! Passes the events that the engine publishes to each subscriber's queue. It never waits for a
//! subscriber: one that falls too far behind is disconnected.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use brine_messages::duration::now_ms;
use brine_messages::limits::MIB;
use brine_messages::topics;
use brine_messages::v1::event::Body;
use brine_messages::v1::{Event, Subscribed};
use bytes::Bytes;
use prost::Message;
use tokio::sync::{Notify, mpsc};

/// A subscriber this far behind gets no output events. It can read output from the store.
const OUTPUT_BACKLOG: usize = 4 * MIB;
/// A subscriber this far behind is disconnected, so that it knows that it has missed something.
const MAX_BACKLOG: usize = 16 * MIB;
const MAX_SUBSCRIPTIONS: usize = 1024;
/// How many confirmations may wait for one commit's events.
const MAX_WAITING: usize = 65_536;

type Frames = [Bytes; 2];

fn weight(frames: &Frames) -> usize {
    frames[0].len() + frames[1].len() + size_of::<Frames>()
}

fn encode(topic: String, event: &Event) -> Frames {
    [topic.into(), event.encode_to_vec().into()]
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Subscriber {
    prefixes: Mutex<Vec<Bytes>>,
    /// Bounded by `backlog`, in bytes.
    queue: mpsc::UnboundedSender<Frames>,
    backlog: AtomicUsize,
    /// Fires when the subscriber must be disconnected, because it would miss an event.
    must_go: Notify,
}

impl Subscriber {
    fn push(&self, frames: Frames) {
        if self.backlog.fetch_add(weight(&frames), Relaxed) > MAX_BACKLOG {
            self.must_go.notify_one();
        } else {
            let _ = self.queue.send(frames);
        }
    }
}

/// The `brine/subscribed` events that wait for one commit's events, so as not to overtake them.
/// Dropping it sends them.
#[derive(Default)]
struct Confirmations(Mutex<Vec<(Arc<Subscriber>, Frames)>>);

impl Drop for Confirmations {
    fn drop(&mut self) {
        lock(&self.0).drain(..).for_each(|(subscriber, frames)| subscriber.push(frames));
    }
}

#[derive(Default)]
pub struct Hub {
    subscribers: Mutex<Vec<Arc<Subscriber>>>,
    /// The sequence number of the latest event that is stored.
    head: AtomicU64,
    /// Those of the latest [`Audience`], for as long as that lives.
    confirmations: Mutex<Weak<Confirmations>>,
}

impl Hub {
    /// Call it before the events up to `head` are published. Returns those who are to get them, if
    /// there are any such events and subscribers. A later subscriber is told that it begins after
    /// `head`.
    pub fn advance(&self, head: u64, has_events: bool) -> Option<Audience> {
        let subscribers = lock(&self.subscribers);
        let mut latest = lock(&self.confirmations);
        self.head.store(head, Relaxed);
        (has_events && !subscribers.is_empty()).then(|| {
            let confirmations = Arc::default();
            *latest = Arc::downgrade(&confirmations);
            Audience { subscribers: subscribers.clone(), _confirmations: confirmations }
        })
    }

    /// Tells the subscriber the latest event's number, right after that event. Returns false if
    /// too many confirmations are waiting.
    fn confirm(&self, subscriber: &Arc<Subscriber>) -> bool {
        let latest = lock(&self.confirmations);
        let event = Event {
            at_ms: now_ms(),
            sequence: self.head.load(Relaxed),
            body: Some(Body::Subscribed(Subscribed {})),
        };
        // With no events under way, this is the only owner, and so sends it at once.
        let confirmations = latest.upgrade().unwrap_or_default();
        let mut waiting = lock(&confirmations.0);
        let has_room = waiting.len() < MAX_WAITING;
        if has_room {
            waiting.push((subscriber.clone(), encode(topics::SUBSCRIBED.into(), &event)));
        }
        has_room
    }

    /// Call it when an event may be stored without being published. The subscribers then reconnect,
    /// and can replay it.
    pub fn disconnect_all(&self) {
        disconnect(&std::mem::take(&mut *lock(&self.subscribers)));
    }
}

fn disconnect(subscribers: &[Arc<Subscriber>]) {
    subscribers.iter().for_each(|subscriber| subscriber.must_go.notify_one());
}

/// The subscribers at one commit. Drop it once that commit's events are published.
pub struct Audience {
    subscribers: Vec<Arc<Subscriber>>,
    _confirmations: Arc<Confirmations>,
}

impl Audience {
    pub fn disconnect(&self) {
        disconnect(&self.subscribers);
    }

    pub fn publish(&self, event: &Event) {
        let Some(body) = &event.body else { return };
        let topic = topics::of(body);
        let is_output = matches!(body, Body::Output(_));
        let mut takers = Vec::from_iter(&self.subscribers);
        takers.retain(|subscriber| {
            lock(&subscriber.prefixes).iter().any(|prefix| topic.as_bytes().starts_with(prefix))
                && !(is_output && subscriber.backlog.load(Relaxed) > OUTPUT_BACKLOG)
        });
        if !takers.is_empty() {
            let frames = encode(topic, event);
            takers.iter().for_each(|subscriber| subscriber.push(frames.clone()));
        }
    }
}

/// A subscriber's end of the hub. Dropping it unsubscribes.
pub struct Subscription {
    hub: Arc<Hub>,
    subscriber: Arc<Subscriber>,
    events: mpsc::UnboundedReceiver<Frames>,
}

impl Subscription {
    /// A subscription to no topic yet.
    pub fn new(hub: Arc<Hub>) -> Self {
        let (queue, events) = mpsc::unbounded_channel();
        let subscriber = Arc::new(Subscriber {
            prefixes: Default::default(),
            queue,
            backlog: Default::default(),
            must_go: Default::default(),
        });
        lock(&hub.subscribers).push(subscriber.clone());
        Self { hub, subscriber, events }
    }

    /// Subscribes to the topics with this prefix. Also returns the sequence number of the latest
    /// event.
    pub fn to(hub: Arc<Hub>, prefix: &str) -> (u64, Self) {
        let subscription = Self::new(hub);
        lock(&subscription.subscriber.prefixes).push(Bytes::copy_from_slice(prefix.as_bytes()));
        (subscription.hub.head.load(Relaxed), subscription)
    }

    /// Adds a topic prefix. Returns false if the subscriber has too many, and must be disconnected.
    pub fn add(&self, prefix: &[u8]) -> bool {
        if prefix == topics::SUBSCRIBED.as_bytes() {
            return self.hub.confirm(&self.subscriber);
        }
        let mut prefixes = lock(&self.subscriber.prefixes);
        if prefixes.len() == MAX_SUBSCRIPTIONS {
            tracing::warn!(
                "disconnected a subscriber with more than {MAX_SUBSCRIPTIONS} subscriptions"
            );
            return false;
        }
        prefixes.push(Bytes::copy_from_slice(prefix));
        true
    }

    pub fn remove(&self, prefix: &[u8]) {
        lock(&self.subscriber.prefixes).retain(|other| other != prefix);
    }

    /// Logs the reason if the subscriber is being disconnected for its backlog.
    pub fn warn_if_behind(&self) {
        if self.subscriber.backlog.load(Relaxed) > MAX_BACKLOG {
            tracing::warn!("disconnected a subscriber that is {} MiB behind", MAX_BACKLOG / MIB);
        }
    }

    /// The next event, or `None` if the subscriber must be disconnected. Without `has_room` it
    /// waits only for the latter. Safe to cancel.
    pub async fn next(&mut self, has_room: bool) -> Option<Frames> {
        let Subscriber { must_go, backlog, .. } = &*self.subscriber;
        tokio::select! {
            biased;
            () = must_go.notified() => None,
            Some(frames) = self.events.recv(), if has_room => {
                backlog.fetch_sub(weight(&frames), Relaxed);
                Some(frames)
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.hub.subscribers).retain(|other| !Arc::ptr_eq(other, &self.subscriber));
    }
}

#[cfg(test)]
mod tests {
    use brine_messages::v1::StateStep;

    use super::*;

    #[test]
    fn a_confirmation_comes_right_after_the_event_whose_number_it_has() {
        let hub = Arc::new(Hub::default());
        let (_, mut subscription) = Subscription::to(hub.clone(), "brine/job/");
        let publish = |audience: Option<Audience>, sequence| {
            let body = Some(Body::State(StateStep::default()));
            audience.unwrap().publish(&Event { at_ms: 0, sequence, body });
        };
        let first = hub.advance(1, true);
        assert!(hub.advance(1, false).is_none());
        assert!(subscription.add(topics::SUBSCRIBED.as_bytes()));
        let second = hub.advance(2, true);
        publish(first, 1);
        publish(second, 2);
        assert!(subscription.add(topics::SUBSCRIBED.as_bytes()));

        let received = std::iter::from_fn(|| subscription.events.try_recv().ok());
        let received = received.map(|[topic, event]| {
            (topic == topics::SUBSCRIBED, Event::decode(event).unwrap().sequence)
        });
        assert_eq!(Vec::from_iter(received), [(false, 1), (true, 1), (false, 2), (true, 2)]);
    }
}
