//! The fault in which the store goes back to an earlier commit, and which runs that may affect.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use brine_messages::Jid;

use super::{MINIONS, minion};
use crate::harness::Fleet;

/// One rollback, from the moment that the store is copied to the moment that the copy is put back.
pub struct Rollback {
    /// The masters' files outside the store go back too, so that only a minion can reveal the
    /// rollback.
    pub with_whole_disk: bool,
    pub copied_at: Jid,
    pub put_back_at: Option<Jid>,
    /// The runs, as `JID:MINION`, that had a spool at the time of the copy.
    spools: HashSet<String>,
}

/// The jid that a job would get now.
pub fn now() -> Jid {
    Jid::from_unix_micros(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64)
}

impl Rollback {
    /// Copies the store. No master may be running.
    pub fn begin(fleet: &mut Fleet, with_whole_disk: bool) -> Self {
        let copied_at = now();
        let mut spools = HashSet::new();
        for name in (0..MINIONS).map(minion) {
            let jids = fleet
                .spools(&name)
                .into_iter()
                .filter_map(|path| path.file_name().map(|jid| jid.to_string_lossy().into_owned()));
            spools.extend(jids.map(|jid| format!("{jid}:{name}")));
        }
        fleet.copy_the_store();
        Self { with_whole_disk, copied_at, put_back_at: None, spools }
    }

    /// Puts the copy back. No master may be running.
    pub fn finish(&mut self, fleet: &mut Fleet) {
        fleet.put_the_store_back();
        if self.with_whole_disk {
            fleet.forget_commit_records();
        }
        self.put_back_at = Some(now());
    }

    /// Whether the job was submitted in the commits that are lost.
    pub fn has_forgotten(&self, jid: &str) -> bool {
        jid > self.copied_at.as_str() && self.put_back_at.is_some_and(|end| jid < end.as_str())
    }

    /// Whether a job may have been open in the copy. Its client saw it end at `ended_at`.
    pub fn may_have_reopened(&self, jid: &str, ended_at: Jid) -> bool {
        jid < self.copied_at.as_str() && ended_at > self.copied_at
    }

    /// Whether the minion may have delivered the run's outcome in the commits that are lost.
    pub fn had_spool(&self, run: &str) -> bool {
        self.spools.contains(run)
    }
}
