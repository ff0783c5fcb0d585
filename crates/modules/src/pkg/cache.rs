//! What the `pkg` and `pkgrepo` states of one run remember, to save slow package manager commands.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use brine_exec::{Executor, Result};

use super::provider::{self, DatabaseStamp, Inventory, Options};

/// A state gets the run's one instance from `scope.run.cache()`.
#[derive(Default)]
pub struct PackageCache {
    /// It is valid for as long as the package database has this stamp.
    inventory: RefCell<Option<(DatabaseStamp, Rc<Inventory>)>>,
    /// The package lists have been fetched since the run began, and since any repository changed.
    pub is_refreshed: Cell<bool>,
}

impl PackageCache {
    /// The host's packages. The package manager is asked only if its database has changed.
    pub fn inventory(&self, executor: &Executor) -> Result<Rc<Inventory>> {
        let stamp = DatabaseStamp::now();
        let inventory = match self.inventory.take() {
            Some((cached_stamp, inventory)) if cached_stamp == stamp => inventory,
            _ => Rc::new(provider::query(executor, &Options::default(), |manager| {
                manager.inventory()
            })?),
        };
        self.inventory.replace(Some((stamp, inventory.clone())));
        Ok(inventory)
    }

    pub fn forget_inventory(&self) {
        self.inventory.take();
    }
}
