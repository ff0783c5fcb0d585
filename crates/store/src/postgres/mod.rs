//! The store in PostgreSQL, which any number of masters share.
//!
//! A commit changes the tables, and adds itself to a short log from which the other masters bring
//! their memory up to date. `format1.sql` has the layout.

mod database;
mod entry;
mod parcels;
mod reads;
mod schema;
mod secrets_key;
mod session;
mod turns;
mod writes;

use std::cell::{Cell, RefCell};
use std::time::Instant;

use brine_ledger::records::{Changes, EventPage, MasterId, News};
use brine_messages::{Fingerprint, Jid};
use tokio_postgres::Row;

use crate::{Result, Store, StoreError};
pub use database::Database;
pub use parcels::ParcelTables;
use session::{Session, Transaction, step};

pub struct PostgresStore {
    session: Session,
    me: MasterId,
    /// The number of the latest commit that the caller knows of. `None` before it has loaded.
    last_commit: Cell<Option<i64>>,
    /// What jobs and events took then.
    sizes: Cell<[u64; 2]>,
    cache: RefCell<reads::Cache>,
    /// This turn has deleted something, so it needs a commit.
    has_deleted: bool,
    deleted_jobs: Vec<String>,
    has_rubbish: bool,
    /// A time, and the commit that was the latest then.
    old_commits: (Instant, i64),
}

impl PostgresStore {
    /// Creates or upgrades the tables. All masters of one database must have the same `key`.
    pub fn open(database: &Database, key: Fingerprint) -> Result<Self> {
        let session = Session::open(database)?;
        schema::prepare(&session, key)?;
        Ok(Self {
            me: turns::enlist(&session)?,
            session,
            last_commit: None.into(),
            sizes: Cell::default(),
            cache: RefCell::default(),
            has_deleted: false,
            deleted_jobs: Vec::new(),
            has_rubbish: true,
            old_commits: (Instant::now(), 0),
        })
    }

    /// Whether it has no key, token or job.
    pub fn is_empty(&self) -> Result<bool> {
        let any = "SELECT 1 WHERE EXISTS (SELECT FROM brine.jobs) \
            OR EXISTS (SELECT FROM brine.records WHERE kind NOT IN ('lease', 'seat', 'timeline'))";
        Ok(self.session.one(step!(any))?.is_empty())
    }

    /// Fills an empty database that no master uses. All of `fill`'s commits take effect, or none.
    pub fn import<T, E: From<StoreError>>(
        mut self,
        fill: impl FnOnce(&mut dyn Store) -> Result<T, E>,
    ) -> Result<T, E> {
        let (session, place) = (&self.session, &self.session.database.place);
        turns::lock(session)?;
        if !self.is_empty()? {
            let advice = "name an empty database, or run `DROP SCHEMA brine CASCADE` in this one";
            Err(StoreError::Unfit(format!("{place} has keys or jobs already: {advice}")))?;
        }
        if turns::other_sessions(session)? > 0 {
            Err(StoreError::Unfit(format!("a master is using {place}: stop it first")))?;
        }
        session.script(
            "DELETE FROM brine.records; DELETE FROM brine.events; DELETE FROM brine.commits; \
             UPDATE brine.head SET event_bytes = 0",
        )?;
        session.transaction.set(Transaction::Import);
        self.read_head()?;
        let filled = fill(&mut self)?;
        self.session.script("COMMIT")?;
        Ok(filled)
    }

    fn is_import(&self) -> bool {
        self.session.transaction.get() == Transaction::Import
    }

    fn head_of<'a>(&self, rows: &'a [Row]) -> Result<&'a Row> {
        rows.first().ok_or_else(|| StoreError::Damaged("brine.head has no row".into()))
    }

    fn read_head(&self) -> Result<brine_ledger::records::Meta> {
        let sql = "SELECT last_commit, job_bytes, event_bytes, meta FROM brine.head";
        let rows = self.session.read(step!(sql))?;
        let head = self.head_of(&rows)?;
        if self.last_commit.get().is_none() {
            self.last_commit.set(Some(head.get(0)));
            self.sizes.set([1, 2].map(|column| head.get::<_, i64>(column) as u64));
        }
        entry::decode(head.get::<_, &[u8]>(3))
    }

    /// For a write. Returns whether the caller had the turn already. One that had not, and so has
    /// decided without the news, gets it only if there is none.
    fn require_turn(&mut self) -> Result<bool> {
        if matches!(self.session.transaction.get(), Transaction::Turn | Transaction::Import) {
            return Ok(true);
        }
        self.read_head()?;
        if self.begin(&[])?.commits.is_empty() { Ok(false) } else { Err(StoreError::Behind) }
    }
}

impl Store for PostgresStore {
    fn master(&self) -> Option<MasterId> {
        Some(self.me)
    }

    fn begin(&mut self, others: &[MasterId]) -> Result<News> {
        self.cache.take();
        self.take_turn(others)
    }

    fn end(&mut self) -> Result<()> {
        self.cache.take();
        if self.has_deleted { self.write(&Changes::default()) } else { self.session.roll_back() }
    }

    fn commit(&mut self, changes: &Changes) -> Result<()> {
        self.require_turn()?;
        self.write(changes)
    }

    fn tidy(&mut self) -> Result<bool> {
        if self.is_import() {
            return Ok(false);
        }
        self.end()?;
        self.sweep()
    }

    /// The database's disk shows only when a commit fails.
    fn check_room(&mut self) -> Result<()> {
        Ok(())
    }

    fn delete_jobs(&mut self, jids: &[Jid]) -> Result<()> {
        if jids.is_empty() { Ok(()) } else { self.remove_jobs(jids) }
    }

    fn delete_events(&mut self, pages: &[EventPage]) -> Result<()> {
        if pages.is_empty() { Ok(()) } else { self.remove_events(pages) }
    }
}
