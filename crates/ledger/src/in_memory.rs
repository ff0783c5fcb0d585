//! A store in memory that stands in for the master's disk in the simulation and the fuzzer.
//! Everything in it counts as synced. It keeps no events, tokens or grains.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use brine_messages::v1::{Chunk, KeyState};
use brine_messages::{Fingerprint, Jid, MinionId, RequestId};

use crate::records::{
    Archive, Changes, JobSpec, JobState, KeyRecord, Lease, LinkRecord, MasterId, Meta, OpenJob,
    Revocation, RunRecord, Snapshot, Timeline, stored_size,
};
use crate::restore_run;

pub type RunId = (Jid, MinionId);

#[derive(Clone, Default)]
pub struct MemoryStore {
    pub meta: Meta,
    pub timeline: Timeline,
    pub jobs: BTreeMap<Jid, (Arc<JobSpec>, JobState)>,
    pub runs: BTreeMap<RunId, RunRecord>,
    pub output: BTreeMap<RunId, Vec<Chunk>>,
    pub keys: BTreeMap<MinionId, KeyRecord>,
    pub revocations: BTreeMap<Fingerprint, Revocation>,
    pub link_records: BTreeMap<MinionId, LinkRecord>,
    pub leases: BTreeMap<MasterId, Lease>,
}

impl MemoryStore {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            meta: self.meta,
            timeline: self.timeline.clone(),
            open_jobs: self.open_jobs(),
            keys: self.keys.clone().into_iter().collect(),
            revocations: self.revocations.clone().into_iter().collect(),
            link_records: self.link_records.clone().into_iter().collect(),
            leases: self.leases.clone().into_iter().collect(),
            ..Snapshot::default()
        }
    }

    fn open_jobs(&self) -> Vec<OpenJob> {
        let open_jobs = self.jobs.iter().filter(|(_, (_, state))| state.is_open());
        let open_jobs = open_jobs.map(|(jid, (spec, state))| {
            let runs =
                self.runs.iter().filter(|((of, _), run)| of == jid && run.status().is_open());
            let runs = runs.map(|((_, minion), run)| (minion.clone(), run.clone())).collect();
            OpenJob { jid: *jid, spec: (**spec).clone(), state: state.clone(), runs }
        });
        open_jobs.collect()
    }

    /// Panics where the real store would refuse the commit or be left inconsistent.
    pub fn commit(&mut self, changes: &Changes) {
        self.meta = changes.meta.unwrap_or(self.meta);
        changes.timeline.iter().for_each(|timeline| self.timeline = timeline.clone());
        write(&mut self.keys, &changes.keys);
        write(&mut self.revocations, &changes.revocations);
        write(&mut self.link_records, &changes.link_records);
        write(&mut self.leases, &changes.leases);
        for (jid, spec) in &changes.new_jobs {
            let twin = self.jobs.values().any(|(other, _)| other.request_id == spec.request_id);
            assert!(!twin, "the request {} has made a second job", spec.request_id);
            let old = self.jobs.insert(*jid, (spec.clone(), JobState::default()));
            assert!(old.is_none(), "the jid {jid} is given out twice");
        }
        for write in &changes.output {
            let log = self.output.entry((write.jid, write.minion.clone())).or_default();
            let end: u64 = log.iter().map(stored_size).sum();
            assert_eq!(write.position, end, "output is not written at the end of its log");
            log.extend_from_slice(&write.chunks);
        }
        for write in &changes.runs {
            let old = self.runs.insert((write.jid, write.minion.clone()), write.record.clone());
            assert_eq!(old.map(|old| old.status()), write.from, "a compare-and-set has failed");
        }
        for (jid, state) in &changes.job_states {
            let mut counted = JobState::default();
            for (_, run) in self.runs.iter().filter(|((of, _), _)| of == jid) {
                counted.recount(None, run.status());
            }
            assert_eq!(state.counts, counted.counts, "the counts of job {jid} are wrong");
            self.jobs.get_mut(jid).expect("the job is stored").1 = state.clone();
        }
    }

    /// Turns a copy into what `brine master --restore` makes of it.
    pub fn restore(&mut self, wall_micros: u64) {
        (self.link_records, self.leases, self.timeline, self.revocations) = Default::default();
        self.keys.values_mut().for_each(|key| key.linked = false);
        for ((jid, _), record) in &mut self.runs {
            restore_run(
                record,
                &mut self.jobs.get_mut(jid).expect("the job is stored").1,
                wall_micros,
            );
        }
    }

    pub fn is_accepted(&self, minion: &MinionId) -> bool {
        self.keys.get(minion).is_some_and(|key| key.state() == KeyState::Accepted)
    }

    pub fn is_up(&self, minion: &MinionId) -> bool {
        self.keys.get(minion).is_some_and(|key| key.linked)
    }

    pub fn is_cancelled(&self, run: &RunId) -> bool {
        self.jobs.get(&run.0).is_some_and(|(_, state)| state.cancelled_by.is_some())
            || self.runs.get(run).is_some_and(|record| record.cancelled_by.is_some())
    }
}

fn write<K: Ord + Clone, V: Clone>(table: &mut BTreeMap<K, V>, writes: &[(K, Option<V>)]) {
    for (key, value) in writes {
        table.remove(key);
        table.extend(value.clone().map(|value| (key.clone(), value)));
    }
}

impl Archive for MemoryStore {
    type Error = Infallible;

    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>, Infallible> {
        let found = self.jobs.iter().find(|(_, (spec, _))| spec.request_id == request.as_str());
        Ok(found.map(|(jid, _)| *jid))
    }

    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>, Infallible> {
        Ok(self.jobs.get(&jid).map(|(spec, state)| ((**spec).clone(), state.clone())))
    }

    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>, Infallible> {
        Ok(self.runs.get(&(jid, minion.clone())).cloned())
    }
}
