//! Connections for queries. Each query is one read-only transaction, so it sees one snapshot and
//! needs no lock.

use std::thread::sleep;
use std::time::Instant;

use parking_lot::Mutex;

use super::PostgresStore;
use super::database::{Database, RECONNECT_PAUSE};
use super::session::{Breakage, Session};
use crate::{ReadPool, Result, Store, StoreError, StoreReader};

/// It keeps as many connections as there have been queries at once. The caller limits that number.
pub struct PostgresReaders {
    database: Database,
    idle: Mutex<Vec<PostgresStore>>,
}

fn connect(database: &Database) -> Result<PostgresStore> {
    Ok(PostgresStore::new(Session::open(database)?, None))
}

impl PostgresReaders {
    /// Makes the first connection now, as signing in takes longer than a small job does. A
    /// [`PostgresStore`] must have been opened first, as that creates the tables.
    pub fn open(database: &Database) -> Result<Self> {
        Ok(Self { database: database.clone(), idle: vec![connect(database)?].into() })
    }

    fn read_once(&self, query: &mut dyn FnMut(&dyn StoreReader)) -> Result<()> {
        let idle = self.idle.lock().pop();
        let mut store = match idle {
            Some(store) => store,
            None => connect(&self.database)?,
        };
        query(&store);
        match store.session.breakage() {
            Some(Breakage { cause, is_transient: true }) => {
                return Err(self.database.unavailable(cause));
            }
            // The query has been given the database's refusal.
            Some(_) => {}
            // The answer stands even if the transaction cannot be ended.
            None if store.end().is_err() => {}
            None => self.idle.lock().push(store),
        }
        Ok(())
    }
}

impl ReadPool for PostgresReaders {
    /// Waits out a restart of the database, as the engine's connection does.
    fn read(&self, query: &mut dyn FnMut(&dyn StoreReader)) -> Result<()> {
        let deadline = Instant::now() + self.database.timeout();
        loop {
            match self.read_once(query) {
                Err(StoreError::Unavailable { .. }) if Instant::now() < deadline => {
                    sleep(RECONNECT_PAUSE)
                }
                result => return result,
            }
        }
    }
}
