//! A connection for one thread: the engine's, or a reader's. It blocks, and gives up on a database
//! that does not answer.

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
use resume::{CommitStatus, Resumption};

pub type Param<'a> = Box<dyn ToSql + Sync + 'a>;

/// SQL, and its parameters.
pub struct Statement<'a>(pub &'static str, pub Vec<Param<'a>>);

macro_rules! statement {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        $crate::postgres::session::Statement($sql, vec![$(Box::new($param)),*])
    };
}
pub(super) use statement;

#[derive(Clone, Copy, PartialEq)]
pub enum Transaction {
    None,
    /// A read-only transaction that sees one snapshot.
    Snapshot,
    /// Holds the write lock.
    Write,
    /// Holds the write lock over any number of the store's commits, which all take effect together.
    Import,
}

/// After a lost connection, a commit that turns out to exist may not have reached a synchronous
/// standby. Committing this statement waits for the standby, which gets commits in order.
const CONFIRM: &str =
    "UPDATE brine.head SET last_commit = last_commit RETURNING job_bytes, event_bytes";

fn begin_snapshot() -> Statement<'static> {
    statement!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
}

pub struct Session {
    pub database: Database,
    pub transaction: Cell<Transaction>,
    pub resumption: Resumption,
    client: RefCell<ClientWrapper>,
    /// The session has its own runtime, so that busy network threads cannot delay the engine while
    /// it holds the write lock.
    runtime: Option<Runtime>,
    /// The first error, after which the session is of no more use.
    broken: RefCell<Option<Breakage>>,
}

#[derive(Clone)]
pub struct Breakage {
    pub cause: String,
    /// The database could not be reached, so a new connection may succeed.
    pub is_transient: bool,
}

impl Session {
    pub fn open(database: &Database) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| database.unavailable(error))?;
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

    /// Runs `attempt` [with reconnects](Self::with_reconnect). After an error, every later call
    /// fails at once.
    fn work<T>(
        &self,
        committing: Option<&[u8]>,
        attempt: impl Fn(CommitStatus) -> Result<T>,
    ) -> Result<T> {
        if let Some(Breakage { cause, .. }) = self.breakage() {
            return Err(self.database.unavailable(cause));
        }
        self.with_reconnect(committing, attempt).inspect_err(|error| {
            let (cause, is_transient) = match error {
                StoreError::Unavailable { cause, .. } => (cause.clone(), true),
                other => (other.to_string(), false),
            };
            self.broken.replace(Some(Breakage { cause, is_transient }));
        })
    }

    pub fn breakage(&self) -> Option<Breakage> {
        self.broken.borrow().clone()
    }

    /// Runs any number of statements that have no parameters.
    pub fn script(&self, sql: &str) -> Result<()> {
        self.work(None, |_| self.wait(self.client.borrow().batch_execute(sql)))
    }

    async fn pipeline(
        client: &ClientWrapper,
        statements: &[Statement<'_>],
    ) -> Result<Vec<Vec<Row>>, tokio_postgres::Error> {
        let mut prepared = Vec::new();
        for Statement(sql, params) in statements {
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

    fn run_once(&self, statements: &[Statement]) -> Result<Vec<Vec<Row>>> {
        self.wait(Self::pipeline(&self.client.borrow(), statements))
    }

    /// Runs the statements in one round trip, and returns the rows of each.
    pub fn run(&self, statements: &[Statement]) -> Result<Vec<Vec<Row>>> {
        self.work(None, |_| self.run_once(statements))
    }

    /// Changes rows in a transaction that stays open.
    pub fn change(&self, statements: &[Statement]) -> Result<()> {
        self.run(statements).map(|_| self.resumption.has_written.set(true))
    }

    /// Ends the transaction with `statements`, which add `entry` to the log and commit. Returns the
    /// rows of the first statement, which are the store's sizes.
    pub fn commit(&self, statements: &[Statement], number: i64, entry: &[u8]) -> Result<Vec<Row>> {
        let rows = self.work(Some(entry), |status| match status {
            CommitStatus::NotDone => self.run_once(statements),
            CommitStatus::Committed => self.run_once(&[statement!(CONFIRM), statement!("COMMIT")]),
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

    /// Like [`run`](Self::run), but returns `None` if waiting for a lock times out.
    pub fn try_run(&self, statements: &[Statement]) -> Result<Option<Vec<Vec<Row>>>> {
        let is_late = |error: &tokio_postgres::Error| {
            error.code() == Some(&tokio_postgres::error::SqlState::LOCK_NOT_AVAILABLE)
        };
        let attempt = async |client: &ClientWrapper| match Self::pipeline(client, statements).await
        {
            Err(error) if is_late(&error) => Ok(None),
            result => result.map(Some),
        };
        self.work(None, |_| self.wait(attempt(&self.client.borrow())))
    }

    pub fn one(&self, statement: Statement) -> Result<Vec<Row>> {
        Ok(self.run(&[statement])?.pop().unwrap_or_default())
    }

    /// Runs a query. If no transaction is open, it begins a read-only snapshot first.
    pub fn read(&self, statement: Statement) -> Result<Vec<Row>> {
        if self.transaction.get() != Transaction::None {
            return self.one(statement);
        }
        let mut rows = self.run(&[begin_snapshot(), statement])?;
        self.transaction.set(Transaction::Snapshot);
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
