//! Times how long minions take to link again, by their `up` events. Polling the list of minions
//! would take the master's time from the work that is measured.

use std::collections::BTreeSet;
use std::time::Duration;

use brine_integration_tests::harness::*;
use brine_proto::client::{Events, Heard, Since};

use crate::samples::timed;

/// The time from the start of `fault` until this many minions have come up, and `fault`'s result.
pub fn time_return<T>(
    fleet: &mut Fleet,
    minions: usize,
    fault: impl FnOnce(&mut Fleet) -> T,
) -> (Duration, T) {
    let ups = |fleet: &Fleet, since| Events::connect(fleet.client(), "brine/minion/*/up", since);
    let before = block_on(ups(fleet, Since::Now)).unwrap().began_after();
    timed(|| {
        let result = fault(fleet);
        block_on(async {
            let mut events = ups(fleet, Since::Sequence(before)).await.unwrap();
            let mut topics = BTreeSet::new();
            while topics.len() < minions {
                match events.next().await.unwrap() {
                    Heard::Event { topic, .. } => topics.insert(topic),
                    Heard::Missed => panic!("the master has dropped events"),
                };
            }
        });
        result
    })
}
