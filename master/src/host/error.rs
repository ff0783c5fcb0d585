//! Why a master cannot start, or has stopped.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use brine_store::StoreError;
use brine_sys::files::FileError;
use brine_transport::tls::IdentityError;

use super::secrets_key;

#[derive(Debug, thiserror::Error)]
pub enum MasterError {
    #[error("another master is using {}: stop it, or give this one its own root_dir", .0.display())]
    InUse(PathBuf),
    #[error("cannot listen on {0}: {1}; set `interface` and `port` to an address that is free")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Http(#[from] brine_http::StartError),
    #[error("the master cannot run as the user {0}: {1}")]
    User(String, String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error(
        "{0}; the master must add a key for secrets to its key file: let it write there once, or \
         add the line `{label}` with 64 random hex digits yourself",
        label = secrets_key::LABEL
    )]
    NoSecretsKey(FileError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the master cannot start: {0}")]
    System(#[from] io::Error),
    #[error("the master's engine has crashed; nothing that was stored is lost, so start it again")]
    Crashed,
}
