//! `file.*`

mod block;
mod clean;
mod directory;
mod edits;
mod line;
mod managed;
mod markers;
mod paths;
mod recurse;
mod serialize;
mod symlink;

pub use block::{Append, BlockReplace};
pub use directory::Directory;
pub use edits::{Comment, Replace, Uncomment};
pub use line::Line;
pub use managed::Managed;
pub use paths::{Absent, Copy, Exists, Missing, Rename, Touch};
pub use recurse::Recurse;
pub use serialize::Serialize;
pub use symlink::Symlink;
