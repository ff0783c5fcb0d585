//! Text files: those that are edited, and those that are only read, such as templates.

mod edit;
mod encoding;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use brine_messages::limits::MIB;
use brine_sys::files::At;
use similar::TextDiff;

use super::Links;
use crate::state::plan::{Result, StateError, missing_prerequisite};
pub use edit::Text;
use encoding::Encoding;

/// The largest file that is read as text, to be edited or rendered.
pub const LARGEST: usize = 64 * MIB;
pub const LARGEST_DIFFED: usize = MIB;
/// What the changes show in place of the diff of a file over [`LARGEST_DIFFED`].
pub const TOO_LARGE: &str = "Replace large file";
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

fn read_bounded(from: impl Read, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(LARGEST as u64 + 1).read_to_end(&mut bytes).at("read", path)?;
    if bytes.len() > LARGEST {
        let most = LARGEST / MIB;
        return Err(
            format!("{} is over {most} MiB, so it is not taken as text.", path.display()).into()
        );
    }
    Ok(bytes)
}

fn binary(path: &Path) -> StateError {
    format!("{} is binary, so it is not taken as text.", path.display()).into()
}

/// The inverse of [`decode`].
pub fn encode(text: &str) -> Vec<u8> {
    Encoding::Utf8.encode(text)
}

/// Reads text as UTF-8. Invalid bytes are kept in a form that [`encode`] restores.
pub fn decode(from: impl Read, path: &Path) -> Result<String> {
    Encoding::Utf8.decode(&read_bounded(from, path)?).ok_or_else(|| binary(path))
}

/// Reads a file's text, or `None` if there is no file. To change a file, read it as a [`Text`].
pub fn read(path: &Path) -> Result<Option<String>> {
    super::metadata(path, Links::Follow)?.map(|_| decode(super::open(path)?, path)).transpose()
}

pub fn read_existing(path: &Path) -> Result<String> {
    read(path)?.ok_or_else(|| missing_prerequisite(format!("{}: file not found", path.display())))
}

/// Joins lines, with an LF after each.
pub fn of_lines(lines: impl IntoIterator<Item: AsRef<str>>) -> String {
    lines.into_iter().map(|line| format!("{}\n", line.as_ref())).collect()
}

/// A unified diff, or Salt's short remark for a large or binary file.
pub fn diff(old: &[u8], new: &[u8]) -> String {
    if old.len().max(new.len()) > LARGEST_DIFFED {
        return TOO_LARGE.into();
    }
    if old.contains(&0) || new.contains(&0) {
        return "Replace binary file".into();
    }
    let [old, new] = [old, new].map(String::from_utf8_lossy);
    TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(&*old, &*new)
        .unified_diff()
        .header("", "")
        .to_string()
}
