//! The files that the master serves from `file_roots`, and the parcels that `brine cp` packs.
//!
//! A path from a peer is only ever opened beneath a folder, which it cannot leave, even by a
//! symbolic link.

pub mod extensions;
pub mod local;
pub mod parcel;
pub mod python;
mod roots;

pub use roots::{Roots, is_version_control, read_piece};
