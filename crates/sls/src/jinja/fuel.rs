//! Bounds the work of a render. The engine charges one unit of fuel for each instruction, but a
//! filter or an operator may go over millions of items in one. This counts those items, and charges
//! for them too.
//!
//! The count is thread-local, as the code that goes over values has no access to the engine's
//! state.

use std::cell::Cell;

use minijinja::{ErrorKind, State};

use super::Result;

/// The fuel for one file with all that it imports. A unit is an instruction, or 64 bytes.
pub const FUEL: u64 = 10_000_000;
const ITEMS_PER_STEP: usize = 8;

thread_local! {
    static UNPAID: Cell<usize> = const { Cell::new(0) };
}

/// Counts items that have been visited. Fails once a single operation has used more than a whole
/// render's fuel.
pub fn count(items: usize) -> Result<()> {
    UNPAID.set(UNPAID.get().saturating_add(items));
    if (UNPAID.get() / ITEMS_PER_STEP) as u64 > FUEL {
        Err(ErrorKind::OutOfFuel.into())
    } else {
        Ok(())
    }
}

/// Charges the render for the items that were counted since the last charge, and passes `result`
/// on.
pub fn charge<T>(state: &State, result: Result<T>) -> Result<T> {
    let unpaid = UNPAID.replace(UNPAID.get() % ITEMS_PER_STEP);
    state.consume_fuel((unpaid / ITEMS_PER_STEP) as u64).and(result)
}

/// Drops the count, after work that was done outside any render.
pub fn forget() {
    UNPAID.set(0);
}
