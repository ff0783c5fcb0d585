//! What Brine's parts say to each other: the messages of the `.proto` files, validated ids, values
//! and limits. It does no I/O, and needs no async runtime.

pub mod duration;
mod fingerprint;
pub mod functions;
mod ids;
mod keys;
pub mod limits;
mod outcome;
pub mod output;
pub mod random;
pub mod sealing;
pub mod states;
mod submit;
pub mod topics;
mod value;

pub use fingerprint::{Fingerprint, FingerprintError};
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
