//! Deletes the oldest ended jobs, by age and by the store's size. An open job is never deleted.

use std::time::{Duration, Instant};

use brine_config::MasterConfig;
use brine_proto::Jid;
use brine_proto::duration::millis;

use super::turn::Core;
use crate::store::Result;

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
        let (doomed, more) = self.expired_jobs()?;
        self.retention.due =
            Instant::now() + if more { Duration::from_millis(5) } else { self.retention.every };
        doomed.into_iter().try_for_each(|jid| self.store.delete_job(jid))
    }

    fn expired_jobs(&self) -> Result<(Vec<Jid>, bool)> {
        let config = &self.context.config;
        let old = config.keep_jobs_for.map_or(0, |keep| self.now_ms.saturating_sub(millis(keep)));
        let last_old_jid = Jid::from_unix_micros(old * 1000);
        // Whoever follows a job gets this long to read its end, however full the store is.
        let settled = self.now_ms.saturating_sub(millis(config.lost_after));

        let mut excess = self.store.bytes().saturating_sub(config.keep_jobs_bytes);
        let (mut doomed, mut runs) = (Vec::new(), 0);
        for row in self.store.jobs_after(None) {
            let (jid, state) = row?;
            if excess == 0 && jid > last_old_jid {
                break;
            }
            if runs >= RUNS_A_TURN {
                return Ok((doomed, true));
            }
            let is_due =
                state.changed_at_ms <= old || (excess > 0 && state.changed_at_ms <= settled);
            if is_due && !state.is_open() && !self.ledger.holds(jid) {
                excess = excess.saturating_sub(state.bytes);
                runs += state.counts.iter().map(|count| count.runs).sum::<u32>();
                doomed.push(jid);
            }
        }
        Ok((doomed, false))
    }
}
