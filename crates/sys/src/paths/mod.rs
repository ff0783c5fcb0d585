//! Paths that a user or a peer has named. [`ResolvedPath`] decides which symbolic links may be
//! followed, and [`AtomicFile`] replaces a file whole or not at all.

mod atomic_file;
mod attributes;
mod checksum;
mod in_place;
mod mounts;
mod resolved;

pub use atomic_file::AtomicFile;
pub use attributes::{Access, Attributes};
pub use checksum::{Checksum, copy_with_checksum};
pub use resolved::{Links, ResolvedPath, path_of};
