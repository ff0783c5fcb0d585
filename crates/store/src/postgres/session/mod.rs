//! The engine's own connection. It blocks, and gives up on a database that does not answer.

mod resume;

use std::cell::{Cell, RefCell};

use deadpool_postgres::ClientWrapper;
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::Database;
use crate::{Result, StoreError};
use resume::{Fate, Resumption};

pub type Param<'a> = Box<dyn ToSql + Sync + 'a>;

/// SQL, and its parameters.
pub struct Step<'a>(pub &'static str, pub Vec<Param<'a>>);

macro_rules! step {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        $crate::postgres::session::Step($sql, vec![$(Box::new($param)),*])
    };
}
pub(super) use step;

#[derive(Clone, Copy, PartialEq)]
pub enum Transaction {
    None,
    /// It only reads, and sees one moment.
    Moment,
    Turn,
    /// One turn for any number of commits.
    Import,
}

/// A commit that was found after a lost connection may not have reached a synchronous standby.
/// This one waits for the standby, which gets its commits in order.
const CONFIRM: &str =
    "UPDATE brine.head SET last_commit = last_commit RETURNING job_bytes, event_bytes";

fn begin_moment() -> Step<'static> {
    step!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
}

pub struct Session {
    pub database: Database,
    pub transaction: Cell<Transaction>,
    pub resumption: Resumption,
    client: RefCell<ClientWrapper>,
    /// Its own, so that no busy thread stands between the engine and the database in a turn.
    runtime: Option<Runtime>,
    /// Why it is of no more use.
    broken: RefCell<Option<String>>,
}

impl Session {
    pub fn open(database: &Database) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| database.away(error))?;
        Ok(Self {
            client: runtime.block_on(database.connect())?.into(),
            resumption: Resumption::default(),
            database: database.clone(),
            transaction: Transaction::None.into(),
            runtime: Some(runtime),
            broken: None.into(),
        })
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is there until the drop")
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        self.runtime().block_on(self.database.within(work))
    }

    /// [Persists](Self::persist). After an error, every later call fails at once.
    fn work<T>(&self, committing: Option<&[u8]>, attempt: impl Fn(Fate) -> Result<T>) -> Result<T> {
        if let Some(cause) = &*self.broken.borrow() {
            return Err(self.database.away(cause));
        }
        self.persist(committing, attempt).inspect_err(|error| {
            *self.broken.borrow_mut() = Some(match error {
                StoreError::Away { cause, .. } => cause.clone(),
                other => other.to_string(),
            })
        })
    }

    /// Any number of statements, with no parameters.
    pub fn script(&self, sql: &str) -> Result<()> {
        self.work(None, |_| self.wait(self.client.borrow().batch_execute(sql)))
    }

    async fn pipeline(
        client: &ClientWrapper,
        steps: &[Step<'_>],
    ) -> Result<Vec<Vec<Row>>, tokio_postgres::Error> {
        let mut prepared = Vec::new();
        for Step(sql, params) in steps {
            let params: Vec<_> = params.iter().map(|it| &**it as &(dyn ToSql + Sync)).collect();
            prepared.push((client.prepare_cached(sql).await?, params));
        }
        // A query is sent when it is first polled, so here they go out in order.
        let mut answers = Vec::new();
        for (statement, params) in &prepared {
            let mut answer = Box::pin(maybe_done(client.query(statement, params)));
            let _ = answer.as_mut().now_or_never();
            answers.push(answer);
        }
        let mut rows = Vec::new();
        for mut answer in answers {
            answer.as_mut().await;
            rows.extend(answer.as_mut().take_output().transpose()?);
        }
        Ok(rows)
    }

    fn run_once(&self, steps: &[Step]) -> Result<Vec<Vec<Row>>> {
        self.wait(Self::pipeline(&self.client.borrow(), steps))
    }

    /// In one round trip. Returns each step's rows.
    pub fn run(&self, steps: &[Step]) -> Result<Vec<Vec<Row>>> {
        self.work(None, |_| self.run_once(steps))
    }

    /// Changes rows in a transaction that stays open.
    pub fn change(&self, steps: &[Step]) -> Result<()> {
        self.run(steps).map(|_| self.resumption.has_written.set(true))
    }

    /// Ends the turn with `steps`, which add `entry` to the log and commit. Returns the rows of the
    /// first step, which are the store's sizes.
    pub fn commit(&self, steps: &[Step], number: i64, entry: &[u8]) -> Result<Vec<Row>> {
        let rows = self.work(Some(entry), |fate| match fate {
            Fate::NotDone => self.run_once(steps),
            Fate::Committed => self.run_once(&[step!(CONFIRM), step!("COMMIT")]),
        });
        self.end_transaction();
        let sizes = rows?.into_iter().next().unwrap_or_default();
        self.resumption.last_commit.replace(Some((number, entry.into())));
        Ok(sizes)
    }

    fn end_transaction(&self) -> Transaction {
        self.resumption.has_written.set(false);
        self.transaction.replace(Transaction::None)
    }

    /// Like [`run`](Self::run), but `None` if a lock was not to be had in time.
    pub fn try_run(&self, steps: &[Step]) -> Result<Option<Vec<Vec<Row>>>> {
        let is_late = |error: &tokio_postgres::Error| {
            error.code() == Some(&tokio_postgres::error::SqlState::LOCK_NOT_AVAILABLE)
        };
        let attempt = async |client: &ClientWrapper| match Self::pipeline(client, steps).await {
            Err(error) if is_late(&error) => Ok(None),
            result => result.map(Some),
        };
        self.work(None, |_| self.wait(attempt(&self.client.borrow())))
    }

    pub fn one(&self, step: Step) -> Result<Vec<Row>> {
        Ok(self.run(&[step])?.pop().unwrap_or_default())
    }

    /// Outside a turn, it begins a moment.
    pub fn read(&self, step: Step) -> Result<Vec<Row>> {
        if self.transaction.get() != Transaction::None {
            return self.one(step);
        }
        let mut rows = self.run(&[begin_moment(), step])?;
        self.transaction.set(Transaction::Moment);
        Ok(rows.pop().unwrap_or_default())
    }

    pub fn roll_back(&self) -> Result<()> {
        match self.end_transaction() {
            Transaction::None => Ok(()),
            _ => self.script("ROLLBACK"),
        }
    }
}

impl Drop for Session {
    /// A plain drop would panic inside another runtime.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
