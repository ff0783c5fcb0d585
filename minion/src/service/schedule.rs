//! Asks the master for the jobs of `schedule` and `startup_states` when they are due.
//!
//! With no link, no job is requested. A job that fell due meanwhile, however often, runs once when
//! the link is back.

use std::time::Duration;

use brine_config::schedule::{Scheduled, Timing};
use brine_messages::v1::{OwnJob, WorkerResponse, worker_response};
use chrono::{DateTime, Local};
use tokio::time::Instant;

/// The wall clock may be set, so a wait for a cron time is worked out again this often.
const CLOCK_CHECK: Duration = Duration::from_secs(30);
/// The id of the schedule's requests on the link. Those of workers count up from 1.
const REQUEST_ID: u64 = u64::MAX;

enum Due {
    /// On the monotonic clock, for an interval.
    At(Instant),
    /// On the wall clock, for a cron expression.
    WallClock(DateTime<Local>),
    Never,
}

struct Item {
    entry: Scheduled,
    /// When the job is due, before `splay` is added.
    due: Due,
    /// The random delay that was drawn for this occurrence.
    splay: Duration,
    /// The nonce of a job that was requested and is not confirmed. A repeated request has the same
    /// nonce, so the master makes only one job.
    pending_nonce: Option<u64>,
}

pub struct Schedule {
    items: Vec<Item>,
    /// The index of the item whose request is on the link. There is at most one, which leaves room
    /// for the workers' requests.
    in_flight: Option<usize>,
}

impl Item {
    /// Works out when the job is due next. With `is_now` that is at once, apart from the splay.
    fn reschedule(&mut self, is_now: bool) {
        let Scheduled { timing, splay: (least, most), .. } = &self.entry;
        let now = Instant::now();
        self.due = match (timing, &self.due) {
            _ if is_now => Due::At(now),
            // Count from the last due time, so that the splay does not stretch the interval.
            (Timing::Every(length), Due::At(last)) if *last + *length + self.splay > now => {
                Due::At(*last + *length)
            }
            (Timing::Every(length), _) => Due::At(now + *length),
            _ => timing.next_time(Local::now()).map_or(Due::Never, Due::WallClock),
        };
        self.splay = *least + (*most - *least).mul_f64(fastrand::f64());
    }

    fn wait(&self) -> Option<Duration> {
        match self.due {
            _ if self.pending_nonce.is_some() => Some(Duration::ZERO),
            Due::At(at) => Some((at + self.splay).saturating_duration_since(Instant::now())),
            Due::WallClock(time) => Some(
                (time + self.splay - Local::now()).to_std().unwrap_or_default().min(CLOCK_CHECK),
            ),
            Due::Never => None,
        }
    }
}

impl Schedule {
    pub fn new(entries: &[Scheduled]) -> Self {
        let item = |entry: &Scheduled| {
            let mut item = Item {
                entry: entry.clone(),
                due: Due::Never,
                splay: Duration::ZERO,
                pending_nonce: None,
            };
            item.reschedule(entry.runs_on_start);
            item
        };
        Self { items: entries.iter().map(item).collect(), in_flight: None }
    }

    /// How long until [`next`](Self::next) may have something.
    pub fn wait(&self) -> Option<Duration> {
        self.items.iter().filter(|_| self.in_flight.is_none()).filter_map(Item::wait).min()
    }

    /// A job that is due, and the id for its request.
    pub fn next(&mut self) -> Option<(u64, OwnJob)> {
        let (index, item) = self
            .items
            .iter_mut()
            .enumerate()
            .find(|(_, item)| item.wait() == Some(Duration::ZERO))?;
        self.in_flight = Some(index);
        let Scheduled { name, call, max_running, .. } = item.entry.clone();
        let nonce = *item
            .pending_nonce
            .get_or_insert_with(|| u64::from_le_bytes(brine_messages::random::bytes()));
        Some((REQUEST_ID, OwnJob { nonce, name, call: Some(call), max_running }))
    }

    /// Whether the response is for the schedule, and not for a worker.
    pub fn expects(response: &WorkerResponse) -> bool {
        response.id == REQUEST_ID
    }

    pub fn on_response(&mut self, response: WorkerResponse) {
        let Some(item) = self.in_flight.take().map(|index| &mut self.items[index]) else { return };
        if let Some(worker_response::Body::Error(reason)) = response.body {
            tracing::warn!(name = item.entry.name, reason, "a scheduled job is left out");
        }
        item.pending_nonce = None;
        item.reschedule(false);
    }

    /// A request that has no response goes out again on the next link, and gives the same job.
    pub fn unlinked(&mut self) {
        self.in_flight = None;
    }
}
