//! Why a minion, or `brine call`, cannot start.

use std::io;
use std::path::PathBuf;

use brine_exec::spool::SpoolError;
use brine_messages::IdError;
use brine_sys::files::FileError;
use brine_transport::tls::IdentityError;

#[derive(Debug, thiserror::Error)]
pub enum MinionError {
    #[error("another minion is using {}: stop it, or give this one its own root_dir", .0.display())]
    InUse(PathBuf),
    #[error("the host's name cannot be the minion's id, so set `id` in its config: {0}")]
    Id(#[from] IdError),
    #[error("{} does not hold a fingerprint: remove it, and set master_finger or join_token", .0.display())]
    BadPin(PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error(transparent)]
    Spool(#[from] SpoolError),
    #[error("the minion cannot start (is /proc mounted?): {0}")]
    System(#[from] io::Error),
}
