//! The part of the ledger that all minions share: the clock, the jobs, and the next commit's writes
//! and effects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brine_messages::v1::{self, FromMaster, from_master};
use brine_messages::{Jid, MinionId};
use prost::Message;

use super::leases::Leases;
use super::rollback::CommitHistory;
use super::rollout::Rollout;
use super::{Effect, Notice, Settings};
use crate::records::{Archive, Changes, JobSpec, JobState, OutputWrite, Snapshot};

/// A job of which at least one run is in memory.
pub struct Job {
    /// The job's Offer, allocated once and shared by all of its minions.
    pub offer: Arc<FromMaster>,
    pub delivery_wait_ms: u64,
    pub deadline_ms: Option<u64>,
    pub max_output: u64,
    pub state: JobState,
    /// The minions whose run of this job is in memory.
    pub minions: BTreeSet<MinionId>,
    pub rollout: Option<Rollout>,
    changed: bool,
}

pub struct SharedState {
    pub settings: Settings,
    /// Ledger time, in milliseconds.
    pub clock: u64,
    pub clock_stored: u64,
    pub wall_micros: u64,
    /// No minion is lost for its silence before this (rule 10).
    pub earliest_loss: u64,
    pub last_jid_micros: u64,
    pub jobs: BTreeMap<Jid, Job>,
    /// The size in the store of all jobs in `jobs`.
    pub loaded_bytes: u64,
    pub timers: BTreeSet<(u64, MinionId, Jid)>,
    /// For each rolling job with a cooldown, the ledger time at which the next one ends.
    pub cooldowns: BTreeSet<(u64, Jid)>,
    /// The rolling jobs that may be able to release a run.
    pub rollouts_due: BTreeSet<Jid>,
    /// `None` if the store is this master's alone.
    pub leases: Option<Leases>,
    pub history: CommitHistory,

    pub new_jobs: Vec<(Jid, Arc<JobSpec>)>,
    pub output: Vec<OutputWrite>,
    pub effects: Vec<Effect>,
    /// The runs that the next commit may have to write, or drop from memory.
    pub touched_runs: BTreeSet<(MinionId, Jid)>,
    touched_jobs: BTreeSet<Jid>,
}

impl SharedState {
    pub fn new(settings: Settings, snapshot: &mut Snapshot, wall_micros: u64) -> Self {
        let meta = snapshot.meta;
        let timeline = std::mem::take(&mut snapshot.timeline);
        Self {
            history: CommitHistory::new(&settings.receipt_key, settings.term_id, timeline, meta),
            settings,
            clock: meta.clock_ms,
            clock_stored: meta.clock_ms,
            wall_micros,
            earliest_loss: meta.earliest_loss_ms,
            last_jid_micros: meta.last_jid_micros,
            jobs: BTreeMap::new(),
            loaded_bytes: 0,
            timers: BTreeSet::new(),
            cooldowns: BTreeSet::new(),
            rollouts_due: BTreeSet::new(),
            leases: None,
            new_jobs: Vec::new(),
            output: Vec::new(),
            effects: Vec::new(),
            touched_runs: BTreeSet::new(),
            touched_jobs: BTreeSet::new(),
        }
    }

    pub fn wall_ms(&self) -> u64 {
        self.wall_micros / 1000
    }

    pub fn announce(&mut self, notice: Notice) {
        self.effects.push(Effect::Announce(notice));
    }

    /// Gives all minions until `time` to reconnect. Before then none is lost, and no delivery wait
    /// of an open rolling job ends.
    pub fn allow_until(&mut self, time: u64) {
        self.earliest_loss = time;
        for rollout in self.jobs.values_mut().filter_map(|job| job.rollout.as_mut()) {
            rollout.earliest_due = time;
        }
    }

    /// Adds a job under a new jid. Jids increase even if the wall clock stands still or goes back.
    pub fn add_job(&mut self, mut spec: JobSpec) -> Jid {
        self.last_jid_micros = self.wall_micros.max(self.last_jid_micros + 1);
        let jid = Jid::from_unix_micros(self.last_jid_micros);
        spec.submitted_at_ms = self.wall_ms();
        self.load_job(jid, &spec, JobState::default());
        self.grow_job(jid, spec.encoded_len() as u64);
        self.new_jobs.push((jid, Arc::new(spec)));
        jid
    }

    pub fn load_job(&mut self, jid: Jid, spec: &JobSpec, state: JobState) {
        let offer = from_master::Body::Offer(v1::Offer {
            jid: jid.to_string(),
            call: Some(spec.call.clone()),
            module: spec.module.clone(),
        });
        self.loaded_bytes += state.bytes;
        let job = Job {
            offer: Arc::new(FromMaster { body: Some(offer) }),
            delivery_wait_ms: spec.delivery_wait_ms,
            deadline_ms: spec.deadline_ms,
            max_output: spec.max_output,
            state,
            minions: BTreeSet::new(),
            rollout: spec.pacing.map(Rollout::new),
            changed: false,
        };
        self.jobs.insert(jid, job);
        self.touched_jobs.insert(jid);
    }

    /// Loads the job from the store unless it is in memory. Returns false if there is no such job.
    pub fn fetch_job<A: Archive>(&mut self, jid: Jid, archive: &A) -> Result<bool, A::Error> {
        if !self.jobs.contains_key(&jid) {
            let Some((spec, state)) = archive.job(jid)? else { return Ok(false) };
            self.load_job(jid, &spec, state);
        }
        Ok(true)
    }

    pub fn job(&self, jid: Jid) -> &Job {
        &self.jobs[&jid]
    }

    pub fn job_mut(&mut self, jid: Jid) -> &mut Job {
        self.touched_jobs.insert(jid);
        self.jobs.get_mut(&jid).expect("a job is in memory while any of its runs is")
    }

    /// Returns the job's state for editing, and marks it for the next commit.
    pub fn change_job(&mut self, jid: Jid) -> &mut JobState {
        let now = self.wall_ms();
        let job = self.job_mut(jid);
        job.changed = true;
        job.state.changed_at_ms = now;
        &mut job.state
    }

    /// Like [`change_job`](Self::change_job), and adds `bytes` to the job's size in the store.
    pub fn grow_job(&mut self, jid: Jid, bytes: u64) -> &mut JobState {
        self.loaded_bytes += bytes;
        let state = self.change_job(jid);
        state.bytes += bytes;
        state
    }

    pub fn flush_jobs(&mut self, changes: &mut Changes) {
        changes.new_jobs = std::mem::take(&mut self.new_jobs);
        changes.output = std::mem::take(&mut self.output);
        for jid in std::mem::take(&mut self.touched_jobs) {
            let Some(job) = self.jobs.get_mut(&jid) else { continue };
            if std::mem::take(&mut job.changed) {
                changes.job_states.push((jid, job.state.clone()));
            }
            if job.minions.is_empty() {
                self.loaded_bytes -= job.state.bytes;
                self.jobs.remove(&jid);
            }
        }
    }
}
