//! The client library: submit jobs, follow them, and subscribe to events.
//!
//! ```no_run
//! use brine_proto::client::{Client, ClientError};
//! use brine_proto::v1::Submit;
//!
//! async fn uptime() -> Result<(), ClientError> {
//!     let mut client = Client::new("/run/brine");
//!     let job = client.submit(Submit::new("web*", "cmd.run", ["uptime"])).await?;
//!     for run in client.wait(&job.jid).await? {
//!         println!("{}: {}", run.minion, run.status().name());
//!     }
//!     Ok(())
//! }
//! ```

mod events;
mod exchange;
mod requests;
mod socket;
mod subscriber;
mod transport;

use std::path::PathBuf;
use std::time::Duration;

use brine_messages::v1;

pub use events::{Events, Heard, Since};
pub use exchange::Client;
pub use subscriber::Subscriber;
pub use transport::Transport;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// Nothing was sent.
    #[error("no master answers at {}: {cause}", path.display())]
    NoMaster { path: PathBuf, cause: String },
    /// The socket's permissions keep this user out.
    #[error("not allowed to use {}: run as root, or as the master's user", path.display())]
    NotAllowed { path: PathBuf },
    /// The master said no. Nothing was done.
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

    /// Whether the master has refused it in this way.
    pub fn is(&self, kind: v1::error::Kind) -> bool {
        matches!(self, Self::Refused(why) if why.kind() == kind)
    }
}
