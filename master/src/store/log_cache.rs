//! The logs of the jobs that were used last, so that none is indexed again for each commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_proto::Jid;
use brine_proto::limits::MIB;
use lru::LruCache;

use super::job_log::JobLog;

/// What it may weigh for the sake of ended jobs, and of open ones.
const FOR_ENDED: usize = 2 * MIB;
const FOR_OPEN: usize = 64 * MIB;
/// A log that has been used this lately may be in the middle of being read, page by page.
const BUSY: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(30);

pub struct LogCache {
    logs: LruCache<Jid, (Arc<JobLog>, Instant)>,
    weight: usize,
}

impl LogCache {
    pub fn new() -> Self {
        Self { logs: LruCache::unbounded(), weight: 0 }
    }

    pub fn get(&mut self, jid: Jid) -> Option<Arc<JobLog>> {
        let (log, used_at) = self.logs.get_mut(&jid)?;
        *used_at = Instant::now();
        Some(log.clone())
    }

    pub fn take(&mut self, jid: Jid) -> Option<JobLog> {
        let (log, _) = self.logs.pop(&jid)?;
        self.weight -= log.weight();
        Arc::into_inner(log)
    }

    pub fn put(&mut self, jid: Jid, log: Arc<JobLog>) {
        self.take(jid);
        self.weight += log.weight();
        self.logs.put(jid, (log, Instant::now()));
        self.shrink();
    }

    pub fn shrink(&mut self) {
        while let Some((&jid, (log, used_at))) = self.logs.peek_lru() {
            let most = match used_at.elapsed() {
                unused if unused > IDLE => 0,
                unused if unused < BUSY && self.logs.len() == 1 => usize::MAX,
                unused if unused < BUSY && log.weight() > FOR_ENDED / 8 => FOR_OPEN,
                _ if log.state.is_open() => FOR_OPEN,
                _ => FOR_ENDED,
            };
            if self.weight <= most {
                return;
            }
            self.take(jid);
        }
    }
}
