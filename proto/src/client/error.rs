//! How a request or a subscription fails, by what the caller may conclude from it.

use std::path::PathBuf;
use std::time::Duration;

use brine_messages::v1;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// No master could be reached, so nothing was sent.
    #[error("no master answers at {}: {cause}", path.display())]
    NoMaster { path: PathBuf, cause: String },
    /// The socket's permissions keep this user out.
    #[error("not allowed to use {}: run as root, or as the master's user", path.display())]
    NotAllowed { path: PathBuf },
    /// The master has replied with an error. Nothing was done, unless its kind is `InDoubt`, which
    /// only a client in the master's own process is given.
    #[error("{}", .0.message)]
    Refused(v1::Error),
    /// The master was there and then was not. The request may have taken effect.
    #[error("the master has been away for {}: {cause}", humantime::format_duration(*waited))]
    Away { waited: Duration, cause: String },
    /// A subscriber's connection ended, so it may miss events.
    #[error("the connection to the master ended")]
    Disconnected,
    #[error("the master's reply makes no sense to this version of Brine: {0}")]
    BadReply(String),
}

impl ClientError {
    pub fn refused(kind: v1::error::Kind, message: impl ToString) -> Self {
        Self::Refused(v1::Error { kind: kind.into(), message: message.to_string() })
    }

    /// Whether this is a refusal of the given kind.
    pub fn is(&self, kind: v1::error::Kind) -> bool {
        matches!(self, Self::Refused(why) if why.kind() == kind)
    }
}
