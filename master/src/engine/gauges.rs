//! Sets the metrics' gauges from the engine's current state, when they are scraped.

use brine_messages::v1::{KeyState, Status};
use brine_store::{Store, free_space};
use prometheus::IntGaugeVec;

use super::context::Context;
use super::links::Links;
use super::state::State;
use crate::host::store_location::store_dir;

fn set(gauges: &IntGaugeVec, label: &str, value: impl TryInto<i64>) {
    gauges.with_label_values(&[label]).set(value.try_into().unwrap_or(i64::MAX));
}

pub fn set_gauges(context: &Context, state: &State, store: &dyn Store, links: &Links) {
    let metrics = &context.metrics;
    metrics.masters.set(1 + state.ledger.others().count() as i64);
    metrics.links.set(links.count() as i64);
    metrics.max_links.set(context.capacity.links() as i64);
    for key_state in [KeyState::Accepted, KeyState::Pending, KeyState::Rejected] {
        set(&metrics.keys, key_state.name(), state.keys.count(key_state));
    }
    for status in Status::all().filter(|status| status.is_open()) {
        set(&metrics.open_runs, status.name(), state.ledger.count(status));
    }
    set(&metrics.queues, "links", links.queued());
    set(&metrics.queues, "followers", context.followers.count());
    set(&metrics.store_bytes, "jobs", store.bytes());
    set(&metrics.store_bytes, "events", store.event_bytes());
    let free = free_space(&store_dir(&context.config)).unwrap_or(0);
    metrics.free_bytes.set(free.try_into().unwrap_or(i64::MAX));
}
