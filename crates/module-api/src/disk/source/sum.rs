//! The checksums of `source_hash`.

use std::io::{self, Read};
use std::path::Path;

use brine_messages::limits::PIECE;
use brine_sys::files::At;
use md5::Digest as _;
use ring::digest;

use crate::disk::{self, Links};
use crate::state::plan::Result;

/// In lower-case hex. Its length tells its kind.
#[derive(Clone, PartialEq)]
pub struct Sum(pub String);

impl Sum {
    pub fn parse(text: &str) -> Option<Self> {
        let hex = text.rsplit(['=', ':']).next()?.trim();
        ([32, 40, 64, 96, 128].contains(&hex.len())
            && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| Self(hex.to_lowercase()))
    }

    /// Of this one's kind.
    pub fn of(&self, mut from: impl Read) -> io::Result<Self> {
        let mut sha = match self.0.len() {
            32 => None,
            40 => Some(&digest::SHA1_FOR_LEGACY_USE_ONLY),
            64 => return Ok(Self(hex::encode(brine_sys::paths::copy_summed(from, io::sink())?.1))),
            96 => Some(&digest::SHA384),
            _ => Some(&digest::SHA512),
        }
        .map(digest::Context::new);
        let (mut md5, mut buffer) = (md5::Md5::new(), vec![0; PIECE]);
        while let count @ 1.. = from.read(&mut buffer)? {
            match &mut sha {
                Some(sha) => sha.update(&buffer[..count]),
                None => md5.update(&buffer[..count]),
            }
        }
        Ok(Self(sha.map_or_else(|| hex::encode(md5.finalize()), |sha| hex::encode(sha.finish()))))
    }

    pub fn is_of(&self, path: &Path) -> Result<bool> {
        let is_file = disk::look(path, Links::Follow)?.is_some_and(|it| it.is_file());
        Ok(is_file && self.of(disk::open(path)?).at("read", path)? == *self)
    }
}
