//! The backups that clients are reading, a page for each request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use brine_messages::v1::error::Kind;
use brine_messages::{random, v1};
use brine_store::StoreReader;

use super::export::Export;
use crate::request_error::RequestError;

/// A further backup ends the one that has been idle for longest.
const MAX_BACKUPS: usize = 4;
/// No job is deleted during a backup, so one that nobody reads must end.
const MAX_IDLE: Duration = Duration::from_secs(300);

struct Reading {
    /// `None` until the first page has been read.
    export: Option<Arc<Export>>,
    /// The cursor is valid for one page, so that a page whose reply was lost is never skipped.
    cursor: u64,
    read_at: Instant,
}

/// The reader threads read the pages. The engine only asks whether it may delete jobs.
#[derive(Default)]
pub struct Backups(Mutex<Vec<Reading>>);

/// A page that has been read, and not yet given to [`Backups::finish_page`].
pub struct Page {
    data: Vec<u8>,
    /// Where the next page begins, if there is one.
    rest: Option<Export>,
}

fn new_cursor() -> u64 {
    u64::from_le_bytes(random::bytes()).max(1)
}

fn position(readings: &[Reading], cursor: u64) -> Result<usize, RequestError> {
    readings.iter().position(|reading| reading.cursor == cursor).ok_or_else(|| {
        let message = "the backup was broken off, as the master restarted or other backups took \
                       its place: start it again";
        RequestError::Refused(Kind::NotFound, message.into())
    })
}

impl Backups {
    fn readings(&self) -> MutexGuard<'_, Vec<Reading>> {
        let mut readings = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        readings.retain(|reading| reading.read_at.elapsed() < MAX_IDLE);
        readings
    }

    pub fn in_progress(&self) -> bool {
        !self.readings().is_empty()
    }

    pub fn break_off(&self) {
        self.readings().clear();
    }

    /// Returns the cursor of a new backup's first page. Read that page only after the engine's next
    /// commit, from which on no master deletes a job.
    pub fn begin(&self) -> u64 {
        let mut readings = self.readings();
        if readings.len() == MAX_BACKUPS {
            readings.remove(0);
        }
        let cursor = new_cursor();
        readings.push(Reading { export: None, cursor, read_at: Instant::now() });
        cursor
    }

    /// It changes nothing, so a query that is repeated reads the same page again.
    pub fn read_page(&self, cursor: u64, store: &dyn StoreReader) -> Result<Page, RequestError> {
        let export = {
            let readings = self.readings();
            readings[position(&readings, cursor)?].export.clone()
        };
        let mut export = match export {
            Some(export) => Export::clone(&export),
            None => Export::begin(store)?,
        };
        let (data, more) = export.page(store)?;
        Ok(Page { data, rest: more.then_some(export) })
    }

    /// Moves the backup on to its next page, or ends it after its last page or an error. It fails
    /// if the backup was broken off while the page was read.
    pub fn finish_page(
        &self,
        cursor: u64,
        page: Result<Page, RequestError>,
    ) -> Result<v1::BackupPage, RequestError> {
        let mut readings = self.readings();
        let index = position(&readings, cursor)?;
        readings.remove(index);
        let Page { data, rest } = page?;
        let cursor = new_cursor();
        let more = rest.is_some();
        if more {
            readings.push(Reading { export: rest.map(Arc::new), cursor, read_at: Instant::now() });
        }
        Ok(v1::BackupPage { data: data.into(), cursor, more })
    }
}
