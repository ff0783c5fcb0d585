//! What lint has found.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use brine_apply::needs::Needs;
use brine_sls::Error;

#[derive(Default)]
pub struct Report {
    /// Problems that would make `state.apply` refuse the tree or fail.
    pub errors: Vec<Error>,
    /// Errors that may only be due to a made-up result of a function, or to a pillar or an
    /// environment that lint was not given.
    pub possible_errors: Vec<Error>,
    /// How many errors are left out, as they may only follow from an error in the pillar.
    pub after_pillar_error: usize,
    pub needs: Needs,
    /// Whether lint could look in Salt's library. That is known only if the tree needs it.
    pub has_library: bool,
    /// Functions that got a made-up result.
    pub not_run: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
    /// The number of SLS files that were checked.
    pub compiled: usize,
}

impl Report {
    /// A problem is found once for each set of SLS files that includes it. Its hint may differ each
    /// time, so only the first lines are compared.
    pub(crate) fn remove_duplicates(&mut self) {
        let mut seen = HashSet::new();
        let mut is_new =
            |error: &Error| seen.insert(error.to_string().lines().next().map(String::from));
        self.errors.retain(&mut is_new);
        self.possible_errors.retain(is_new);
    }
}

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
