//! How a store can fail, and what each failure means for the commit that met it.

use std::path::PathBuf;

use brine_messages::{Jid, MinionId};
use brine_sys::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Nothing was written.
    #[error("the disk that holds {} is full: free some space, and the master will go on", .0.display())]
    Full(PathBuf),
    /// Nothing was written.
    #[error("the run of {0} on {1} was changed by another writer")]
    Conflict(Jid, MinionId),
    #[error(
        "the store in {place} has format {found:?}, and this Brine reads format {reads}: use the Brine that wrote it, or a newer one"
    )]
    Format { place: String, found: String, reads: u32 },
    /// It may well come back by itself.
    #[error(
        "the database at {place} is not available: {cause}; the master goes on when it is back"
    )]
    Away { place: String, cause: String },
    #[error("the database at {place} has refused: {cause}")]
    Refused { place: String, cause: String },
    /// Nothing was written.
    #[error("this master is too far behind the others, and loads the store again")]
    Behind,
    /// The operator must choose.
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

/// For a record whose loss must not stop the work on others: it is logged, and counts as absent.
pub fn unless_damaged<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => {
            tracing::error!("{error}; what was there is left out");
            Ok(None)
        }
        result => result,
    }
}
