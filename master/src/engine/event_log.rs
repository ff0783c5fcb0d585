//! Collects and numbers a cycle's events, which are stored in the same commit as what they report.

use brine_ledger::keys::Keys;
use brine_ledger::records::{EventKind, EventPage, EventRecord};
use brine_ledger::{Effect, Notice};
use brine_messages::v1::event::Body;
use brine_messages::v1::{self, Event};
use brine_messages::{Jid, MinionId};

pub struct SequencedEffect {
    pub effect: Effect,
    /// The sequence number of the latest event up to and including this effect. It puts a piece of
    /// output in order among the stored events.
    pub after: u64,
}

/// For an effect that comes before all events of its commit.
impl From<Effect> for SequencedEffect {
    fn from(effect: Effect) -> Self {
        Self { effect, after: 0 }
    }
}

const EVENTS_PER_PAGE: usize = 256;

pub struct EventLog {
    /// The sequence number of the latest event that is in a page.
    head: u64,
    events: Vec<EventRecord>,
}

impl EventLog {
    pub fn after(head: u64) -> Self {
        Self { head, events: Vec::new() }
    }

    pub fn head(&self) -> u64 {
        self.head
    }

    /// The sequence number of the latest event, stored or not.
    fn latest(&self) -> u64 {
        self.head + self.events.len() as u64
    }

    /// Skips numbers, so that a subscriber whose last event the store has lost is told of a gap.
    fn skip_to(&mut self, head: u64) {
        self.head = self.head.max(head);
    }

    pub fn add(&mut self, body: Body) {
        let inline = Some(Box::new(Event { body: Some(body), ..Event::default() }));
        self.events.push(EventRecord { inline, ..EventRecord::default() });
    }

    fn add_job_event(&mut self, kind: EventKind, jid: Jid, minion: Option<&MinionId>) {
        let minion = minion.map(MinionId::to_string).unwrap_or_default();
        self.events.push(EventRecord {
            kind: kind.into(),
            jid: jid.to_string(),
            minion,
            inline: None,
        });
    }

    /// Adds an event for each effect that has one, to be stored in the same commit.
    pub fn add_effects(
        &mut self,
        effects: Vec<Effect>,
        keys: &Keys,
        now_ms: u64,
    ) -> Vec<SequencedEffect> {
        let sequenced = |effect| {
            if let Effect::Announce(notice) = &effect {
                self.add_notice(notice, keys, now_ms);
            }
            SequencedEffect { effect, after: self.latest() }
        };
        effects.into_iter().map(sequenced).collect()
    }

    fn add_notice(&mut self, notice: &Notice, keys: &Keys, now_ms: u64) {
        let link = |minion: &MinionId, reason: &str| v1::LinkChange {
            address: keys.get(minion).map(|record| record.address.clone()).unwrap_or_default(),
            minion: minion.to_string(),
            reason: reason.into(),
        };
        match notice {
            Notice::NewJob(jid) => self.add_job_event(EventKind::NewJob, *jid, None),
            Notice::Started(jid, minion) => {
                self.add_job_event(EventKind::Started, *jid, Some(minion))
            }
            Notice::Ended(jid, minion, _) => {
                self.add_job_event(EventKind::Ended, *jid, Some(minion))
            }
            Notice::Late(jid, minion, _) => self.add_job_event(EventKind::Late, *jid, Some(minion)),
            Notice::Up(minion) => self.add(Body::Up(link(minion, ""))),
            Notice::Down(minion, reason) => self.add(Body::Down(link(minion, reason))),
            Notice::Output(_)
            | Notice::UnknownRunEnded(..)
            | Notice::OutputCut(..)
            | Notice::LeaseExpired(_) => {}
            Notice::WentBack { .. } => self.skip_to(now_ms * 1000),
        }
    }

    /// Numbers the new events, and returns them in pages for the commit.
    pub fn take_pages(&mut self, at_ms: u64) -> Vec<EventPage> {
        let mut events = std::mem::take(&mut self.events).into_iter().peekable();
        let page = || {
            events.peek()?;
            let events: Vec<EventRecord> = events.by_ref().take(EVENTS_PER_PAGE).collect();
            self.head += events.len() as u64;
            Some(EventPage { last: self.head, at_ms, events })
        };
        std::iter::from_fn(page).collect()
    }
}
