//! Sends a commit in one round trip, and deletes what is no longer needed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use brine_ledger::records::{Changes, EventPage, RunRecord};
use brine_messages::limits::INLINE_OUTPUT;
use brine_messages::{Jid, MinionId};
use prost::Message;

use super::PostgresStore;
use super::entry::{Entry, Record};
use super::session::{Statement, statement};
use crate::{Result, event_size, output_log};

/// A commit is there for other masters to read for at least this long, and at most twice that.
const COMMITS_KEPT: Duration = Duration::from_secs(60);
/// How many rows of output are deleted at once. Each has about 64 KiB at most.
const GARBAGE_ROWS: i64 = 256;

/// Updates `brine.head`. It must be a commit's first statement, as it reads the jobs' sizes from
/// before the commit. For a master that has missed a commit it matches no row, and fails the
/// transaction.
const HEAD: &str = "\
    WITH head AS ( \
        UPDATE brine.head SET last_commit = $1::bigint + 1, committed_at = clock_timestamp(), \
            meta = coalesce($2, meta), event_bytes = event_bytes + $3, \
            job_bytes = job_bytes + $4::bigint \
                - (SELECT coalesce(sum(bytes), 0)::bigint FROM brine.jobs WHERE jid = ANY($5)) \
        WHERE last_commit = $1 RETURNING job_bytes, event_bytes) \
    SELECT max(job_bytes), max(event_bytes), brine.expect(count(*), 1) FROM head";

const ADD_RUNS: &str = "\
    INSERT INTO brine.runs (jid, minion, change, short_output, status, was, record) \
    SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::integer[], $5::integer[], \
        $6::integer[], $7::bytea[])";

/// A compare-and-set on each run's status. It is an upsert because that has only one query plan,
/// unlike UPDATE with a join. A row that it inserts by mistake has no `xmax`, and fails the count.
const CHANGE_RUNS: &str = "\
    WITH written AS ( \
        INSERT INTO brine.runs AS old (jid, minion, change, short_output, status, was, record) \
        SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::integer[], $5::integer[], \
            $6::integer[], $7::bytea[]) \
        ON CONFLICT (jid, minion) DO UPDATE SET change = excluded.change, \
            short_output = excluded.short_output, status = excluded.status, was = excluded.was, \
            record = excluded.record \
        WHERE old.status = excluded.was RETURNING xmax) \
    SELECT brine.expect(count(*), cardinality($1)) FROM written WHERE NOT xmax = 0";

/// For each run, its status before the commit and its last record in the commit.
type RunWrites<'a> = BTreeMap<(&'a Jid, &'a MinionId), (Option<i32>, &'a RunRecord)>;

fn run_statement<'a>(sql: &'static str, runs: RunWrites<'a>) -> Option<Statement<'a>> {
    let short = |length: u64| if length <= INLINE_OUTPUT as u64 { length as i32 } else { 0 };
    let records = || runs.values().map(|(_, record)| record);
    let statement = statement!(
        sql,
        Vec::from_iter(runs.keys().map(|(jid, _)| jid.as_str())),
        Vec::from_iter(runs.keys().map(|(_, minion)| minion.as_str())),
        Vec::from_iter(records().map(|record| record.change as i64)),
        Vec::from_iter(records().map(|record| short(record.output_end))),
        Vec::from_iter(records().map(|record| record.status)),
        Vec::from_iter(runs.values().map(|(was, _)| *was)),
        Vec::from_iter(records().map(|record| record.encode_to_vec())),
    );
    (!runs.is_empty()).then_some(statement)
}

fn run_statements(changes: &Changes) -> impl Iterator<Item = Statement<'_>> {
    let mut runs = RunWrites::new();
    for write in &changes.runs {
        let first = (write.from.map(i32::from), &write.record);
        runs.entry((&write.jid, &write.minion)).or_insert(first).1 = &write.record;
    }
    let (new, known) = runs.into_iter().partition(|(_, (was, _))| was.is_none());
    run_statement(ADD_RUNS, new).into_iter().chain(run_statement(CHANGE_RUNS, known))
}

