//! Reads in pages that are bounded in rows and in bytes. The latest page is kept for the look-ups
//! that follow it, as each would otherwise cost a round trip.

use std::collections::HashMap;

use brine_ledger::records::{Changes, EventPage, JobSpec, JobState, RunRecord, Snapshot};
use brine_messages::v1::Chunk;
use brine_messages::{Jid, MinionId, RequestId};
use bytes::Bytes;
use tokio_postgres::Row;

use super::PostgresStore;
use super::entry::{Record, decode, parse};
use super::session::{Statement, statement};
use crate::{Result, Rows, StoreReader, open_job, output_log, unless_damaged};

const FIRST_ROWS: i64 = 32;
const MAX_ROWS: i64 = 1024;
/// This must equal the number in the SQL of `page!`.
const PAGE_BYTES: i64 = 4 << 20;

/// Makes a query for the first `$1` rows, or fewer if they pass [`PAGE_BYTES`]. Each row gets the
/// running total of the sizes as `upto`. PostgreSQL gives a large value's length without reading
/// the value.
macro_rules! page {
    ($columns:expr, $rows:expr, order: $order:literal, size: $size:literal) => {
        concat!(
            "SELECT ",
            $columns,
            ", upto FROM (SELECT *, sum(",
            $size,
            ") OVER (ORDER BY ",
            $order,
            " ROWS UNBOUNDED PRECEDING) AS upto FROM (SELECT * FROM ",
            $rows,
            " ORDER BY ",
            $order,
            " LIMIT $1) AS first) AS it WHERE upto - (",
            $size,
            ") < 4194304 ORDER BY ",
            $order,
        )
    };
}

macro_rules! jobs {
    ($wanted:literal, $order:literal) => {
        page!("jid, spec, state", concat!("brine.jobs WHERE ", $wanted),
            order: $order, size: "length(spec) + length(state)")
    };
}

macro_rules! runs {
    ($wanted:literal, $order:literal) => {
        page!(
            "minion, record, CASE WHEN short_output > 0 THEN (SELECT string_agg(data, '' ORDER BY \
             position) FROM brine.output WHERE jid = it.jid AND minion = it.minion) END",
            concat!("brine.runs WHERE jid = $2 AND ", $wanted),
            order: $order, size: "length(record) + short_output"
        )
    };
}

const RUNS_BY_CHANGE: &str = runs!("change > 0 AND change > $3", "change");

/// A run's record, with its output if that is short.
type CachedRun = (RunRecord, Option<Bytes>);

/// The latest page of jobs and of runs. It is valid until the transaction ends or writes.
#[derive(Default)]
pub struct Cache {
    jobs: HashMap<Jid, (JobSpec, JobState)>,
    /// A job, and some of its runs.
    runs: (Option<Jid>, HashMap<MinionId, CachedRun>),
}

impl Cache {
    fn run(&self, jid: Jid, minion: &MinionId) -> Option<&CachedRun> {
        self.runs.1.get(minion).filter(|_| self.runs.0 == Some(jid))
    }
}

/// The whole chunks from `position` on, in a part of a run's output log that begins at `start`.
fn chunks_from(log: Bytes, start: u64, position: u64, end: u64) -> Option<(Vec<Chunk>, u64)> {
    let skipped = usize::try_from(position - start).ok().filter(|skipped| *skipped < log.len())?;
    output_log::read(log.slice(skipped..), position, end)
}

