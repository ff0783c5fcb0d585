//! One master at a time has the turn: a lock that ends with its transaction (rule 15).

use brine_ledger::records::{MasterId, News};
use brine_messages::duration::millis;
use tokio_postgres::Row;

use super::entry::{Entry, decode};
use super::session::{Session, Step, Transaction, step};
use super::{PostgresStore, schema};
use crate::{Result, StoreError};

/// The first key of Brine's advisory locks. The second is 0 for the turn, or else the id of a
/// master, whose session holds that lock for as long as it lasts.
pub const LOCKS: i32 = i32::from_be_bytes(*b"brin");
/// Waits for the turn, each of `turn_limit`, before the database counts as away.
const TRIES: usize = 6;
/// A master that is further behind reads the rest while others have their turns.
const COMMITS_A_TURN: i64 = 256;

/// Only a session that waits for its master is ended: never one that is at work, or commits.
const END_SILENT_HOLDER: &str = "\
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) \
    WHERE locktype = 'advisory' AND granted AND datname = current_database() \
      AND (classid, objid, objsubid) = ($1::integer, 0, 2) AND wait_event_type = 'Client' \
      AND state_change < clock_timestamp() - make_interval(secs => $2)";

pub fn begin_turn() -> Vec<Step<'static>> {
    vec![
        step!("BEGIN ISOLATION LEVEL READ COMMITTED"),
        step!("SELECT pg_advisory_xact_lock($1, 0)", LOCKS),
    ]
}

/// Waits for the turn, and returns the rows of the steps that `then` makes.
pub fn lock_and<'a>(session: &Session, then: impl Fn() -> Vec<Step<'a>>) -> Result<Vec<Vec<Row>>> {
    session.roll_back()?;
    for _ in 0..TRIES {
        let mut steps: Vec<Step<'a>> = begin_turn();
        steps.extend(then());
        // The turn counts as open only afterwards, as a new connection can repeat all these steps.
        let rows = session.try_run(&steps)?;
        session.transaction.set(Transaction::Turn);
        if let Some(mut rows) = rows {
            return Ok(rows.split_off(2));
        }
        session.roll_back()?;
        let silence = session.database.turn_limit.as_secs_f64() * 0.8;
        if !session.one(step!(END_SILENT_HOLDER, LOCKS, silence))?.is_empty() {
            tracing::warn!("ended the session of a master that had gone silent in its turn");
        }
    }
    Err(session.database.away("another session keeps Brine's lock, which pg_locks shows"))
}

pub fn lock(session: &Session) -> Result<()> {
    lock_and(session, Vec::new).map(drop)
}

/// Gives the session an id that no other has.
pub fn enlist(session: &Session) -> Result<MasterId> {
    let next = "SELECT id, pg_backend_pid() FROM (SELECT nextval('brine.sessions')::integer AS id) AS next \
        WHERE pg_try_advisory_lock($1, id)";
    loop {
        if let Some(row) = session.one(step!(next, LOCKS))?.first() {
            session.resumption.identity.set(Some((row.get(0), row.get(1))));
            return Ok(row.get::<_, i32>(0) as MasterId);
        }
    }
}

pub fn other_sessions(session: &Session) -> Result<usize> {
    let held = "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) \
        WHERE locktype = 'advisory' AND classid = $1::integer AND objid <> 0 \
          AND datname = current_database() AND pid <> pg_backend_pid()";
    Ok(session.one(step!(held, LOCKS))?.len())
}

impl PostgresStore {
    pub(super) fn take_turn(&mut self, others: &[MasterId]) -> Result<News> {
        let others: Vec<i32> = others.iter().map(|id| *id as i32).collect();
        let mut news = News::default();
        loop {
            let seen = self.last_commit.get().unwrap_or_default();
            let steps = || {
                let head = "SELECT format, last_commit, job_bytes, event_bytes, \
                    (1000 * extract(epoch FROM clock_timestamp() - committed_at))::bigint \
                    FROM brine.head";
                let commits = "SELECT number, entry FROM brine.commits WHERE number > $1 \
                    ORDER BY number LIMIT $2";
                let gone = "SELECT id FROM unnest($2::integer[]) AS id \
                    WHERE pg_try_advisory_xact_lock_shared($1, id)";
                vec![step!(head), step!(commits, seen, COMMITS_A_TURN), step!(gone, LOCKS, &others)]
            };
            let rows = lock_and(&self.session, steps)?;
            let head = self.head_of(&rows[0])?;
            schema::check_format(&self.session, head.get(0))?;
            let (last, mut reached) = (head.get::<_, i64>(1), seen);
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
                news.commits.push(decode::<Entry>(row.get::<_, &[u8]>(1))?.into_changes()?);
            }
            self.last_commit.set(Some(reached));
            let resumption = &self.session.resumption;
            if let Some(row) = rows[1].last() {
                resumption.last_commit.replace(Some((reached, row.get(1))));
            }
            if reached == last {
                self.sizes.set([2, 3].map(|column| head.get::<_, i64>(column) as u64));
                // A commit that has waited out an outage is young, and links may still have dropped.
                let outage_ms = millis(resumption.take_outage());
                news.has_reconnected = outage_ms > 0;
                news.age_ms = outage_ms.max(head.get::<_, i64>(4).max(0) as u64);
                let gone = rows[2].iter().filter(|_| !resumption.expects_peers());
                news.gone = gone.map(|row| row.get::<_, i32>(0) as MasterId).collect();
                return Ok(news);
            }
            if reached == seen {
                return Err(StoreError::Behind);
            }
        }
    }
}