fn output_statement(changes: &Changes) -> Option<Statement<'_>> {
    let writes = || changes.output.iter().filter(|write| !write.chunks.is_empty());
    let encoded = writes().map(|write| {
        let mut log = Vec::new();
        output_log::encode(&write.chunks, write.position, &mut log);
        log
    });
    writes().next()?;
    Some(statement!(
        "INSERT INTO brine.output \
         SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bytea[])",
        Vec::from_iter(writes().map(|write| write.jid.as_str())),
        Vec::from_iter(writes().map(|write| write.minion.as_str())),
        Vec::from_iter(writes().map(|write| write.position as i64)),
        Vec::from_iter(encoded),
    ))
}

fn record_statements(records: &[Record]) -> impl Iterator<Item = Statement<'_>> {
    let kept = || records.iter().filter(|record| record.value.is_some());
    let put = kept().next().map(|_| {
        statement!(
            "INSERT INTO brine.records SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[]) \
             ON CONFLICT (kind, name) DO UPDATE SET record = excluded.record",
            Vec::from_iter(kept().map(|record| &record.kind)),
            Vec::from_iter(kept().map(|record| &record.name)),
            Vec::from_iter(kept().map(|record| record.value.as_deref())),
        )
    });
    let delete = "DELETE FROM brine.records WHERE kind = $1 AND name = $2";
    let gone = records.iter().filter(|record| record.value.is_none());
    gone.map(move |record| statement!(delete, &record.kind, &record.name)).chain(put)
}

impl PostgresStore {
    pub(super) fn write(&mut self, changes: &Changes) -> Result<()> {
        let number = self.last_commit.get().unwrap_or_default();
        let is_import = self.is_import();
        let mut entry = Entry::of(changes);
        entry.peer_messages.deleted_jobs = std::mem::take(&mut self.deleted_jobs);
        let states: BTreeMap<&str, _> =
            changes.job_states.iter().map(|(jid, state)| (jid.as_str(), state)).collect();

        let mut statements = vec![statement!(
            HEAD,
            number,
            changes.meta.map(|meta| meta.encode_to_vec()),
            event_size(&changes.events) as i64,
            states.values().map(|state| state.bytes as i64).sum::<i64>(),
            Vec::from_iter(states.keys()),
        )];
        for (jid, spec) in &changes.new_jobs {
            let add = "INSERT INTO brine.jobs (jid, request_id, spec) VALUES ($1, $2, $3)";
            statements.push(statement!(add, jid.as_str(), &spec.request_id, spec.encode_to_vec()));
        }
        for (jid, state) in &states {
            let set = "UPDATE brine.jobs SET is_open = $2, bytes = $3, state = $4 WHERE jid = $1";
            statements.push(statement!(
                set,
                jid,
                state.is_open(),
                state.bytes as i64,
                state.encode_to_vec()
            ));
        }
        statements.extend(run_statements(changes).chain(output_statement(changes)));
        statements.extend(record_statements(&entry.records));
        for page in &changes.events {
            let add = "INSERT INTO brine.events VALUES ($1, $2)";
            statements.push(statement!(add, page.last as i64, page.encode_to_vec()));
        }
        self.cache.take();
        let sizes = if is_import {
            self.session.run(&statements)?.swap_remove(0)
        } else {
            let encoded = entry.encode_to_vec();
            let add = "INSERT INTO brine.commits VALUES ($1, $2)";
            statements.push(statement!(add, number + 1, encoded.clone()));
            let hint =
                statement!("SELECT pg_notify('brine', $1)", &self.session.database.notify_id);
            statements.extend((!changes.is_clock_only()).then_some(hint));
            statements.push(statement!("COMMIT"));
            self.session.commit(&statements, number + 1, &encoded)?
        };
        let head = self.head_of(&sizes)?;
        self.sizes.set([0, 1].map(|column| head.get::<_, i64>(column) as u64));
        self.last_commit.set(Some(number + 1));
        self.has_deleted = false;
        Ok(())
    }

