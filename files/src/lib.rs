//! Files that travel: what the master serves, what `brine cp` packs, and how either lands.
//!
//! A path from a peer is only ever opened beneath a folder, which it cannot leave, even by a
//! symbolic link.

mod checksum;
pub mod extensions;
mod landing;
pub mod parcel;
mod roots;

pub use checksum::{Checksum, copy_summed};
pub use landing::{Access, Landing};
pub use roots::{Roots, read_piece};
