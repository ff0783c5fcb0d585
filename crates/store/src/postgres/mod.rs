//! The store in PostgreSQL, which any number of masters share.
//!
//! A commit changes the tables, and adds itself to a short log from which the other masters bring
//! their memory up to date. `format1.sql` has the layout.

mod database;
mod entry;
mod locks;
mod parcels;
mod readers;
mod reads;
mod schema;
mod secrets_key;
mod session;
mod writes;

use std::cell::{Cell, RefCell};
use std::time::Instant;

use brine_ledger::records::{ChangeFeed, Changes, EventPage, MasterId};
use brine_messages::{Fingerprint, Jid};
use tokio_postgres::Row;

use crate::{Result, Store, StoreError};
pub use database::Database;
pub use parcels::ParcelTables;
pub use readers::PostgresReaders;
use session::{Session, Transaction, statement};

pub struct PostgresStore {
    session: Session,
    /// `None` for a connection of [`PostgresReaders`], which is no master.
    me: Option<MasterId>,
    /// The number of the latest commit that the caller knows of. `None` before it has loaded.
    last_commit: Cell<Option<i64>>,
    /// The bytes that jobs and events took as of `last_commit`.
    sizes: Cell<[u64; 2]>,
    cache: RefCell<reads::Cache>,
    /// The open transaction has deleted something, so it must be committed even with no other
    /// change.
    has_deleted: bool,
    deleted_jobs: Vec<String>,
    has_garbage: bool,
    /// A time, and the commit that was the latest then. The log is trimmed up to that commit once
    /// the time is long enough ago.
    old_commits: (Instant, i64),
}

impl PostgresStore {
    /// Creates or upgrades the tables. All masters of one database must have the same `key`.
    pub fn open(database: &Database, key: Fingerprint) -> Result<Self> {
        let session = Session::open(database)?;
        schema::prepare(&session, key)?;
        let me = locks::register_master(&session)?;
        Ok(Self::new(session, Some(me)))
    }

    fn new(session: Session, me: Option<MasterId>) -> Self {
        Self {
            me,
            session,
            last_commit: None.into(),
            sizes: Cell::default(),
            cache: RefCell::default(),
            has_deleted: false,
            deleted_jobs: Vec::new(),
            has_garbage: true,
            old_commits: (Instant::now(), 0),
        }
    }

    /// Whether it has no key, token or job.
    pub fn is_empty(&self) -> Result<bool> {
        let any = "SELECT 1 WHERE EXISTS (SELECT FROM brine.jobs) \
            OR EXISTS (SELECT FROM brine.records WHERE kind NOT IN ('lease', 'seat', 'timeline'))";
        Ok(self.session.one(statement!(any))?.is_empty())
    }

    /// Fills an empty database that no master uses. All of `fill`'s commits take effect, or none.
    pub fn import<T, E: From<StoreError>>(
        mut self,
        fill: impl FnOnce(&mut dyn Store) -> Result<T, E>,
    ) -> Result<T, E> {
        let session = &self.session;
        let location = &self.session.database.location;
        locks::lock(session)?;
        if !self.is_empty()? {
            let advice = "name an empty database, or run `DROP SCHEMA brine CASCADE` in this one";
            Err(StoreError::Unfit(format!("{location} has keys or jobs already: {advice}")))?;
        }
        if locks::other_sessions(session)? > 0 {
            Err(StoreError::Unfit(format!("a master is using {location}: stop it first")))?;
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
        let rows = self.session.read(statement!(sql))?;
        let head = self.head_of(&rows)?;
        if self.last_commit.get().is_none() {
            self.last_commit.set(Some(head.get(0)));
            self.sizes.set([1, 2].map(|column| head.get::<_, i64>(column) as u64));
        }
        entry::decode(head.get::<_, &[u8]>(3))
    }

    /// Takes the write lock unless the caller has it, and returns whether the caller had it. A
    /// caller without the lock has decided without the other masters' latest commits, so this fails
    /// if there are any.
    fn require_write_lock(&mut self) -> Result<bool> {
        if matches!(self.session.transaction.get(), Transaction::Write | Transaction::Import) {
            return Ok(true);
        }
        self.read_head()?;
        if self.begin(&[])?.commits.is_empty() { Ok(false) } else { Err(StoreError::Behind) }
    }
}

impl Store for PostgresStore {
    fn master(&self) -> Option<MasterId> {
        self.me
    }

    fn begin(&mut self, others: &[MasterId]) -> Result<ChangeFeed> {
        self.cache.take();
        self.lock_and_catch_up(others)
    }

    fn is_caught_up(&mut self) -> Result<bool> {
        // An open snapshot would hide the latest commits.
        self.end()?;
        self.has_missed_only_renewals()
    }

    fn end(&mut self) -> Result<()> {
        self.cache.take();
        if self.has_deleted { self.write(&Changes::default()) } else { self.session.roll_back() }
    }

    fn commit(&mut self, changes: &Changes) -> Result<()> {
        self.require_write_lock()?;
        self.write(changes)
    }

    fn tidy(&mut self) -> Result<bool> {
        if self.is_import() {
            return Ok(false);
        }
        self.end()?;
        self.sweep()
    }

    /// The database's free space cannot be seen from here. A full disk shows when a commit fails.
    fn check_space(&mut self) -> Result<()> {
        Ok(())
    }

    fn bytes(&self) -> u64 {
        self.sizes.get()[0]
    }

    fn event_bytes(&self) -> u64 {
        self.sizes.get()[1]
    }

    fn delete_jobs(&mut self, jids: &[Jid]) -> Result<()> {
        if jids.is_empty() { Ok(()) } else { self.remove_jobs(jids) }
    }

    fn delete_events(&mut self, pages: &[EventPage]) -> Result<()> {
        if pages.is_empty() { Ok(()) } else { self.remove_events(pages) }
    }
}
