use std::io::{self, ErrorKind, Read, Write};

use brine_messages::limits::PIECE;
use ring::digest::{Context, SHA256};

/// SHA-256.
pub type Checksum = [u8; 32];

/// Returns how many bytes there were, and their checksum.
pub fn copy_summed(mut from: impl Read, mut to: impl Write) -> io::Result<(u64, Checksum)> {
    let (mut size, mut sum, mut buffer) = (0, Context::new(&SHA256), vec![0; 4096]);
    loop {
        let count = match from.read(&mut buffer) {
            Ok(0) => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            count => count?,
        };
        sum.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        size += count as u64;
        // Most files are small, and clearing a whole piece for each would take longer than its sum.
        if count == buffer.len() {
            buffer.resize(PIECE, 0);
        }
    }
    let mut checksum = Checksum::default();
    checksum.copy_from_slice(sum.finish().as_ref());
    Ok((size, checksum))
}
