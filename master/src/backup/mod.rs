//! Backups: a running master exports its store page by page, and a stopped one restores it,
//! or moves its store to a database.
//!
//! A backup holds no join tokens, since a restore would bring back those that were used.

mod export;
mod format;
mod migrate;
mod readings;
mod restore;
mod save;

use std::path::PathBuf;

use brine_proto::client::ClientError;
use brine_store::StoreError;
use brine_sys::files::FileError;

use crate::host::MasterError;
pub use migrate::migrate;
pub use readings::Backups;
pub use restore::{Restored, restore};
pub use save::save;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("{} is not a backup: use a file that `brine master --backup` wrote", .0.display())]
    NotABackup(PathBuf),
    #[error(
        "{} has format {found}, and this Brine reads format {}: use the Brine that wrote it, or a newer one",
        path.display(), format::FORMAT
    )]
    Format { path: PathBuf, found: u32 },
    #[error("{} is cut short or damaged, so nothing was restored: use another backup", .0.display())]
    Damaged(PathBuf),
    #[error("{} is there already, and is not a backup: name another file", .0.display())]
    InTheWay(PathBuf),
    #[error("a restore replaces nothing: move {} away first", .0.display())]
    Occupied(PathBuf),
    #[error("{} is not the key of the running master: put that key back, and try again", .0.display())]
    WrongKey(PathBuf),
    #[error("the files of `brine cp` cannot be moved: {0}")]
    Parcels(std::io::Error),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Master(#[from] MasterError),
    #[error(transparent)]
    Store(#[from] StoreError),
}
