//! The engine's own connection. It blocks, and gives up on a database that does not answer.

use std::cell::{Cell, RefCell};

use deadpool_postgres::ClientWrapper;
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::Database;
use crate::store::{Result, StoreError};

pub type Param<'a> = Box<dyn ToSql + Sync + 'a>;

/// SQL, and its parameters.
pub struct Step<'a>(pub &'static str, pub Vec<Param<'a>>);

macro_rules! step {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        $crate::store::postgres::session::Step($sql, vec![$(Box::new($param)),*])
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

pub struct Session {
    pub database: Database,
    pub transaction: Cell<Transaction>,
    client: ClientWrapper,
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
            client: runtime.block_on(database.connect())?,
            database: database.clone(),
            transaction: Transaction::None.into(),
            runtime: Some(runtime),
            broken: None.into(),
        })
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        if let Some(cause) = &*self.broken.borrow() {
            return Err(self.database.away(cause));
        }
        let runtime = self.runtime.as_ref().expect("it is there until the drop");
        runtime.block_on(self.database.within(work)).inspect_err(|error| {
            *self.broken.borrow_mut() = Some(match error {
                StoreError::Away { cause, .. } => cause.clone(),
                other => other.to_string(),
            })
        })
    }

    /// Any number of statements, with no parameters.
    pub fn script(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    async fn pipeline(&self, steps: &[Step<'_>]) -> Result<Vec<Vec<Row>>, tokio_postgres::Error> {
        let mut prepared = Vec::new();
        for Step(sql, params) in steps {
            let params: Vec<_> = params.iter().map(|it| &**it as &(dyn ToSql + Sync)).collect();
            prepared.push((self.client.prepare_cached(sql).await?, params));
        }
        // A query is sent when it is first polled, so here they go out in order.
        let mut answers = Vec::new();
        for (statement, params) in &prepared {
            let mut answer = Box::pin(maybe_done(self.client.query(statement, params)));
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

    /// In one round trip. Returns each step's rows.
    pub fn run(&self, steps: &[Step]) -> Result<Vec<Vec<Row>>> {
        self.wait(self.pipeline(steps))
    }

    /// Like [`run`](Self::run), but `None` if a lock was not to be had in time.
    pub fn try_run(&self, steps: &[Step]) -> Result<Option<Vec<Vec<Row>>>> {
        let is_late = |error: &tokio_postgres::Error| {
            error.code() == Some(&tokio_postgres::error::SqlState::LOCK_NOT_AVAILABLE)
        };
        self.wait(async {
            match self.pipeline(steps).await {
                Err(error) if is_late(&error) => Ok(None),
                result => result.map(Some),
            }
        })
    }

    pub fn one(&self, step: Step) -> Result<Vec<Row>> {
        Ok(self.run(&[step])?.pop().unwrap_or_default())
    }

    /// Outside a turn, it begins a moment.
    pub fn read(&self, step: Step) -> Result<Vec<Row>> {
        if self.transaction.get() != Transaction::None {
            return self.one(step);
        }
        self.transaction.set(Transaction::Moment);
        let begin = step!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY");
        Ok(self.run(&[begin, step])?.pop().unwrap_or_default())
    }

    pub fn roll_back(&self) -> Result<()> {
        match self.transaction.replace(Transaction::None) {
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
