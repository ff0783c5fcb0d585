//! What Brine's parts say to each other, and how it travels.
//!
//! Programs that submit jobs or subscribe to events need [`client`] and the messages in [`v1`].

pub mod client;
pub mod duration;
pub mod files;
mod ids;
pub mod limits;
mod outcome;
pub mod output;
pub mod random;
pub mod sealing;
pub mod sockets;
pub mod states;
pub mod tls;
pub mod topics;
mod value;
pub mod zmtp;

pub use ids::{IdError, Jid, MinionId, RequestId};

/// The messages of the `.proto` files.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/brine.v1.rs"));
}

/// The newest protocol version that this build speaks.
pub const PROTOCOL: u32 = 1;

/// Brine's own version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