    /// Runs deletions. They take effect with the open transaction's commit, or get a commit of
    /// their own if none is open.
    fn delete(&mut self, statements: &[Statement]) -> Result<()> {
        let had_lock = self.require_write_lock()?;
        self.cache.take();
        self.session.change(statements)?;
        self.has_deleted = true;
        if had_lock { Ok(()) } else { self.write(&Changes::default()) }
    }

    /// Deletes jobs and their runs. Their output may be large, so `sweep` deletes that later,
    /// without the write lock.
    pub(super) fn remove_jobs(&mut self, jids: &[Jid]) -> Result<()> {
        let names = Vec::from_iter(jids.iter().map(Jid::as_str));
        let jobs = "WITH gone AS (DELETE FROM brine.jobs WHERE jid = ANY($1) RETURNING bytes) \
            UPDATE brine.head \
            SET job_bytes = job_bytes - (SELECT coalesce(sum(bytes), 0)::bigint FROM gone)";
        let output = "INSERT INTO brine.rubbish SELECT unnest($1::text[]) ON CONFLICT DO NOTHING";
        let runs = "DELETE FROM brine.runs WHERE jid = ANY($1)";
        self.deleted_jobs.extend(jids.iter().map(Jid::to_string));
        self.has_garbage = true;
        self.delete(&[
            statement!(jobs, &names),
            statement!(runs, &names),
            statement!(output, &names),
        ])
    }

    pub(super) fn remove_events(&mut self, pages: &[EventPage]) -> Result<()> {
        let sql = "WITH gone AS (DELETE FROM brine.events WHERE last = ANY($1) RETURNING page) \
            UPDATE brine.head \
            SET event_bytes = event_bytes - (SELECT coalesce(sum(length(page)), 0) FROM gone)";
        self.delete(&[statement!(sql, Vec::from_iter(pages.iter().map(|page| page.last as i64)))])
    }

    /// Trims the log of commits, and deletes the output of deleted jobs. Each statement skips the
    /// rows that another master is deleting, so a frozen master blocks nobody. Returns whether
    /// there may be more to do.
    pub(super) fn sweep(&mut self) -> Result<bool> {
        let (marked_at, mark) = self.old_commits;
        if marked_at.elapsed() >= COMMITS_KEPT {
            let commits = "DELETE FROM brine.commits WHERE number = ANY(ARRAY( \
                SELECT number FROM brine.commits WHERE number < $1 FOR UPDATE SKIP LOCKED))";
            self.session.one(statement!(commits, mark))?;
            self.old_commits = (Instant::now(), self.last_commit.get().unwrap_or_default());
            // A master that is gone may have left output to delete.
            self.has_garbage = true;
        }
        if self.has_garbage {
            let output = "DELETE FROM brine.output WHERE ctid = ANY(ARRAY( \
                SELECT piece.ctid FROM (SELECT jid FROM brine.rubbish ORDER BY jid LIMIT $1) AS job, \
                    LATERAL (SELECT ctid FROM brine.output WHERE jid = job.jid LIMIT $1 \
                        FOR UPDATE SKIP LOCKED) AS piece \
                LIMIT $1)) RETURNING 1";
            let jobs = "DELETE FROM brine.rubbish WHERE jid = ANY(ARRAY( \
                SELECT jid FROM (SELECT jid FROM brine.rubbish ORDER BY jid LIMIT $1 \
                    FOR UPDATE SKIP LOCKED) AS job \
                WHERE (SELECT 1 FROM brine.output WHERE jid = job.jid LIMIT 1) IS NULL)) RETURNING 1";
            let deleted = self
                .session
                .run(&[statement!(output, GARBAGE_ROWS), statement!(jobs, GARBAGE_ROWS)])?;
            self.has_garbage = deleted.iter().any(|rows| !rows.is_empty());
        }
        Ok(self.has_garbage)
    }
}
