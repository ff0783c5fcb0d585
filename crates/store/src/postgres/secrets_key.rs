//! Makes sure that the masters which run at one time can read each other's encrypted secrets.

use brine_messages::sealing::Key;

use super::PostgresStore;
use super::session::statement;
use crate::{Result, StoreError};

/// The first key of an advisory lock that each master's session holds. The second key is derived
/// from the master's secrets key. Nothing is stored, so a fleet that has lost its secrets key can
/// still start with a new one.
const LOCKS: i32 = i32::from_be_bytes(*b"brik");

impl PostgresStore {
    pub fn require_same_secrets_key(&self, key: &Key) -> Result<()> {
        let [a, b, c, d, ..] = *key.derive("advisory lock").as_bytes();
        let id = i32::from_be_bytes([a, b, c, d]) & i32::MAX;
        self.session.one(statement!("SELECT 1 FROM pg_advisory_lock_shared($1, $2)", LOCKS, id))?;
        let others = "SELECT 1 FROM pg_locks JOIN pg_database ON database = pg_database.oid \
            WHERE locktype = 'advisory' AND classid = $1::integer AND objid <> $2::integer \
              AND datname = current_database()";
        if self.session.one(statement!(others, LOCKS, id))?.is_empty() {
            return Ok(());
        }
        Err(StoreError::Unfit(format!(
            "the running masters of {} encrypt secrets with another key than this one: copy \
             master.key from the pki_dir of one of them, over this master's",
            self.session.database.location
        )))
    }
}
