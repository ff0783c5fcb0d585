//! Text files that states edit.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use brine_proto::files::At;
use brine_proto::limits::MIB;
use similar::TextDiff;

use super::Links;
use crate::states::plan::{Result, lack};

/// Of a file that is edited, or is a template.
pub const LARGEST: usize = 64 * MIB;
pub const LARGEST_DIFFED: usize = MIB;
/// In place of a diff.
pub const TOO_LARGE: &str = "Replace large file";
const DIFF_TIME: Duration = Duration::from_secs(1);
/// A byte that is not UTF-8 is kept as this private character plus its value.
const STRAY: u32 = 0x10_ff00;

fn stray_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(STRAY)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn encode(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match stray_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// Bytes that are not UTF-8 survive an [`encode`].
pub fn decode(from: impl Read, path: &Path) -> Result<String> {
    let (mut bytes, mut text) = (Vec::new(), String::new());
    from.take(LARGEST as u64 + 1).read_to_end(&mut bytes).at("read", path)?;
    for part in bytes.utf8_chunks() {
        text += part.valid();
        text.extend(
            part.invalid().iter().filter_map(|byte| char::from_u32(STRAY + u32::from(*byte))),
        );
    }
    if bytes.len() > LARGEST || bytes.contains(&0) || encode(&text) != bytes {
        return Err(format!(
            "{} is binary, or over {} MiB, so it is not taken as text.",
            path.display(),
            LARGEST / MIB
        )
        .into());
    }
    Ok(text)
}

/// `None` if there is no file.
pub fn read(path: &Path) -> Result<Option<String>> {
    super::look(path, Links::Follow)?.map(|_| decode(super::open(path)?, path)).transpose()
}

pub fn read_existing(path: &Path) -> Result<String> {
    read(path)?.ok_or_else(|| lack(format!("{}: file not found", path.display())))
}

/// Each ends with a line break.
pub fn of_lines(lines: impl IntoIterator<Item: AsRef<str>>) -> String {
    lines.into_iter().map(|line| format!("{}\n", line.as_ref())).collect()
}

pub fn diff(old: &[u8], new: &[u8]) -> String {
    if old.len().max(new.len()) > LARGEST_DIFFED {
        return TOO_LARGE.into();
    }
    if old.contains(&0) || new.contains(&0) {
        return "Replace binary file".into();
    }
    let [old, new] = [old, new].map(String::from_utf8_lossy);
    TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&*old, &*new)
        .unified_diff()
        .header("", "")
        .to_string()
}
