//! Asks the master for the jobs of `schedule` and `startup_states` when they are due.
//!
//! With no link nothing is asked. A job that fell due meanwhile, however often, then runs once.

use std::time::Duration;

use brine_config::schedule::{Rhythm, Scheduled};
use brine_messages::v1::{OwnJob, WorkerResponse, worker_response};
use chrono::{DateTime, Local};
use tokio::time::Instant;

/// The wall clock may step, so a wait for it is checked this often.
const LOOK_AGAIN: Duration = Duration::from_secs(30);
/// The id of its asks. Those of workers count up from 1.
const OWN: u64 = u64::MAX;

enum Due {
    At(Instant),
    OnTheClock(DateTime<Local>),
    Never,
}

struct Item {
    entry: Scheduled,
    /// Before its splay.
    due: Due,
    splay: Duration,
    /// The nonce of a job that the master has not confirmed.
    asked: Option<u64>,
}

pub struct Schedule {
    items: Vec<Item>,
    /// The one whose ask is on the link. There is only one, so that workers' asks have room.
    in_flight: Option<usize>,
}

impl Item {
    fn plan(&mut self, is_now: bool) {
        let (Scheduled { rhythm, splay: (least, most), .. }, now) = (&self.entry, Instant::now());
        self.due = match (rhythm, &self.due) {
            _ if is_now => Due::At(now),
            // From the last one, so that the splay does not stretch the interval.
            (Rhythm::Every(length), Due::At(last)) if *last + *length + self.splay > now => {
                Due::At(*last + *length)
            }
            (Rhythm::Every(length), _) => Due::At(now + *length),
            _ => rhythm.next_time(Local::now()).map_or(Due::Never, Due::OnTheClock),
        };
        self.splay = *least + (*most - *least).mul_f64(fastrand::f64());
    }

    fn wait(&self) -> Option<Duration> {
        match self.due {
            _ if self.asked.is_some() => Some(Duration::ZERO),
            Due::At(at) => Some((at + self.splay).saturating_duration_since(Instant::now())),
            Due::OnTheClock(time) => Some(
                (time + self.splay - Local::now()).to_std().unwrap_or_default().min(LOOK_AGAIN),
            ),
            Due::Never => None,
        }
    }
}

impl Schedule {
    pub fn new(entries: &[Scheduled]) -> Self {
        let item = |entry: &Scheduled| {
            let mut item =
                Item { entry: entry.clone(), due: Due::Never, splay: Duration::ZERO, asked: None };
            item.plan(entry.runs_on_start);
            item
        };
        Self { items: entries.iter().map(item).collect(), in_flight: None }
    }

    /// How long until [`next`](Self::next) may have something.
    pub fn wait(&self) -> Option<Duration> {
        self.items.iter().filter(|_| self.in_flight.is_none()).filter_map(Item::wait).min()
    }

    /// The id of an ask, and its job.
    pub fn next(&mut self) -> Option<(u64, OwnJob)> {
        let (index, item) = self
            .items
            .iter_mut()
            .enumerate()
            .find(|(_, item)| item.wait() == Some(Duration::ZERO))?;
        self.in_flight = Some(index);
        let Scheduled { name, call, most_open, .. } = item.entry.clone();
        let nonce =
            *item.asked.get_or_insert_with(|| u64::from_le_bytes(brine_messages::random::bytes()));
        Some((OWN, OwnJob { nonce, name, call: Some(call), most_open }))
    }

    pub fn is_for(told: &WorkerResponse) -> bool {
        told.id == OWN
    }

    pub fn answered(&mut self, told: WorkerResponse) {
        let Some(item) = self.in_flight.take().map(|index| &mut self.items[index]) else { return };
        if let Some(worker_response::Body::Error(reason)) = told.body {
            tracing::warn!(name = item.entry.name, reason, "a scheduled job is left out");
        }
        item.asked = None;
        item.plan(false);
    }

    /// The same ask goes out again on the next link, and gives the same job.
    pub fn unlinked(&mut self) {
        self.in_flight = None;
    }
}
