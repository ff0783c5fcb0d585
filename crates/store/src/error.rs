//! How a store can fail, and what each failure means for the commit that met it.

use std::path::PathBuf;

use brine_messages::{Jid, MinionId};
use brine_sys::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The disk is full. Nothing was written.
    #[error("the disk that holds {} is full: free some space, and the master will go on", .0.display())]
    Full(PathBuf),
    /// A compare-and-set on a run's status has failed. Nothing was written.
    #[error("the run of {0} on {1} was changed by another writer")]
    Conflict(Jid, MinionId),
    #[error(
        "the store in {location} has format {found:?}, and this Brine reads format {reads}: use the Brine that wrote it, or a newer one"
    )]
    Format { location: String, found: String, reads: u32 },
    /// The database cannot be reached, and may well come back by itself.
    #[error(
        "the database at {location} is not available: {cause}; the master goes on when it is back"
    )]
    Unavailable { location: String, cause: String },
    #[error("the database at {location} has refused: {cause}")]
    Refused { location: String, cause: String },
    /// This master has missed commits of the others. Nothing was written.
    #[error("this master is too far behind the others, and loads the store again")]
    Behind,
    /// The writer has failed or gone, so the store must be opened again before it can be read.
    #[error("the master is stopping, or reopening its store")]
    Closed,
    /// The store does not fit the config or the command, and only the operator can resolve that.
    #[error("{0}")]
    Unfit(String),
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the store failed: {0}")]
    Sled(#[from] sled::Error),
}

impl StoreError {
    /// Whether a file is wrong or missing, so that trying again is no use.
    pub fn is_damage(&self) -> bool {
        use std::io::ErrorKind::{NotFound, UnexpectedEof};
        match self {
            Self::File(error) => matches!(error.source.kind(), NotFound | UnexpectedEof),
            other => matches!(other, Self::Damaged(_)),
        }
    }

    /// Whether a commit that failed this way may have taken effect.
    pub fn leaves_doubt(&self) -> bool {
        !matches!(self, Self::Full(_) | Self::Conflict(..) | Self::Behind)
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Logs damage, and returns `None` for it. It is for a record whose loss must not stop the work on
/// other records.
pub fn unless_damaged<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => {
            tracing::error!("{error}; what was there is left out");
            Ok(None)
        }
        result => result,
    }
}
