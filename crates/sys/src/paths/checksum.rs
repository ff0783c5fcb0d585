//! Copies bytes and works out their SHA-256 in one pass.

use std::io::{self, ErrorKind, Read, Write};

use brine_messages::limits::PIECE;
use ring::digest::{Context, SHA256};

/// SHA-256.
pub type Checksum = [u8; 32];

/// Copies to the end of `from`. Returns how many bytes there were, and their checksum.
pub fn copy_with_checksum(mut from: impl Read, mut to: impl Write) -> io::Result<(u64, Checksum)> {
    let mut size = 0;
    let mut sum = Context::new(&SHA256);
    let mut buffer = vec![0; 4096];
    loop {
        let count = match from.read(&mut buffer) {
            Ok(0) => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            count => count?,
        };
        sum.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        size += count as u64;
        // The buffer grows only for a large file. Most are small, and zeroing a large buffer for
        // each would take longer than hashing it.
        if count == buffer.len() {
            buffer.resize(PIECE, 0);
        }
    }
    let mut checksum = Checksum::default();
    checksum.copy_from_slice(sum.finish().as_ref());
    Ok((size, checksum))
}
