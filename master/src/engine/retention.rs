//! Deletes the oldest ended jobs, by age and by the store's size. An open job is never deleted.

use std::time::{Duration, Instant};

use brine_config::MasterConfig;
use brine_proto::Jid;
use brine_proto::duration::millis;

use super::turn::Core;
use crate::store::{JobSpec, Result};

/// Runs deleted in one turn, so that other work doesn't wait.
const RUNS_A_TURN: u32 = 500;

pub struct Retention {
    pub due: Instant,
    every: Duration,
}

impl Retention {
    pub fn new(config: &MasterConfig) -> Self {
        let every =
            config.keep_jobs_for.map_or(config.lost_after, |keep| keep.min(config.lost_after)) / 6;
        Self { due: Instant::now(), every: every.max(Duration::from_millis(100)) }
    }
}

impl Core {
    pub(super) fn prune(&mut self) -> Result<()> {
        if Instant::now() < self.retention.due {
            return Ok(());
        }
        let (doomed, more) =
            if self.backups.in_progress() { Default::default() } else { self.expired_jobs()? };
        self.store.delete_jobs(&doomed)?;
        self.retention.due =
            Instant::now() + if more { Duration::from_millis(5) } else { self.retention.every };
        Ok(())
    }

    fn expired_jobs(&self) -> Result<(Vec<Jid>, bool)> {
        let config = &self.context.config;
        let old = config.keep_jobs_for.map_or(0, |keep| self.now_ms.saturating_sub(millis(keep)));

        // Whoever follows a job gets this long to read its end, however full the store is.
        let settled = self.now_ms.saturating_sub(millis(config.lost_after));

        let mut excess = self.store.bytes().saturating_sub(config.keep_jobs_bytes);
        let (mut doomed, mut runs) = (Vec::new(), 0);
        for row in self.store.jobs_after(None) {
            let (jid, state) = row?;
            // By the job's own time, since after a step of the clock its jid may lie in the future.
            let is_young =
                |(spec, _): (JobSpec, _)| (old + 1..=self.now_ms).contains(&spec.submitted_at_ms);
            if excess == 0
                && state.changed_at_ms > old
                && self.store.job(jid)?.is_some_and(is_young)
            {
                break;
            }
            if runs >= RUNS_A_TURN {
                return Ok((doomed, true));
            }
            let is_due = state.changed_at_ms <= old
                || (excess > 0 && !(settled..=self.now_ms).contains(&state.changed_at_ms));
            if is_due && !state.is_open() && !self.ledger.holds(jid) {
                excess = excess.saturating_sub(state.bytes);
                runs += state.counts.iter().map(|count| count.runs).sum::<u32>();
                doomed.push(jid);
            }
        }
        Ok((doomed, false))
    }
}
