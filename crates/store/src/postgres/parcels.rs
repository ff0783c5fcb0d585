//! Parcels in the database, so that a minion finds them on any master. They go through a pool of
//! connections, and do not take the write lock.

use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use brine_messages::limits::PIECE;
use deadpool_postgres::ClientWrapper;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::database::{Database, RECONNECT_PAUSE};
use crate::{ParcelStore, Result, StoreError};

/// The size of the pool, which is in addition to the connections of the engine, the listener and
/// the readers.
const POOL: usize = 8;

type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub struct ParcelTables {
    database: Database,
    connections: Semaphore,
    idle: Mutex<Vec<ClientWrapper>>,
    runtime: Handle,
}

impl ParcelTables {
    /// The connections' tasks run on `runtime`. The other methods block, so call them from outside
    /// its worker threads.
    pub fn new(database: &Database, runtime: Handle) -> Self {
        let connections = Semaphore::new(POOL);
        Self { database: database.clone(), connections, idle: Mutex::default(), runtime }
    }

    /// Waits out a restart of the database. Each statement here is safe to repeat.
    fn query(&self, sql: &str, params: Params) -> io::Result<Vec<Row>> {
        let deadline = Instant::now() + self.database.timeout();
        let rows = self.runtime.block_on(async {
            loop {
                match self.query_once(sql, params).await {
                    Err(StoreError::Unavailable { .. }) if Instant::now() < deadline => {
                        sleep(RECONNECT_PAUSE).await
                    }
                    result => return result,
                }
            }
        });
        rows.map_err(|error| match error {
            StoreError::Unavailable { .. } => io::Error::new(ErrorKind::NotConnected, error),
            _ => io::Error::other(error),
        })
    }

    async fn query_once(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let database = &self.database;
        let permit = timeout(database.timeout(), self.connections.acquire()).await;
        let _permit = permit.map_err(|_| database.unavailable("no connection is to be had"))?;
        let idle = self.idle().pop();
        let client = match idle {
            Some(client) => client,
            None => database.connect().await?,
        };
        let query = async { client.query(&client.prepare_cached(sql).await?, params).await };
        // After an error the connection is dropped, as it may still be waiting for that answer.
        let rows = database.within(query).await?;
        self.idle().push(client);
        Ok(rows)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<ClientWrapper>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn touch(&self, parcel: &str) -> io::Result<()> {
        let sql = "UPDATE brine.parcels SET touched_at = now() \
            WHERE id = $1 AND touched_at < now() - interval '1 minute'";
        self.query(sql, &[&parcel]).map(drop)
    }
}

impl ParcelStore for ParcelTables {
    fn list(&self) -> io::Result<Vec<(String, Duration)>> {
        let sql = "SELECT id, extract(epoch FROM now() - touched_at)::bigint FROM brine.parcels";
        let idle = |row: &Row| Duration::from_secs(row.get::<_, i64>(1).max(0) as u64);
        Ok(self.query(sql, &[])?.iter().map(|row| (row.get(0), idle(row))).collect())
    }

    fn create(&self, parcel: &str, owner: &str) -> io::Result<()> {
        let sql = "INSERT INTO brine.parcels (id, owner) VALUES ($1, $2) \
            ON CONFLICT (id) DO UPDATE SET owner = $2, touched_at = now()";
        self.query(sql, &[&parcel, &owner]).map(drop)
    }

    fn owner(&self, parcel: &str) -> io::Result<Option<String>> {
        let rows = self.query("SELECT owner FROM brine.parcels WHERE id = $1", &[&parcel])?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    fn length(&self, parcel: &str, stream: &str) -> io::Result<Option<u64>> {
        let sql = "SELECT position + length(data) FROM brine.pieces \
            WHERE parcel = $1 AND stream = $2 ORDER BY position DESC LIMIT 1";
        Ok(self.query(sql, &[&parcel, &stream])?.first().map(|row| row.get::<_, i64>(0) as u64))
    }

    fn read(&self, parcel: &str, stream: &str, offset: u64) -> io::Result<Vec<u8>> {
        let sql = "SELECT position, data FROM brine.pieces \
            WHERE parcel = $1 AND stream = $2 AND position > $3 AND position < $4 ORDER BY position";
        let offset = offset.min(1 << 62) as i64;
        let piece = PIECE as i64;
        let mut data = Vec::new();
        for row in self.query(sql, &[&parcel, &stream, &(offset - piece), &(offset + piece)])? {
            let known = usize::try_from(offset + data.len() as i64 - row.get::<_, i64>(0));
            data.extend(known.ok().and_then(|it| row.get::<_, &[u8]>(1).get(it..)).unwrap_or(&[]));
        }
        if data.is_empty() {
            self.length(parcel, stream)?.ok_or(ErrorKind::NotFound)?;
        }
        data.truncate(PIECE);
        Ok(data)
    }

    fn write(&self, parcel: &str, stream: &str, offset: u64, data: &[u8]) -> io::Result<()> {
        let sql = "INSERT INTO brine.pieces AS old VALUES ($1, $2, $3, $4) \
            ON CONFLICT (parcel, stream, position) DO UPDATE SET data = $4 \
            WHERE length(old.data) <= length($4)";
        self.query(sql, &[&parcel, &stream, &(offset as i64), &data])?;
        self.touch(parcel)
    }

    fn delete(&self, parcel: &str, stream: Option<&str>) -> io::Result<()> {
        // Delete in parts, as one statement for a large file would time out.
        let pieces = "DELETE FROM brine.pieces WHERE ctid = ANY(ARRAY( \
            SELECT ctid FROM brine.pieces WHERE parcel = $1 AND stream BETWEEN $2 AND $3 LIMIT 256 \
            FOR UPDATE SKIP LOCKED)) RETURNING 1";
        let (first, last) = stream.map_or(("", "~"), |stream| (stream, stream));
        while !self.query(pieces, &[&parcel, &first, &last])?.is_empty() {}
        match stream {
            Some(_) => self.touch(parcel),
            None => self.query("DELETE FROM brine.parcels WHERE id = $1", &[&parcel]).map(drop),
        }
    }
}