impl PostgresStore {
    /// Iterates over a query page by page. `query` makes the statement from a number of rows and
    /// the last item so far. `read` turns a page's rows into items.
    fn paged<'a, T: Clone + 'a>(
        &'a self,
        query: impl Fn(i64, Option<T>) -> Statement<'a> + 'a,
        read: impl Fn(&[Row]) -> Result<Vec<T>> + 'a,
    ) -> Rows<'a, T> {
        let mut next = Some((FIRST_ROWS, None));
        let mut page = Vec::new().into_iter();
        Box::new(std::iter::from_fn(move || {
            if page.len() == 0 {
                let (count, last) = next.take()?;
                let fetch = || {
                    let rows = self.session.read(query(count, last))?;
                    let is_full = |last: &Row| last.get::<_, i64>("upto") >= PAGE_BYTES;
                    let has_more = rows.len() as i64 == count || rows.last().is_some_and(is_full);
                    Ok((read(&rows)?, has_more))
                };
                let (items, has_more) = match fetch() {
                    Ok(fetched) => fetched,
                    Err(error) => return Some(Err(error)),
                };
                next = has_more.then(|| (MAX_ROWS.min(8 * count), items.last().cloned()));
                page = items.into_iter();
            }
            page.next().map(Ok)
        }))
    }

    fn cache_jobs(&self, rows: &[Row]) -> Result<Vec<(Jid, JobState)>> {
        let mut jobs = HashMap::new();
        let mut states = Vec::new();
        for row in rows {
            let jid: Jid = parse(row.get(0))?;
            let state: JobState = decode(row.get::<_, &[u8]>(2))?;
            jobs.insert(jid, (decode(row.get::<_, &[u8]>(1))?, state.clone()));
            states.push((jid, state));
        }
        self.cache.borrow_mut().jobs = jobs;
        Ok(states)
    }

    fn cache_runs(&self, jid: Jid, rows: &[Row]) -> Result<Vec<(MinionId, RunRecord)>> {
        let mut runs = HashMap::new();
        let mut records = Vec::new();
        for row in rows {
            let minion: MinionId = parse(row.get(0))?;
            let record: RunRecord = decode(row.get::<_, &[u8]>(1))?;
            let output = row.get::<_, Option<Vec<u8>>>(2).map(Bytes::from);
            runs.insert(minion.clone(), (record.clone(), output));
            records.push((minion, record));
        }
        self.cache.borrow_mut().runs = (Some(jid), runs);
        Ok(records)
    }

    fn states(&self, past: Option<Jid>, ascending: bool) -> Rows<'_, (Jid, JobState)> {
        let (sql, edge) = match ascending {
            true => (jobs!("jid > $2", "jid"), ""),
            false => (jobs!("jid < $2", "jid DESC"), "~"),
        };
        let query = move |count, last: Option<(Jid, _)>| {
            let past = last.map(|(jid, _)| jid).or(past);
            statement!(sql, count, past.map_or(edge.into(), |jid| jid.to_string()))
        };
        self.paged(query, |rows| self.cache_jobs(rows))
    }

    fn open_jobs(&self) -> Rows<'_, (Jid, JobState)> {
        let query = |count, last: Option<(Jid, _)>| {
            let past = last.map(|(jid, _)| jid.to_string()).unwrap_or_default();
            statement!(jobs!("is_open AND jid > $2", "jid"), count, past)
        };
        self.paged(query, |rows| self.cache_jobs(rows))
    }

    fn runs_by_id(&self, jid: Jid, after: String) -> Rows<'_, (MinionId, RunRecord)> {
        let query = move |count, last: Option<(MinionId, _)>| {
            let after = last.map_or_else(|| after.clone(), |(minion, _)| minion.to_string());
            statement!(runs!("minion > $3", "minion"), count, jid.to_string(), after)
        };
        self.paged(query, move |rows| self.cache_runs(jid, rows))
    }

    fn runs_by_change(&self, jid: Jid, after: u64) -> Rows<'_, (MinionId, RunRecord)> {
        let query = move |count, last: Option<(_, RunRecord)>| {
            let after = last.map_or(after, |(_, record)| record.change);
            statement!(
                RUNS_BY_CHANGE,
                count,
                jid.to_string(),
                i64::try_from(after).unwrap_or(i64::MAX)
            )
        };
        self.paged(query, move |rows| self.cache_runs(jid, rows))
    }

    fn event_pages(&self, after: u64) -> Rows<'_, EventPage> {
        let query = move |count: i64, last: Option<EventPage>| {
            let sql =
                page!("page", "brine.events WHERE last > $2", order: "last", size: "length(page)");
            let after = last.map_or(after, |page| page.last);
            statement!(sql, count, i64::try_from(after).unwrap_or(i64::MAX))
        };
        self.paged(query, |rows| rows.iter().map(|row| decode(row.get::<_, &[u8]>(0))).collect())
    }

    fn all_records(&self) -> Result<Changes> {
        let query = |count: i64, last: Option<Record>| {
            let sql = page!("kind, name, record", "brine.records WHERE (kind, name) > ($2, $3)",
                order: "kind, name", size: "length(record)");
            let Record { kind, name, .. } = last.unwrap_or_default();
            statement!(sql, count, kind, name)
        };
        let record = |row: &Row| Record {
            kind: row.get(0),
            name: row.get(1),
            value: Some(row.get::<_, Vec<u8>>(2).into()),
        };
        let mut all = Changes::default();
        self.paged(query, |rows| Ok(rows.iter().map(record).collect()))
            .try_for_each(|record| record?.add_to(&mut all))?;
        Ok(all)
    }

    fn read_output(
        &self,
        jid: Jid,
        minion: &MinionId,
        position: u64,
        end: u64,
    ) -> Result<Option<(Vec<Chunk>, u64)>> {
        if let Some((_, Some(log))) = self.cache.borrow().run(jid, minion) {
            return Ok(chunks_from(log.clone(), 0, position, end));
        }
        let sql = "SELECT position, data FROM brine.output \
            WHERE jid = $1 AND minion = $2 AND position < $4 AND position >= ( \
                SELECT position FROM brine.output WHERE jid = $1 AND minion = $2 AND position <= $3 \
                ORDER BY position DESC LIMIT 1) \
            ORDER BY position";
        let limit = end.min(position + output_log::WINDOW as u64) as i64;
        let statement = statement!(sql, jid.as_str(), minion.as_str(), position as i64, limit);
        let rows = self.session.read(statement)?;
        let log = rows.iter().map(|row| row.get(1)).collect::<Vec<&[u8]>>().concat();
        let start = rows.first().map(|row| row.get::<_, i64>(0) as u64);
        Ok(start.and_then(|start| chunks_from(log.into(), start, position, end)))
    }
}

