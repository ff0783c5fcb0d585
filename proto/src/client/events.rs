//! A stream of events that misses none: live events, with any gap replayed from the master's store.

use std::collections::VecDeque;
use std::time::Duration;

use brine_messages::v1::error::Kind;
use brine_messages::v1::{Event, ReadEvents};
use prost::Message;
use tokio::time::{Instant, sleep};

use super::{Client, ClientError, Subscriber};

const LONGEST_PATTERN: usize = 1024;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Where a stream of events begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Since {
    Now,
    /// After the event with this sequence number. Zero gives all that are kept.
    Sequence(u64),
    /// A Unix time in milliseconds.
    Time(u64),
}

/// What a stream of events gives.
#[allow(clippy::large_enum_variant)]
#[derive(Debug)]
pub enum Heard {
    Event {
        topic: String,
        event: Event,
    },
    /// Events are missing here, which the master no longer keeps.
    Missed,
}

/// Every stored event, once and in order, across restarts of the master. Output events are not
/// stored, so they come only while the stream is live.
///
/// ```no_run
/// use brine_proto::client::{Client, ClientError, Events, Heard, Since};
///
/// async fn outcomes(last_handled: u64) -> Result<(), ClientError> {
///     let client = Client::new("/run/brine");
///     let since = Since::Sequence(last_handled);
///     let mut events = Events::connect(client, "brine/job/*/ret/*", since).await?;
///     loop {
///         if let Heard::Event { topic, event } = events.next().await? {
///             println!("{} {topic}", event.sequence);
///         }
///     }
/// }
/// ```
pub struct Events {
    client: Client,
    pattern: glob::Pattern,
    /// The start of `pattern`, up to its first wildcard. The master filters by this.
    prefix: String,
    live: Option<Subscriber>,
    /// The store may have events after `cursor` that the live subscription will not give.
    is_behind: bool,
    /// The sequence number of the last event that was read.
    cursor: u64,
    since_at_ms: Option<u64>,
    /// Read from the store, and not yet returned.
    replayed: VecDeque<Heard>,
}

impl Events {
    /// `pattern` is a glob that must match a whole topic. Without a wildcard, it is a prefix.
    pub async fn connect(client: Client, pattern: &str, since: Since) -> Result<Self, ClientError> {
        // For an HTTP client this runs in the master, which matches the pattern against every
        // event.
        if pattern.len() > LONGEST_PATTERN {
            let message = format!("a topic pattern may have {LONGEST_PATTERN} characters at most");
            return Err(ClientError::refused(Kind::Invalid, message));
        }
        let (prefix, glob) = match pattern.find(['*', '?', '[']) {
            Some(wildcard) => (&pattern[..wildcard], pattern.replace("**", "*")),
            None => (pattern, format!("{pattern}*")),
        };
        let pattern = glob::Pattern::new(&glob).map_err(|error| {
            let message =
                format!("the topic pattern is wrong at character {}: {}", error.pos + 1, error.msg);
            ClientError::refused(Kind::Invalid, message)
        })?;
        let live = Subscriber::on(&*client.channel, prefix).await?;
        let (cursor, since_at_ms) = match since {
            Since::Now => (live.began_after(), None),
            Since::Sequence(after) => (after, None),
            Since::Time(at_ms) => (0, Some(at_ms)),
        };
        Ok(Self {
            client,
            pattern,
            prefix: prefix.into(),
            live: Some(live),
            is_behind: true,
            cursor,
            since_at_ms,
            replayed: VecDeque::new(),
        })
    }

    /// The sequence number after which this stream begins. Call it before reading any event.
    pub fn began_after(&self) -> u64 {
        self.cursor
    }

    /// The next event. Fails if the master stays away for longer than [`Client::with_patience`]
    /// allows. It may be called again after that, and is safe to cancel.
    pub async fn next(&mut self) -> Result<Heard, ClientError> {
        loop {
            if let Some(heard) = self.replayed.pop_front() {
                return Ok(heard);
            }
            match &mut self.live {
                None => self.reconnect().await?,
                Some(_) if self.is_behind => match self.replay().await {
                    Err(ClientError::NoMaster { .. }) => self.live = None,
                    Err(ClientError::Refused(why)) if why.kind() == Kind::Unavailable => {
                        sleep(RETRY_PAUSE).await
                    }
                    result => result?,
                },
                Some(live) => match live.next().await {
                    // The replay has given this event already.
                    Ok((_, event)) if (1..=self.cursor).contains(&event.sequence) => {}
                    // Only the store can tell whether the caller may see this event.
                    Ok((_, Event { body: None, sequence: 1.., .. })) => self.is_behind = true,
                    Ok((topic, event)) => {
                        self.cursor = self.cursor.max(event.sequence);
                        if self.pattern.matches(&topic) {
                            return Ok(Heard::Event { topic, event });
                        }
                    }
                    Err(ClientError::Disconnected) => self.live = None,
                    Err(error) => return Err(error),
                },
            }
        }
    }

    async fn reconnect(&mut self) -> Result<(), ClientError> {
        let waited = self.client.outage_timeout;
        let deadline = Instant::now() + waited;
        loop {
            match Subscriber::on(&*self.client.channel, &self.prefix).await {
                Ok(live) => {
                    self.live = Some(live);
                    self.is_behind = true;
                    return Ok(());
                }
                Err(_) if Instant::now() < deadline => sleep(RETRY_PAUSE).await,
                Err(error) => return Err(ClientError::Away { waited, cause: error.to_string() }),
            }
        }
    }

    /// Reads one page of stored events.
    async fn replay(&mut self) -> Result<(), ClientError> {
        let request = ReadEvents {
            after: self.cursor,
            since_at_ms: self.since_at_ms,
            topic_prefix: self.prefix.clone(),
        };
        let page = self.client.read_events(request).await?;
        self.replayed.extend(page.missed.then_some(Heard::Missed));
        for stored in page.events.into_iter().filter(|stored| self.pattern.matches(&stored.topic)) {
            let event = Event::decode(stored.event)
                .map_err(|error| ClientError::BadReply(error.to_string()))?;
            self.replayed.push_back(Heard::Event { topic: stored.topic, event });
        }
        self.cursor = page.next;
        self.since_at_ms = None;
        self.is_behind = page.more;
        Ok(())
    }
}
