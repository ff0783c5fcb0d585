//! The wanted contents of a file, and whether a file has them.

use std::fs::Metadata;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use brine_exec::master::fetch::LargeFile;
use brine_sys::files::At;
use brine_sys::paths::{Checksum, copy_with_checksum};

use super::Links;
use crate::state::plan::Result;

/// What a file is to contain.
#[derive(Clone)]
pub enum Content {
    /// Any contents will do: an existing file keeps its own, and a new file is empty.
    Any,
    Bytes(Vec<u8>),
    /// The file's own text after an edit. It is written so that all the file's hard links get it.
    Edited(Vec<u8>),
    /// The contents of this file on the host: a local source, or a cached copy of a remote one.
    File(PathBuf),
    /// A large source on the master that is not fetched yet. The file is known to differ from it.
    Large(Box<LargeFile>),
}

fn checksum(from: impl Read, path: &Path) -> Result<Checksum> {
    Ok(copy_with_checksum(from, io::sink()).at("read", path)?.1)
}

impl Content {
    pub(super) fn reader(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Any => Box::new(io::empty()),
            Self::Bytes(bytes) | Self::Edited(bytes) => Box::new(io::Cursor::new(bytes)),
            Self::File(path) => Box::new(super::open(path)?),
            Self::Large(large) => Box::new(super::open(&large.cache()?)?),
        })
    }

    /// Whether the file at `path`, whose metadata is `old`, already has these contents.
    pub(super) fn is_in(&self, path: &Path, old: &Metadata) -> Result<bool> {
        let size = match self {
            Self::Any => return Ok(true),
            Self::Large(_) => return Ok(false),
            Self::Bytes(bytes) | Self::Edited(bytes) => Some(bytes.len() as u64),
            Self::File(source) => {
                super::metadata(source, Links::Follow)?.map(|metadata| metadata.len())
            }
        };
        Ok(old.is_file()
            && size == Some(old.len())
            && checksum(self.reader()?, path)? == checksum(super::open(path)?, path)?)
    }
}
