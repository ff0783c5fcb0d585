//! `events.sock`: a PUB that never waits for a subscriber.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use brine_proto::duration::millis;
use brine_proto::limits::{MIB, SMALL_MESSAGE};
use brine_proto::topics;
use brine_proto::v1::event::Body;
use brine_proto::v1::{Event, Subscribed};
use brine_proto::zmtp::{Connection, SocketType, Step, ZmtpError};
use bytes::Bytes;
use prost::Message;
use tokio::net::UnixStream;
use tokio::sync::{Notify, mpsc};

use super::{LocalSocket, WRITE_BACKLOG};

/// A subscriber this far behind gets no output events. It can read output from the store.
const OUTPUT_BACKLOG: usize = 4 * MIB;
/// A subscriber this far behind is disconnected, so that it knows that it has missed something.
const MAX_BACKLOG: usize = 16 * MIB;
const MAX_SUBSCRIPTIONS: usize = 1024;

type Frames = [Bytes; 2];

fn weight(frames: &Frames) -> usize {
    frames[0].len() + frames[1].len() + size_of::<Frames>()
}

fn encode(at_ms: u64, topic: String, body: Body) -> Frames {
    [topic.into(), Event { at_ms, body: Some(body) }.encode_to_vec().into()]
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Subscriber {
    prefixes: Mutex<Vec<Bytes>>,
    /// Bounded by `backlog`, in bytes.
    queue: mpsc::UnboundedSender<Frames>,
    backlog: AtomicUsize,
    overflowed: Notify,
}

impl Subscriber {
    fn push(&self, frames: Frames) {
        if self.backlog.fetch_add(weight(&frames), Relaxed) > MAX_BACKLOG {
            self.overflowed.notify_one();
        } else {
            let _ = self.queue.send(frames);
        }
    }
}

#[derive(Default)]
pub struct Hub {
    subscribers: Mutex<Vec<Arc<Subscriber>>>,
}

impl Hub {
    pub fn has_subscribers(&self) -> bool {
        !lock(&self.subscribers).is_empty()
    }

    pub fn publish(&self, at_ms: u64, body: Body) {
        let topic = topics::of(&body);
        let is_output = matches!(body, Body::Output(_));
        let mut takers = lock(&self.subscribers).clone();
        takers.retain(|subscriber| {
            lock(&subscriber.prefixes).iter().any(|prefix| topic.as_bytes().starts_with(prefix))
                && !(is_output && subscriber.backlog.load(Relaxed) > OUTPUT_BACKLOG)
        });
        if !takers.is_empty() {
            let frames = encode(at_ms, topic, body);
            takers.iter().for_each(|subscriber| subscriber.push(frames.clone()));
        }
    }
}

pub async fn serve_events(socket: LocalSocket, hub: Arc<Hub>) {
    socket
        .accept_all(|stream, user| {
            let hub = hub.clone();
            async move {
                if user.is_none() {
                    return;
                }
                let (queue, events) = mpsc::unbounded_channel();
                let (prefixes, backlog, overflowed) = Default::default();
                let subscriber = Arc::new(Subscriber { prefixes, queue, backlog, overflowed });
                lock(&hub.subscribers).push(subscriber.clone());
                let _ = serve(stream, &subscriber, events).await;
                lock(&hub.subscribers).retain(|other| !Arc::ptr_eq(other, &subscriber));
            }
        })
        .await;
}

async fn serve(
    stream: UnixStream,
    subscriber: &Subscriber,
    mut events: mpsc::UnboundedReceiver<Frames>,
) -> Result<(), ZmtpError> {
    let mut connection = Connection::new(stream, SocketType::Pub, SMALL_MESSAGE);
    loop {
        tokio::select! {
            biased;
            () = subscriber.overflowed.notified() => {
                tracing::warn!("disconnected a subscriber that is {} MiB behind", MAX_BACKLOG / MIB);
                return Ok(());
            }
            Some(frames) = events.recv(), if connection.backlog() < WRITE_BACKLOG => {
                subscriber.backlog.fetch_sub(weight(&frames), Relaxed);
                connection.queue_frames(&frames);
            }
            step = connection.step() => match step? {
                Step::Subscribe(prefix) => subscribe(subscriber, &prefix)?,
                Step::Unsubscribe(prefix) => lock(&subscriber.prefixes).retain(|other| *other != prefix),
                Step::Message(_) | Step::Drained => {}
            },
        }
    }
}

fn subscribe(subscriber: &Subscriber, prefix: &[u8]) -> Result<(), ZmtpError> {
    if prefix == topics::SUBSCRIBED.as_bytes() {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, millis);
        subscriber.push(encode(now, topics::SUBSCRIBED.into(), Body::Subscribed(Subscribed {})));
        return Ok(());
    }
    let mut prefixes = lock(&subscriber.prefixes);
    if prefixes.len() == MAX_SUBSCRIPTIONS {
        tracing::warn!(
            "disconnected a subscriber with more than {MAX_SUBSCRIPTIONS} subscriptions"
        );
        return Err(ZmtpError::Protocol("it has too many subscriptions"));
    }
    prefixes.push(Bytes::copy_from_slice(prefix));
    Ok(())
}
