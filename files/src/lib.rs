//! Files that travel: what the master serves, what `brine cp` packs, and how either lands.
//!
//! A path from a peer is only ever opened beneath a folder, which it cannot leave, even by a
//! symbolic link.

mod attributes;
mod checksum;
pub mod extensions;
mod in_place;
mod landing;
mod mounts;
pub mod parcel;
mod roots;
mod spot;

pub use attributes::{Access, Attributes};
pub use checksum::{Checksum, copy_summed};
pub use landing::Landing;
pub use roots::{Roots, is_version_control, read_piece};
pub use spot::{Links, Spot, path_of};
