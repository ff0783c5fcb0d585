//! Whether the store can be written to.

use std::time::{Duration, Instant};

use brine_messages::v1::error::Kind;
use brine_store::Store;

use crate::request_error::RequestError;

/// How long a health check may reuse the last look at the free space.
const SPACE_CHECK_VALID: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct StoreHealth {
    /// Why nothing can be written. While this is set there are no links, and ledger time stands
    /// still.
    fault: Option<String>,
    /// When a health check last looked at the store's free space, and the error that it got.
    last_space_check: Option<(Instant, Option<String>)>,
}

fn space_error(store: &mut dyn Store) -> Option<String> {
    store.check_space().err().map(|error| error.to_string())
}

impl StoreHealth {
    pub fn with_fault(fault: String) -> Self {
        Self { fault: Some(fault), last_space_check: None }
    }

    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    /// Call it before changing anything for a client.
    pub fn require_writable(&self) -> Result<(), RequestError> {
        match &self.fault {
            Some(fault) => Err(RequestError::Refused(Kind::Unavailable, fault.clone())),
            None => Ok(()),
        }
    }

    /// Clears the fault if the store has space, and otherwise sets it.
    pub fn update(&mut self, store: &mut dyn Store) {
        let fault = space_error(store);
        match (&self.fault, &fault) {
            (Some(_), None) => tracing::info!("the store works again"),
            (None, Some(fault)) => tracing::error!("{fault}"),
            _ => {}
        }
        self.fault = fault;
    }

    /// Why a job would be refused, if it would be. This looks at the free space too, since an idle
    /// master meets no fault however full its disk is.
    pub fn check(&mut self, store: &mut dyn Store) -> Option<String> {
        if self.fault.is_some() {
            return self.fault.clone();
        }
        // Anyone may ask for a health check, and looking costs a sync.
        if self.last_space_check.as_ref().is_none_or(|(at, _)| at.elapsed() > SPACE_CHECK_VALID) {
            let error = space_error(store);
            self.last_space_check = Some((Instant::now(), error));
        }
        self.last_space_check.clone()?.1
    }
}
