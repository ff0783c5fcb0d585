//! Tells the reader threads which store to read, as the engine replaces its store after a failure.

use std::sync::Arc;

use brine_store::ReadPool;

#[derive(Clone)]
pub enum StoreStatus {
    /// The engine's first cycle has not ended. That cycle ends the open runs of a store that has
    /// gone back, so queries wait for it.
    Starting,
    Open(Arc<dyn ReadPool>),
    /// The store cannot be loaded, for this reason.
    Failed(String),
}

impl PartialEq for StoreStatus {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Starting, Self::Starting) => true,
            (Self::Open(ours), Self::Open(theirs)) => Arc::ptr_eq(ours, theirs),
            (Self::Failed(ours), Self::Failed(theirs)) => ours == theirs,
            _ => false,
        }
    }
}
