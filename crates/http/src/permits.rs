//! Permits for connections, streams and long polls, so that no one client can take them all.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

/// Counts permits, with a limit on the total and a limit for each holder.
pub struct Permits<K> {
    max: usize,
    taken: Arc<Mutex<HashMap<K, usize>>>,
}

/// One permit, which is released when it is dropped.
pub struct Permit<K: Eq + Hash> {
    holder: K,
    taken: Arc<Mutex<HashMap<K, usize>>>,
}

impl<K: Clone + Eq + Hash> Permits<K> {
    pub fn new(max: usize) -> Self {
        Self { max, taken: Arc::default() }
    }

    /// Takes a permit. `None` if all are taken, or if the holder already has `max_each`.
    pub fn take(&self, holder: K, max_each: usize) -> Option<Permit<K>> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let own = taken.get(&holder).copied().unwrap_or(0);
        (own < max_each && taken.values().sum::<usize>() < self.max).then(|| {
            taken.insert(holder.clone(), own + 1);
            Permit { holder, taken: self.taken.clone() }
        })
    }

    pub fn in_use(&self) -> usize {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner).values().sum()
    }
}

impl<K: Eq + Hash> Drop for Permit<K> {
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
    fn permits_are_bounded_for_each_and_for_all_and_come_free() {
        let permits = Permits::new(3);
        let first = permits.take('a', 2).unwrap();
        let _second = permits.take('a', 2).unwrap();
        assert!(permits.take('a', 2).is_none());
        let third = permits.take('b', 2).unwrap();
        assert!(permits.take('c', 2).is_none());
        drop((first, third));
        assert_eq!((permits.in_use(), permits.taken.lock().unwrap().len()), (1, 1));
        assert!(permits.take('a', 2).is_some());
    }
}
