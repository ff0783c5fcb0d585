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

mod channel;
mod error;
mod events;
mod handle;
mod in_process;
mod monitored;
mod requests;
mod retry;
mod socket;
mod subscriber;

pub use error::ClientError;
pub use events::{Events, Heard, Since};
pub use handle::Client;
pub use in_process::Transport;
pub use subscriber::Subscriber;