impl StoreReader for PostgresStore {
    fn load(&self) -> Result<Snapshot> {
        let meta = self.read_head()?;
        let whole = |jid| unless_damaged(open_job(self, jid).map(Some));
        let open_jobs =
            self.open_jobs().filter_map(|row| row.and_then(|(jid, _)| whole(jid)).transpose());
        let open_jobs = open_jobs.collect::<Result<_>>()?;
        Ok(Snapshot { meta, open_jobs, ..super::entry::snapshot(self.all_records()?) })
    }

    fn jobs_before(&self, before: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        self.states(before, false)
    }

    fn jobs_after(&self, after: Option<Jid>) -> Rows<'_, (Jid, JobState)> {
        self.states(after, true)
    }

    fn runs(&self, jid: Jid, after: Option<&MinionId>) -> Rows<'_, (MinionId, RunRecord)> {
        self.runs_by_id(jid, after.map(MinionId::to_string).unwrap_or_default())
    }

    fn changed_runs(&self, jid: Jid, after: u64) -> Rows<'_, (MinionId, RunRecord)> {
        self.runs_by_change(jid, after)
    }

    fn output(
        &self,
        jid: Jid,
        minion: &MinionId,
        position: u64,
        end: u64,
    ) -> Result<Option<(Vec<Chunk>, u64)>> {
        if position >= end {
            return Ok((position == end).then_some((Vec::new(), end)));
        }
        self.read_output(jid, minion, position, end)
    }

    fn events_after(&self, sequence: u64) -> Rows<'_, EventPage> {
        self.event_pages(sequence)
    }

    fn last_event(&self) -> Result<u64> {
        Ok(self.read_head()?.last_event)
    }

    fn jid_of(&self, request: &RequestId) -> Result<Option<Jid>> {
        let sql = "SELECT jid FROM brine.jobs WHERE request_id = $1";
        let rows = self.session.read(statement!(sql, request.as_str()))?;
        rows.first().map(|row| parse(row.get(0))).transpose()
    }

    fn job(&self, jid: Jid) -> Result<Option<(JobSpec, JobState)>> {
        if !self.cache.borrow().jobs.contains_key(&jid) {
            let sql = "SELECT jid, spec, state FROM brine.jobs WHERE jid = $1";
            self.cache_jobs(&self.session.read(statement!(sql, jid.as_str()))?)?;
        }
        Ok(self.cache.borrow().jobs.get(&jid).cloned())
    }

    fn run(&self, jid: Jid, minion: &MinionId) -> Result<Option<RunRecord>> {
        let kept = |cache: &Cache| cache.run(jid, minion).map(|(record, _)| record.clone());
        if let Some(record) = kept(&self.cache.borrow()) {
            return Ok(Some(record));
        }
        let last_job = self.cache.borrow().runs.0;
        let last_rows = self.cache.borrow().runs.1.len();
        let one = statement!(runs!("minion = $3", "minion"), 1_i64, jid.as_str(), minion.as_str());
        let record =
            self.cache_runs(jid, &self.session.read(one)?)?.pop().map(|(_, record)| record);
        // A second look-up in the same job is probably a replay of events, which goes through the
        // runs in the order of their changes. So read ahead in that order.
        if let Some(record) = record.as_ref().filter(|it| last_job == Some(jid) && it.change > 0) {
            let count = (4 * last_rows as i64).clamp(1, MAX_ROWS / 4);
            let ahead = statement!(RUNS_BY_CHANGE, count, jid.as_str(), record.change as i64 - 1);
            self.cache_runs(jid, &self.session.read(ahead)?)?;
        }
        Ok(record)
    }
}
