//! A cache of recently used job logs, so that a log is not indexed again for each commit or page.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_messages::Jid;
use brine_messages::limits::{KIB, MIB};
use lru::LruCache;

use super::job_log::JobLog;

/// A log that weighs this much takes long to index.
const LARGE: usize = 256 * KIB;
const IDLE: Duration = Duration::from_secs(30);

/// The part of the cache for one kind of job. Each kind has its own, so that none evicts another.
struct Kind {
    logs: LruCache<Jid, (Arc<JobLog>, Instant)>,
    weight: usize,
    /// The limit on `weight`. A single log may exceed it.
    most: usize,
}

/// The parts are for open jobs, large ended jobs, and small ended jobs.
pub struct LogCache([Kind; 3]);

impl Kind {
    fn take(&mut self, jid: Jid) -> Option<Arc<JobLog>> {
        let (log, _) = self.logs.pop(&jid)?;
        self.weight -= log.weight();
        Some(log)
    }

    fn shrink(&mut self) {
        while let Some((&jid, (_, used_at))) = self.logs.peek_lru()
            && (used_at.elapsed() > IDLE || (self.weight > self.most && self.logs.len() > 1))
        {
            self.take(jid);
        }
    }
}

impl LogCache {
    pub fn new() -> Self {
        let kind = |most| Kind { logs: LruCache::unbounded(), weight: 0, most };
        // The limit for open jobs can be high, as the ledger has at least as much in memory for
        // each open run.
        Self([128 * MIB, 4 * MIB, MIB].map(kind))
    }

    pub fn get(&mut self, jid: Jid) -> Option<Arc<JobLog>> {
        let (log, used_at) = self.0.iter_mut().find_map(|kind| kind.logs.get_mut(&jid))?;
        *used_at = Instant::now();
        Some(log.clone())
    }

    pub fn take(&mut self, jid: Jid) -> Option<JobLog> {
        self.0.iter_mut().find_map(|kind| kind.take(jid)).and_then(Arc::into_inner)
    }

    pub fn put(&mut self, jid: Jid, log: Arc<JobLog>) {
        self.take(jid);
        let [open, large, small] = &mut self.0;
        let kind = match log.weight() {
            _ if log.state.is_open() => open,
            LARGE.. => large,
            _ => small,
        };
        kind.weight += log.weight();
        kind.logs.put(jid, (log, Instant::now()));
        kind.shrink();
    }

    pub fn shrink(&mut self) {
        self.0.iter_mut().for_each(Kind::shrink);
    }
}
