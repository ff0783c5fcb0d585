//! Reads and unpacks tar and zip files, with no external program.
//!
//! An [`Archive`] is read at least twice: once for its [`Contents`], which finds every reason to
//! refuse it without writing, and once to [`unpack`] it.

mod compression;
mod contents;
mod destination;
mod entry;
mod reader;
mod record;
mod sparse;
mod tar_file;
mod unpack;
mod zip_file;

pub use contents::Contents;
pub use destination::Destination;
pub use reader::Archive;
pub use record::Record;
