//! The checksums of `source_hash`.

use std::io::{self, Read};
use std::path::Path;

use brine_messages::limits::PIECE;
use brine_sys::files::At;
use md5::Digest as _;
use ring::digest;

use crate::disk::{self, Links};
use crate::state::plan::Result;

/// A checksum in lower-case hex. Its length tells the algorithm.
#[derive(Clone, PartialEq)]
pub struct SourceHash(pub String);

impl SourceHash {
    /// Takes bare hex, or hex after a label such as `sha256=`.
    pub fn parse(text: &str) -> Option<Self> {
        let hex = text.rsplit(['=', ':']).next()?.trim();
        let is_hash = [32, 40, 64, 96, 128].contains(&hex.len())
            && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then(|| Self(hex.to_lowercase()))
    }

    /// Computes the checksum of `from` with the same algorithm as this checksum.
    pub fn compute_same_kind(&self, mut from: impl Read) -> io::Result<Self> {
        // `None` stands for MD5, which `ring` lacks.
        let algorithm = match self.0.len() {
            32 => None,
            40 => Some(&digest::SHA1_FOR_LEGACY_USE_ONLY),
            64 => {
                return Ok(Self(hex::encode(
                    brine_sys::paths::copy_with_checksum(from, io::sink())?.1,
                )));
            }
            96 => Some(&digest::SHA384),
            _ => Some(&digest::SHA512),
        };
        let mut sha = algorithm.map(digest::Context::new);
        let mut md5 = md5::Md5::new();
        let mut buffer = vec![0; PIECE];
        while let count @ 1.. = from.read(&mut buffer)? {
            match &mut sha {
                Some(sha) => sha.update(&buffer[..count]),
                None => md5.update(&buffer[..count]),
            }
        }
        Ok(Self(sha.map_or_else(|| hex::encode(md5.finalize()), |sha| hex::encode(sha.finish()))))
    }

    /// Whether `path` is a regular file with this checksum.
    pub fn matches_file(&self, path: &Path) -> Result<bool> {
        let is_file =
            disk::metadata(path, Links::Follow)?.is_some_and(|metadata| metadata.is_file());
        Ok(is_file && self.compute_same_kind(disk::open(path)?).at("read", path)? == *self)
    }
}
