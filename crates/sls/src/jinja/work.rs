//! Counts the items that filters and operators go over, so that a render pays for them in steps.
//!
//! The count is kept for the thread, as the code that goes over values has no access to the render.

use std::cell::Cell;

use minijinja::{ErrorKind, State};

use super::{FUEL, Result};

const ITEMS_PER_STEP: usize = 8;

thread_local! {
    static UNPAID: Cell<usize> = const { Cell::new(0) };
}

/// Fails once one operation has done more than a whole render may.
pub fn count(items: usize) -> Result<()> {
    UNPAID.set(UNPAID.get().saturating_add(items));
    if (UNPAID.get() / ITEMS_PER_STEP) as u64 > FUEL {
        Err(ErrorKind::OutOfFuel.into())
    } else {
        Ok(())
    }
}

/// Charges the render for what was counted to get `result`.
pub fn paid<T>(state: &State, result: Result<T>) -> Result<T> {
    let unpaid = UNPAID.replace(UNPAID.get() % ITEMS_PER_STEP);
    state.consume_fuel((unpaid / ITEMS_PER_STEP) as u64).and(result)
}

/// For work that was done outside any render.
pub fn forget() {
    UNPAID.set(0);
}
