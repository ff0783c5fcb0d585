//! Sets the metrics' gauges from the engine's current state, when they are scraped.

use brine_messages::v1::{KeyState, Status};
use brine_store::free_space;
use prometheus::IntGaugeVec;

use super::cycle::Core;
use crate::store_location::store_dir;

fn set(gauges: &IntGaugeVec, label: &str, value: impl TryInto<i64>) {
    gauges.with_label_values(&[label]).set(value.try_into().unwrap_or(i64::MAX));
}

impl Core {
    pub(super) fn set_gauges(&self) {
        let metrics = &self.context.metrics;
        metrics.masters.set(1 + self.ledger.others().count() as i64);
        metrics.links.set(self.links.len() as i64);
        metrics.max_links.set(self.context.capacity.links() as i64);
        for state in [KeyState::Accepted, KeyState::Pending, KeyState::Rejected] {
            set(&metrics.keys, state.name(), self.keys.count(state));
        }
        for status in Status::all().filter(|status| status.is_open()) {
            set(&metrics.open_runs, status.name(), self.ledger.count(status));
        }
        let unsent: usize = self.links.values().map(|link| link.outbox.queued()).sum();
        set(&metrics.queues, "links", unsent);
        set(&metrics.queues, "followers", self.followers.len());
        set(&metrics.store_bytes, "jobs", self.store.bytes());
        set(&metrics.store_bytes, "events", self.store.event_bytes());
        let free = free_space(&store_dir(&self.context.config)).unwrap_or(0);
        metrics.free_bytes.set(free.try_into().unwrap_or(i64::MAX));
    }
}
