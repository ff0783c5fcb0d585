//! The states of `file`. Most have a file of their own name. What several share is in `clean`,
//! `editing`, `fragments`, `steps` and `writing`.

mod append;
mod blockreplace;
mod clean;
mod comment;
mod copy;
mod directory;
mod editing;
mod existence;
mod fragments;
mod line;
mod managed;
mod recurse;
mod rename;
mod replace;
mod serialize;
mod steps;
mod symlink;
mod touch;
mod writing;

pub use append::Append;
pub use blockreplace::BlockReplace;
pub use comment::{Comment, Uncomment};
pub use copy::Copy;
pub use directory::Directory;
pub use existence::{Absent, Exists, Missing};
pub use line::Line;
pub use managed::Managed;
pub use recurse::Recurse;
pub use rename::Rename;
pub use replace::Replace;
pub use serialize::Serialize;
pub use symlink::Symlink;
pub use touch::Touch;
