//! Reads stored events: expands each to what subscribers get, and replays them for ReadEvents.

use brine_ledger::records::{EventKind, EventPage, EventRecord, JobSpec, JobState};
use brine_messages::limits::MIB;
use brine_messages::v1::event::Body;
use brine_messages::v1::{self, Event, Status};
use brine_messages::{Jid, topics};
use brine_store::{Result, unless_damaged};
use prost::Message;

use super::jobs::JobReader;
use crate::auth::access::Caller;
use crate::minions::grains::Grains;

/// The most events that one ReadEvents looks at.
const REPLAYED_AT_ONCE: u64 = 1000;

/// A cache of the last job that was read. It saves decoding the job, whose target may be long, for
/// each of its runs.
pub type LastJob = Option<(Jid, (JobSpec, JobState))>;

/// The page's events, each with its sequence number.
pub fn numbered(page: &EventPage) -> impl Iterator<Item = (u64, &EventRecord)> {
    (page.first()..).zip(&page.events)
}

impl JobReader<'_> {
    /// Expands a stored event to the form that subscribers get. `None` if its job has been deleted.
    pub fn event(
        &self,
        record: &EventRecord,
        sequence: u64,
        at_ms: u64,
        last_job: &mut LastJob,
    ) -> Result<Option<Event>> {
        let body = match (&record.inline, record.jid.parse()) {
            (Some(inline), _) => inline.body.clone(),
            (None, Ok(jid)) => unless_damaged(self.about_job(jid, record, last_job))?,
            (None, Err(_)) => None,
        };
        Ok(body.map(|body| Event { at_ms, sequence, body: Some(body) }))
    }

    fn about_job(
        &self,
        jid: Jid,
        record: &EventRecord,
        last_job: &mut LastJob,
    ) -> Result<Option<Body>> {
        if last_job.as_ref().is_none_or(|(last, _)| *last != jid) {
            *last_job = self.store.job(jid)?.map(|job| (jid, job));
        }
        let Some((_, (spec, state))) = &*last_job else { return Ok(None) };
        let Ok(minion) = record.minion.parse() else {
            let minions = self
                .store
                .runs(jid, None)
                .map(|row| Ok(row?.0.to_string()))
                .collect::<Result<_>>()?;
            return Ok(Some(Body::NewJob(v1::NewJob {
                job: Some(self.job_view(jid, spec.clone(), state.clone())),
                minions,
            })));
        };
        let Some(mut run) = self.store.run(jid, &minion)? else { return Ok(None) };
        // The run may have moved on since the event, so hide what came later.
        let body = match record.kind() {
            EventKind::Started => {
                run.status = Status::Running.into();
                run.outcome = None;
                run.late = None;
                run.output_end = 0;
                Body::Started
            }
            EventKind::Ended => {
                run.late = None;
                Body::Ret
            }
            _ => Body::Late,
        };
        Ok(Some(body(self.run_view(None, jid, spec, &minion, run))))
    }
}

pub struct Replay<'a> {
    pub jobs: JobReader<'a>,
    /// A guest's grants are matched against these. They are not used for any other caller.
    pub grains: Grains<'a>,
    /// The latest event when `grains` were copied. A guest's replay stops there, as older grains
    /// would hide the events of a minion that has come since.
    pub grains_as_of: Option<u64>,
}

impl Replay<'_> {
    pub fn read_events(&self, caller: &Caller, read: &v1::ReadEvents) -> Result<v1::EventPage> {
        let head = self.grains_as_of.map_or_else(|| self.jobs.store.last_event(), Ok)?;
        let after = match read.since_at_ms {
            Some(at_ms) => read.after.max(self.last_event_before(at_ms, head)?),
            None => read.after,
        };
        // A cursor beyond the latest event came from another store, so the client has missed
        // events. A client that asks from 0 wants whatever is kept, and misses nothing.
        let mut page =
            v1::EventPage { next: after.min(head), missed: after > head, ..Default::default() };
        let mut may_skip = read.after == 0;
        let mut seen = 0;
        let mut bytes = 0;
        let mut last_job = None;
        for stored in self.jobs.store.events_after(after) {
            // Pages may have been committed since `head` was read.
            let Some(stored) = Some(stored?).filter(|stored| stored.last <= head) else { break };
            for (sequence, record) in numbered(&stored).filter(|(sequence, _)| *sequence > after) {
                if seen == REPLAYED_AT_ONCE || bytes > MIB / 2 {
                    return Ok(v1::EventPage { more: true, ..page });
                }
                let event = self.jobs.event(record, sequence, stored.at_ms, &mut last_job)?;
                page.missed |= !may_skip && (sequence != page.next + 1 || event.is_none());
                page.next = sequence;
                may_skip = may_skip && event.is_none();
                seen += 1;
                let event = event.filter(|event| self.may_see_event(caller, event, &last_job));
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
            missed: page.missed || (!may_skip && page.next < head),
            next: head,
            ..page
        })
    }

    /// `job` is the event's job, if the event is about one.
    fn may_see_event(&self, caller: &Caller, event: &Event, job: &LastJob) -> bool {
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

    /// The sequence number of the last event before this time. It is a binary search, which assumes
    /// that the clock has never gone back.
    fn last_event_before(&self, at_ms: u64, head: u64) -> Result<u64> {
        let mut low = 0;
        let mut high = head;
        while low < high {
            let middle = low.midpoint(high);
            match self.jobs.store.events_after(middle).next().transpose()? {
                Some(page) if page.at_ms < at_ms => low = high.min(page.last),
                _ => high = middle,
            }
        }
        Ok(low)
    }
}
