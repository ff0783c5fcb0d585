//! Events: stored in the commit that they tell of, then published, and replayed on request.

use brine_ledger::records::{EventPage, JobSpec, JobState, Note, NoteKind};
use brine_messages::limits::MIB;
use brine_messages::v1::event::Body;
use brine_messages::v1::{self, Event, Status};
use brine_messages::{Jid, MinionId, topics};
use brine_store::{Result, unless_damaged};
use prost::Message;

use super::queries::job_view;
use super::turn::Core;
use crate::access::Caller;

const NOTES_A_PAGE: usize = 256;
/// Events that one ReadEvents looks at.
const REPLAYED_AT_ONCE: u64 = 1000;

/// Saves decoding a job, whose target may be long, for each of its runs.
pub type LastJob = Option<(Jid, (JobSpec, JobState))>;

pub struct EventLog {
    /// The sequence number of the latest event that is in a page.
    head: u64,
    notes: Vec<Note>,
}

impl EventLog {
    pub fn after(head: u64) -> Self {
        Self { head, notes: Vec::new() }
    }

    pub fn head(&self) -> u64 {
        self.head
    }

    /// The sequence number of the latest event, stored or not.
    pub fn latest(&self) -> u64 {
        self.head + self.notes.len() as u64
    }

    /// Skips numbers, so that a subscriber whose last event the store has lost is told of a gap.
    pub fn leap_to(&mut self, head: u64) {
        self.head = self.head.max(head);
    }

    pub fn add(&mut self, body: Body) {
        let whole = Some(Box::new(Event { body: Some(body), ..Event::default() }));
        self.notes.push(Note { whole, ..Note::default() });
    }

    pub fn point_at(&mut self, kind: NoteKind, jid: Jid, minion: Option<&MinionId>) {
        let minion = minion.map(MinionId::to_string).unwrap_or_default();
        self.notes.push(Note { kind: kind.into(), jid: jid.to_string(), minion, whole: None });
    }

    pub fn take_pages(&mut self, at_ms: u64) -> Vec<EventPage> {
        let mut notes = std::mem::take(&mut self.notes).into_iter().peekable();
        let page = || {
            notes.peek()?;
            let notes: Vec<Note> = notes.by_ref().take(NOTES_A_PAGE).collect();
            self.head += notes.len() as u64;
            Some(EventPage { last: self.head, at_ms, notes })
        };
        std::iter::from_fn(page).collect()
    }
}

/// Each note with its sequence number.
pub fn numbered(page: &EventPage) -> impl Iterator<Item = (u64, &Note)> {
    (page.first()..).zip(&page.notes)
}

impl Core {
    /// `None` if its job has been deleted.
    pub(super) fn event(
        &self,
        note: &Note,
        sequence: u64,
        at_ms: u64,
        last_job: &mut LastJob,
    ) -> Result<Option<Event>> {
        let body = match (&note.whole, note.jid.parse()) {
            (Some(whole), _) => whole.body.clone(),
            (None, Ok(jid)) => unless_damaged(self.about_job(jid, note, last_job))?,
            (None, Err(_)) => None,
        };
        Ok(body.map(|body| Event { at_ms, sequence, body: Some(body) }))
    }

    fn about_job(&self, jid: Jid, note: &Note, last_job: &mut LastJob) -> Result<Option<Body>> {
        if last_job.as_ref().is_none_or(|(last, _)| *last != jid) {
            *last_job = self.store.job(jid)?.map(|job| (jid, job));
        }
        let Some((_, (spec, state))) = &*last_job else { return Ok(None) };
        let Ok(minion) = note.minion.parse() else {
            let minions = self
                .store
                .runs(jid, None)
                .map(|row| Ok(row?.0.to_string()))
                .collect::<Result<_>>()?;
            return Ok(Some(Body::NewJob(v1::NewJob {
                job: Some(job_view(jid, spec.clone(), state.clone())),
                minions,
            })));
        };
        let Some(mut record) = self.store.run(jid, &minion)? else { return Ok(None) };
        // The run may have gone further than its event tells.
        let body = match note.kind() {
            NoteKind::Started => {
                (record.status, record.outcome, record.late, record.output_end) =
                    (Status::Running.into(), None, None, 0);
                Body::Started
            }
            NoteKind::Ended => {
                record.late = None;
                Body::Ret
            }
            _ => Body::Late,
        };
        Ok(Some(body(self.run_view(None, jid, spec, &minion, record))))
    }

    pub(super) fn read_events(
        &self,
        caller: &Caller,
        read: &v1::ReadEvents,
    ) -> Result<v1::EventPage> {
        let head = self.events.head();
        let after = match read.since_at_ms {
            Some(at_ms) => read.after.max(self.last_event_before(at_ms)?),
            None => read.after,
        };
        // A number from the future is that of another store. Whoever asks for all that is kept misses nothing.
        let mut page =
            v1::EventPage { next: after.min(head), missed: after > head, ..Default::default() };
        let (mut may_leap, mut seen, mut bytes) = (read.after == 0, 0, 0);
        let mut last_job = None;
        for stored in self.store.events_after(after) {
            // Another master may have added some since this turn.
            let Some(stored) = Some(stored?).filter(|stored| stored.last <= head) else { break };
            for (sequence, note) in numbered(&stored).filter(|(sequence, _)| *sequence > after) {
                if seen == REPLAYED_AT_ONCE || bytes > MIB / 2 {
                    return Ok(v1::EventPage { more: true, ..page });
                }
                let event = self.event(note, sequence, stored.at_ms, &mut last_job)?;
                page.missed |= !may_leap && (sequence != page.next + 1 || event.is_none());
                (page.next, may_leap, seen) = (sequence, may_leap && event.is_none(), seen + 1);
                let event = event.filter(|event| self.may_hear(caller, event, &last_job));
                let topic = event.as_ref().and_then(|event| event.body.as_ref()).map(topics::of);
                if let Some((topic, event)) =
                    topic.filter(|topic| topic.starts_with(&read.topic_prefix)).zip(event)
                {
                    bytes += event.encoded_len();
                    page.events
                        .push(v1::StoredEvent { topic, event: event.encode_to_vec().into() });
                }
            }
        }
        Ok(v1::EventPage {
            missed: page.missed || (!may_leap && page.next < head),
            next: head,
            ..page
        })
    }

    /// `job` is that of the event, if it is about one.
    fn may_hear(&self, caller: &Caller, event: &Event, job: &LastJob) -> bool {
        let sees = |id: &str| id.parse().is_ok_and(|id| caller.may_see(&self.grains.of(&id)));
        caller.sees_all()
            || match &event.body {
                Some(Body::NewJob(_) | Body::Started(_) | Body::Ret(_) | Body::Late(_)) => {
                    job.as_ref().is_some_and(|(_, (spec, _))| caller.may_read_jobs_of(&spec.user))
                }
                Some(Body::Up(link) | Body::Down(link)) => sees(&link.minion),
                Some(Body::Key(key)) => sees(&key.minion),
                _ => false,
            }
    }

    /// A binary search, which takes the clock never to have gone back.
    fn last_event_before(&self, at_ms: u64) -> Result<u64> {
        let (mut low, mut high) = (0, self.events.head());
        while low < high {
            let middle = low.midpoint(high);
            match self.store.events_after(middle).next().transpose()? {
                Some(page) if page.at_ms < at_ms => low = high.min(page.last),
                _ => high = middle,
            }
        }
        Ok(low)
    }
}
