//! What a master keeps outside its store, so that it can tell when the store has gone back: the
//! receipt of its latest commit, and the revocations (rule 17).
//!
//! ```text
//! master.receipt   overwritten after each commit
//! master.revoked   a line for each change: the hash, and a `Revocation` in hex or `-` to undo it
//! ```
//!
//! There is one copy in the data folder, which outlasts a reboot, and one in the run folder, which
//! stays when the data folder is put back. The receipt is not synced: an older one only proves
//! less.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use brine_ledger::records::Revocation;
use brine_ledger::revocations::{Revocations, Writes};
use brine_messages::Fingerprint;
use brine_sys::files::{self, At, FileError};
use prost::Message;

pub const RECEIPT_FILE: &str = "master.receipt";
pub const REVOKED_FILE: &str = "master.revoked";
/// How many outdated lines `master.revoked` may have before it is rewritten.
const SLACK: usize = 10_000;

/// What one copy held when the store was loaded.
#[derive(Clone, Default)]
pub struct Recorded {
    pub receipt: Option<Vec<u8>>,
    pub revocations: BTreeMap<Fingerprint, Revocation>,
}

/// One copy of the record.
pub trait CommitRecord: Send {
    /// Call it after a commit, before that commit's messages and replies go out. `writes` are the
    /// changes to `revocations` since the last call.
    fn update(&mut self, receipt: &[u8], writes: &Writes, revocations: &Revocations);
}

/// One copy of the two files.
pub struct CommitFiles {
    receipt_file: PathBuf,
    revoked_file: PathBuf,
    /// How many lines `master.revoked` has. `None` while it must be rewritten.
    lines: Option<usize>,
    has_logged_error: bool,
}

fn line(hash: &Fingerprint, revocation: Option<&Revocation>) -> String {
    let value = revocation.map_or("-".into(), |record| hex::encode(record.encode_to_vec()));
    format!("{} {value}\n", hash.hex())
}

/// `None` for a line that is torn or damaged.
fn parse(line: &[u8]) -> Option<(Fingerprint, Option<Revocation>)> {
    let (hash, value) = str::from_utf8(line).ok()?.strip_suffix('\n')?.split_once(' ')?;
    let revocation = match value {
        "-" => None,
        _ => Some(Revocation::decode(hex::decode(value).ok()?.as_slice()).ok()?),
    };
    Some((hash.parse().ok()?, revocation))
}

fn read(path: &Path) -> Option<Vec<u8>> {
    files::read_optional_bytes(path).inspect_err(|error| tracing::warn!("{error}")).ok()?
}

impl CommitRecord for CommitFiles {
    /// A failure is only logged, as the store itself has everything.
    fn update(&mut self, receipt: &[u8], writes: &Writes, revocations: &Revocations) {
        let written = self.update_list(writes, revocations);
        match written.and_then(|()| files::overwrite(&self.receipt_file, receipt)) {
            Ok(()) => self.has_logged_error = false,
            Err(_) if self.has_logged_error => {}
            Err(error) => {
                tracing::error!("{error}; this file would not show if the store went back");
                self.has_logged_error = true;
            }
        }
    }
}

impl CommitFiles {
    pub fn open(dir: &Path) -> (Self, Recorded) {
        let receipt_file = dir.join(RECEIPT_FILE);
        let revoked_file = dir.join(REVOKED_FILE);
        let list = read(&revoked_file).unwrap_or_default();
        let mut revocations = BTreeMap::new();
        for (hash, revocation) in list.split_inclusive(|byte| *byte == b'\n').filter_map(parse) {
            revocations.remove(&hash);
            revocations.extend(revocation.map(|revocation| (hash, revocation)));
        }
        let recorded = Recorded { receipt: read(&receipt_file), revocations };
        (Self { receipt_file, revoked_file, lines: None, has_logged_error: false }, recorded)
    }

    fn update_list(&mut self, writes: &Writes, revocations: &Revocations) -> Result<(), FileError> {
        let path = &self.revoked_file;
        let all = revocations.all();
        let lines = self.lines.take().map(|lines| lines + writes.len());
        self.lines = match lines.filter(|lines| *lines <= all.len() + SLACK) {
            Some(lines) if writes.is_empty() => Some(lines),
            Some(lines) if lines > writes.len() => {
                let more: String =
                    writes.iter().map(|(hash, it)| line(hash, it.as_ref())).collect();
                let mut file = files::private().append(true).open(path).at("open", path)?;
                file.write_all(more.as_bytes())
                    .and_then(|()| file.sync_data())
                    .at("write", path)?;
                Some(lines)
            }
            _ if all.is_empty() && !path.exists() => Some(0),
            _ => {
                let whole: String = all.iter().map(|(hash, it)| line(hash, Some(it))).collect();
                files::write_private(path, whole.as_bytes())?;
                Some(all.len())
            }
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_reads_as_it_was_last_changed_whatever_its_torn_end() {
        let dir = tempfile::tempdir().unwrap();
        let [one, two, three] = [b"1", b"2", b"3"].map(|secret| Fingerprint::of(secret));
        let (mut record, _) = CommitFiles::open(dir.path());
        let mut revocations = Revocations::default();
        for (added, removed) in [(one, three), (two, three), (three, one)] {
            revocations.add_token(added, 1, 2);
            revocations.remove(removed);
            record.update(b"receipt", &revocations.take_unrecorded(), &revocations);
        }
        let mut file = files::private().append(true).open(&record.revoked_file).unwrap();
        write!(file, "{} 08", one.hex()).unwrap();

        let (_, recorded) = CommitFiles::open(dir.path());
        assert_eq!(recorded.receipt.unwrap(), b"receipt");
        assert!(recorded.revocations == *revocations.all() && recorded.revocations.len() == 2);
    }
}
