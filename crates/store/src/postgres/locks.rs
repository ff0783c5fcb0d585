//! The advisory locks: the *write lock*, which one master at a time holds for the length of a
//! transaction (rule 15), and the lock by which each master shows that its session is alive.

use brine_ledger::records::{ChangeFeed, MasterId};
use brine_messages::duration::millis;
use tokio_postgres::Row;

use super::entry::{Entry, decode};
use super::session::{Session, Statement, Transaction, statement};
use super::{PostgresStore, schema};
use crate::{Result, StoreError};

/// The first key of Brine's advisory locks. The second key is 0 for the write lock. Any other is
/// the id of a master, whose session holds that lock for as long as it lasts.
pub const LOCKS: i32 = i32::from_be_bytes(*b"brin");
/// How many times to wait `lock_timeout` for the write lock before the database counts as
/// unavailable.
const TRIES: usize = 6;
/// A master that is further behind than this releases the write lock between reads, so that the
/// other masters can work.
const COMMITS_PER_READ: i64 = 256;

/// Ends the session that holds the write lock, but only if that session is waiting for its client.
/// One that is running a statement or committing is left alone.
const END_SILENT_HOLDER: &str = "\
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) \
    WHERE locktype = 'advisory' AND granted AND datname = current_database() \
      AND (classid, objid, objsubid) = ($1::integer, 0, 2) AND wait_event_type = 'Client' \
      AND state_change < clock_timestamp() - make_interval(secs => $2)";

pub fn begin_write() -> Vec<Statement<'static>> {
    vec![
        statement!("BEGIN ISOLATION LEVEL READ COMMITTED"),
        statement!("SELECT pg_advisory_xact_lock($1, 0)", LOCKS),
    ]
}

/// Takes the write lock, runs the statements that `then` makes, and returns their rows.
pub fn lock_and<'a>(
    session: &Session,
    then: impl Fn() -> Vec<Statement<'a>>,
) -> Result<Vec<Vec<Row>>> {
    session.roll_back()?;
    for _ in 0..TRIES {
        let mut statements: Vec<Statement<'a>> = begin_write();
        statements.extend(then());
        // Mark the transaction as open only afterwards. Until then a new connection can simply
        // repeat all these statements.
        let rows = session.try_run(&statements)?;
        session.transaction.set(Transaction::Write);
        if let Some(mut rows) = rows {
            return Ok(rows.split_off(2));
        }
        session.roll_back()?;
        let silence = session.database.lock_timeout.as_secs_f64() * 0.8;
        if !session.one(statement!(END_SILENT_HOLDER, LOCKS, silence))?.is_empty() {
            tracing::warn!(
                "ended the session of a master that had gone silent with the write lock"
            );
        }
    }
    Err(session.database.unavailable("another session keeps Brine's lock, which pg_locks shows"))
}

pub fn lock(session: &Session) -> Result<()> {
    lock_and(session, Vec::new).map(drop)
}

/// Gives the session a master id that no other session has.
pub fn register_master(session: &Session) -> Result<MasterId> {
    let next = "SELECT id, pg_backend_pid() FROM (SELECT nextval('brine.sessions')::integer AS id) AS next \
        WHERE pg_try_advisory_lock($1, id)";
    loop {
        if let Some(row) = session.one(statement!(next, LOCKS))?.first() {
            session.resumption.identity.set(Some((row.get(0), row.get(1))));
            return Ok(row.get::<_, i32>(0) as MasterId);
        }
    }
}

pub fn other_sessions(session: &Session) -> Result<usize> {
    let held = "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) \
        WHERE locktype = 'advisory' AND classid = $1::integer AND objid <> 0 \
          AND datname = current_database() AND pid <> pg_backend_pid()";
    Ok(session.one(statement!(held, LOCKS))?.len())
}

impl PostgresStore {
    /// Looks at the other masters' new commits without the write lock, and without counting them as
    /// read.
    pub(super) fn has_missed_only_renewals(&self) -> Result<bool> {
        // A renewal of a lease is short, so longer entries need not be fetched.
        let sql = "SELECT last_commit, ARRAY(SELECT entry FROM brine.commits \
            WHERE number > $1 AND number <= $1 + $2 AND length(entry) < 1024) FROM brine.head";
        let seen = self.last_commit.get().unwrap_or_default();
        let rows = self.session.one(statement!(sql, seen, COMMITS_PER_READ))?;
        let head = self.head_of(&rows)?;
        let entries: Vec<&[u8]> = head.get(1);
        if seen + entries.len() as i64 != head.get::<_, i64>(0) {
            return Ok(false);
        }
        for entry in entries {
            if !decode::<Entry>(entry)?.into_changes()?.is_clock_only() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn lock_and_catch_up(&mut self, others: &[MasterId]) -> Result<ChangeFeed> {
        let others: Vec<i32> = others.iter().map(|id| *id as i32).collect();
        let mut feed = ChangeFeed::default();
        loop {
            let seen = self.last_commit.get().unwrap_or_default();
            let statements = || {
                let head = "SELECT format, last_commit, job_bytes, event_bytes, \
                    (1000 * extract(epoch FROM clock_timestamp() - committed_at))::bigint \
                    FROM brine.head";
                let commits = "SELECT number, entry FROM brine.commits WHERE number > $1 \
                    ORDER BY number LIMIT $2";
                let gone = "SELECT id FROM unnest($2::integer[]) AS id \
                    WHERE pg_try_advisory_xact_lock_shared($1, id)";
                vec![
                    statement!(head),
                    statement!(commits, seen, COMMITS_PER_READ),
                    statement!(gone, LOCKS, &others),
                ]
            };
            let rows = lock_and(&self.session, statements)?;
            let head = self.head_of(&rows[0])?;
            schema::check_format(&self.session, head.get(0))?;
            let last: i64 = head.get(1);
            let mut reached = seen;
            if last < seen {
                tracing::error!(
                    "the database has forgotten {} commits, so a job may run twice: it needs \
                     synchronous replication, and must not be restored from a copy",
                    seen - last
                );
            }
            for row in &rows[1] {
                reached += 1;
                if row.get::<_, i64>(0) != reached {
                    return Err(StoreError::Behind);
                }
                feed.commits.push(decode::<Entry>(row.get::<_, &[u8]>(1))?.into_changes()?);
            }
            self.last_commit.set(Some(reached));
            let resumption = &self.session.resumption;
            if let Some(row) = rows[1].last() {
                resumption.last_commit.replace(Some((reached, row.get(1))));
            }
            if reached == last {
                self.sizes.set([2, 3].map(|column| head.get::<_, i64>(column) as u64));
                // A commit that waited out an outage has a recent time, although links may have
                // dropped in that outage. So the outage counts towards the age.
                let outage_ms = millis(resumption.take_outage());
                feed.has_reconnected = outage_ms > 0;
                feed.age_ms = outage_ms.max(head.get::<_, i64>(4).max(0) as u64);
                let gone = rows[2].iter().filter(|_| !resumption.expects_peers());
                feed.gone = gone.map(|row| row.get::<_, i32>(0) as MasterId).collect();
                return Ok(feed);
            }
            if reached == seen {
                return Err(StoreError::Behind);
            }
        }
    }
}
