//! Carries a session across a lost connection, such as a restart of the database.
//!
//! The engine blocks meanwhile, so its links stay up and its requests wait. The new connection
//! replaces the old one: it locks the same master id, and opens the same kind of transaction. Work
//! goes on only if the log of commits has nothing that the engine has not seen, so rule 15 holds.
//! Otherwise the error stands, and the engine loads the store again.

use std::cell::{Cell, RefCell};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{Session, Transaction, statement};
use crate::postgres::database::RECONNECT_PAUSE;
use crate::postgres::locks::LOCKS;
use crate::{Result, StoreError};

/// A master that was in a transaction can resume only if no other master commits first, so idle
/// masters give it this head start.
const HEAD_START: Duration = Duration::from_millis(250);
/// A restart ends every master's session. An idle master notices at its next renewal, within 1 s.
const PEERS_RETURN_WITHIN: Duration = Duration::from_secs(3);

/// After a cut in the network, the server may still keep the old session and its locks.
const END_OLD_SESSION: &str = "SELECT pg_terminate_backend(pid) FROM pg_locks \
    WHERE locktype = 'advisory' AND granted AND mode = 'ExclusiveLock' AND pid = $3 \
      AND pid <> pg_backend_pid() AND (classid, objid, objsubid) = ($1::integer, $2::integer, 2)";

/// What a new connection needs to know to replace the old one.
#[derive(Default)]
pub struct Resumption {
    /// The master's id, and the pid of the server process that holds its lock.
    pub identity: Cell<Option<(i32, i32)>>,
    /// The number and the entry of the latest commit that the engine knows of.
    pub last_commit: RefCell<Option<(i64, Vec<u8>)>>,
    /// The open transaction has changed rows, so it cannot be resumed on a new connection.
    pub has_written: Cell<bool>,
    resumed_at: Cell<Option<Instant>>,
    unreported_outage: Cell<Duration>,
}

/// What became of the statements that were under way when the connection broke.
#[derive(Clone, Copy, PartialEq)]
pub enum CommitStatus {
    NotDone,
    Committed,
}

impl Resumption {
    /// Whether the database has restarted so lately that a master without a session may still be
    /// reconnecting.
    pub fn expects_peers(&self) -> bool {
        self.resumed_at.get().is_some_and(|at| at.elapsed() < PEERS_RETURN_WITHIN)
    }

    /// How long the database was away since the last call.
    pub fn take_outage(&self) -> Duration {
        self.unreported_outage.take()
    }
}

impl Session {
    /// Repeats `attempt` on a new connection while the database is unavailable, until the
    /// database's timeout. If `attempt` commits, `committing` is that commit's entry in the log.
    pub(super) fn with_reconnect<T>(
        &self,
        committing: Option<&[u8]>,
        attempt: impl Fn(CommitStatus) -> Result<T>,
    ) -> Result<T> {
        let state = &self.resumption;
        let began = Instant::now();
        let mut result = attempt(CommitStatus::NotDone);
        while let Err(StoreError::Unavailable { cause, .. }) = &result
            && began.elapsed() < self.database.timeout()
            && state.last_commit.borrow().is_some()
            && !state.has_written.get()
        {
            tracing::debug!(cause, "connecting to the database again");
            sleep(RECONNECT_PAUSE);
            result = match self.resume(committing) {
                Ok(Some(status)) => {
                    let outage = began.elapsed();
                    tracing::warn!(?outage, "the database was away, and is back");
                    state.resumed_at.set(Some(Instant::now()));
                    state.unreported_outage.set(outage.max(state.unreported_outage.get()));
                    attempt(status)
                }
                Ok(None) => break,
                Err(error) => Err(error),
            };
        }
        result
    }

    /// Connects again. Returns `None` if the database has moved on or gone back, so that the work
    /// cannot be repeated.
    fn resume(&self, committing: Option<&[u8]>) -> Result<Option<CommitStatus>> {
        let last_commit = self.resumption.last_commit.borrow();
        let (Some((master, old_pid)), Some((number, entry))) =
            (self.resumption.identity.get(), &*last_commit)
        else {
            return Ok(None);
        };
        self.client.replace(self.runtime().block_on(self.database.connect())?);
        let rows = self.run_once(&[
            statement!(END_OLD_SESSION, LOCKS, master, old_pid),
            statement!("SELECT pg_backend_pid(), pg_advisory_lock($1, $2)", LOCKS, master),
        ])?;
        self.resumption.identity.set(rows[1].first().map(|row| (master, row.get(0))));

        let transaction = self.transaction.get();
        let mut statements = match transaction {
            Transaction::None => Vec::new(),
            Transaction::Snapshot => vec![super::begin_snapshot()],
            Transaction::Write => crate::postgres::locks::begin_write(),
            Transaction::Import => return Ok(None),
        };
        let log = "SELECT number, entry FROM brine.commits WHERE number >= $1 \
            ORDER BY number LIMIT 2";
        statements.push(statement!(log, *number));
        let rows = self.run_once(&statements)?.pop().unwrap_or_default();
        let log: Vec<(i64, &[u8])> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        // After a fail-over that lost commits, the same number may be another commit.
        if log.first() != Some(&(*number, &entry[..])) {
            return Ok(None);
        }
        Ok(match log.get(1) {
            // No transaction was open, and the next one will read any new commits.
            _ if transaction == Transaction::None => {
                sleep(HEAD_START);
                Some(CommitStatus::NotDone)
            }
            None => Some(CommitStatus::NotDone),
            Some((_, next)) => (Some(*next) == committing).then_some(CommitStatus::Committed),
        })
    }
}
