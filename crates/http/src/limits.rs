//! The bounds of the HTTP server, and the counting for them. `docs/limits.md` lists each.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use brine_messages::limits::{KIB, MIB};
use governor::Quota;

/// A request's line and headers.
pub const HEAD: usize = 32 * KIB;
/// For a TLS handshake, and for a request's head. It ends an idle connection too.
pub const HEAD_TIME: Duration = Duration::from_secs(15);
/// Enough for the largest call with the largest target.
pub const BODY: usize = 2 * MIB;
/// Of a request whose token is not known before its body is read.
pub const STRANGERS_BODY: usize = 64 * KIB;
pub const BODY_TIME: Duration = Duration::from_secs(30);
/// How long a peer may be silent to TCP, or take none of its response.
pub const STALL: Duration = Duration::from_secs(60);
/// What one request may read from the master, unless its response is a stream.
pub const ANSWER: usize = 64 * MIB;
/// Output that is put into the return value of a single run, or of an event.
pub const FILLED_OUTPUT: u64 = 8 * MIB as u64;
/// From one address, other than loopback, where a proxy may be.
pub const CONNECTIONS_EACH: usize = 128;
/// Streams, and requests that wait for a job.
pub const WAITS: usize = 256;
pub const WAITS_EACH: usize = 64;
/// Requests in a second, and in a burst: of one token, and of one address without a token.
pub const TOKEN_RATE: Quota = quota(200, 1000);
pub const STRANGERS_RATE: Quota = quota(50, 200);

const fn quota(per_second: u32, burst: u32) -> Quota {
    Quota::per_second(NonZero::new(per_second).expect("it is not zero"))
        .allow_burst(NonZero::new(burst).expect("it is not zero"))
}

/// So many places in all, and so many for each holder.
pub struct Places<K> {
    most: usize,
    taken: Arc<Mutex<HashMap<K, usize>>>,
}

/// Free again when it is dropped.
pub struct Place<K: Eq + Hash> {
    holder: K,
    taken: Arc<Mutex<HashMap<K, usize>>>,
}

impl<K: Clone + Eq + Hash> Places<K> {
    pub fn new(most: usize) -> Self {
        Self { most, taken: Arc::default() }
    }

    pub fn take(&self, holder: K, most_each: usize) -> Option<Place<K>> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let own = taken.get(&holder).copied().unwrap_or(0);
        (own < most_each && taken.values().sum::<usize>() < self.most).then(|| {
            taken.insert(holder.clone(), own + 1);
            Place { holder, taken: self.taken.clone() }
        })
    }

    pub fn in_use(&self) -> usize {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner).values().sum()
    }
}

impl<K: Eq + Hash> Drop for Place<K> {
    fn drop(&mut self) {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        match taken.get_mut(&self.holder) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(taken.remove(&self.holder)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_bounded_for_each_and_for_all_and_come_free() {
        let places = Places::new(3);
        let (first, _second) = (places.take('a', 2).unwrap(), places.take('a', 2).unwrap());
        assert!(places.take('a', 2).is_none());
        let third = places.take('b', 2).unwrap();
        assert!(places.take('c', 2).is_none());
        drop((first, third));
        assert_eq!((places.in_use(), places.taken.lock().unwrap().len()), (1, 1));
        assert!(places.take('a', 2).is_some());
    }
}
