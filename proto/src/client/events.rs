//! Live events, with the gaps filled from the store.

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
    prefix: String,
    live: Option<Subscriber>,
    /// The store has events that the subscription began too late for.
    is_behind: bool,
    cursor: u64,
    since_at_ms: Option<u64>,
    replayed: VecDeque<Heard>,
}

impl Events {
    /// `pattern` is a glob for whole topics, or without a wildcard their start.
    pub async fn connect(client: Client, pattern: &str, since: Since) -> Result<Self, ClientError> {
        // The master's HTTP server matches it against every event.
        if pattern.len() > LONGEST_PATTERN {
            let message = format!("a topic pattern may have {LONGEST_PATTERN} characters at most");
            return Err(ClientError::refused(Kind::Invalid, message));
        }
        let (prefix, glob) = match pattern.find(['*', '?', '[']) {
            Some(place) => (&pattern[..place], pattern.replace("**", "*")),
            None => (pattern, format!("{pattern}*")),
        };
        let pattern = glob::Pattern::new(&glob).map_err(|error| {
            let message =
                format!("the topic pattern is wrong at character {}: {}", error.pos + 1, error.msg);
            ClientError::refused(Kind::Invalid, message)
        })?;
        let live = Subscriber::beside(&client, prefix).await?;
        let (cursor, since_at_ms) = match since {
            Since::Now => (live.began_after, None),
            Since::Sequence(after) => (after, None),
            Since::Time(at_ms) => (0, Some(at_ms)),
        };
        let (prefix, live, replayed) = (prefix.into(), Some(live), VecDeque::new());
        Ok(Self { client, pattern, prefix, live, is_behind: true, cursor, since_at_ms, replayed })
    }

    /// The sequence number after which a new stream would go on, if nothing has been read yet.
    pub fn began_after(&self) -> u64 {
        self.cursor
    }

    /// Fails if the master stays away for longer than the client's patience. It may be called
    /// again after that, and is safe to cancel.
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
                    Ok((_, event)) if (1..=self.cursor).contains(&event.sequence) => {}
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
        let waited = self.client.patience;
        let give_up = Instant::now() + waited;
        loop {
            match Subscriber::beside(&self.client, &self.prefix).await {
                Ok(live) => {
                    (self.live, self.is_behind) = (Some(live), true);
                    return Ok(());
                }
                Err(_) if Instant::now() < give_up => sleep(RETRY_PAUSE).await,
                Err(error) => return Err(ClientError::Away { waited, cause: error.to_string() }),
            }
        }
    }

    async fn replay(&mut self) -> Result<(), ClientError> {
        let (after, since_at_ms, topic_prefix) =
            (self.cursor, self.since_at_ms, self.prefix.clone());
        let page = self.client.read_events(ReadEvents { after, since_at_ms, topic_prefix }).await?;
        self.replayed.extend(page.missed.then_some(Heard::Missed));
        for stored in page.events.into_iter().filter(|stored| self.pattern.matches(&stored.topic)) {
            let event = Event::decode(stored.event)
                .map_err(|error| ClientError::BadReply(error.to_string()))?;
            self.replayed.push_back(Heard::Event { topic: stored.topic, event });
        }
        (self.cursor, self.since_at_ms, self.is_behind) = (page.next, None, page.more);
        Ok(())
    }
}
