//! The backups that clients are reading, a page for each request.

use std::time::{Duration, Instant};

use brine_messages::v1::error::Kind;
use brine_messages::{random, v1};
use brine_store::StoreReader;

use crate::backup::Export;
use crate::request_error::RequestError;

/// A further backup ends the one that has been idle for longest.
const MAX_BACKUPS: usize = 4;
/// No job is deleted during a backup, so one that nobody reads must end.
const MAX_IDLE: Duration = Duration::from_secs(300);

struct Reading {
    export: Export,
    /// The cursor is valid for one page, so that a page whose reply was lost is never skipped.
    cursor: u64,
    read_at: Instant,
}

#[derive(Default)]
pub struct Backups(Vec<Reading>);

impl Backups {
    pub fn in_progress(&mut self) -> bool {
        self.0.retain(|reading| reading.read_at.elapsed() < MAX_IDLE);
        !self.0.is_empty()
    }

    pub fn page(
        &mut self,
        cursor: u64,
        store: &dyn StoreReader,
    ) -> Result<v1::BackupPage, RequestError> {
        let mut export = match self.0.iter().position(|reading| reading.cursor == cursor) {
            Some(index) => self.0.remove(index).export,
            None if cursor == 0 => Export::begin(store)?,
            None => {
                let message = "the backup was broken off, as the master restarted or other \
                               backups took its place: start it again";
                return Err(RequestError::Refused(Kind::NotFound, message.into()));
            }
        };
        let (data, more) = export.page(store)?;
        let cursor = u64::from_le_bytes(random::bytes()).max(1);
        if more {
            if self.0.len() == MAX_BACKUPS {
                self.0.remove(0);
            }
            self.0.push(Reading { export, cursor, read_at: Instant::now() });
        }
        Ok(v1::BackupPage { data: data.into(), cursor, more })
    }
}
