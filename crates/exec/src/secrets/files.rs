//! Decides which files show no diff.
//!
//! After a rotation nothing knows the old secret any more, so the minion keeps an empty marker for
//! each file that it has seen with one. The marker's name is a hash of the file's path.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use brine_sls::secrets::has_private_key;
use brine_sys::files;
use brine_transport::tls::Fingerprint;

use super::known;
use crate::context::MinionContext;

/// In place of a diff.
pub const NO_DIFF: &str = "<no diff: the file holds a secret, or held one>";

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

pub fn remember_in(minion: &MinionContext) {
    FOLDER.get_or_init(|| minion.data("secret_files"));
}

/// The markers that this run has set. They stay, and they count even if they could not be written.
fn set_in_this_run() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static SET: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    SET.lock().unwrap_or_else(PoisonError::into_inner)
}

/// That of the path, and that of its target, as another state may reach the file another way.
fn markers(path: &Path) -> BTreeSet<PathBuf> {
    let marker = |path: PathBuf| {
        Some(FOLDER.get()?.join(Fingerprint::of(path.as_os_str().as_bytes()).hex()))
    };
    [path.into()].into_iter().chain(fs::canonicalize(path)).filter_map(marker).collect()
}

pub fn holds_secret(contents: &[u8]) -> bool {
    known().secret.find(contents).next().is_some()
        || has_private_key(&String::from_utf8_lossy(contents))
}

pub fn has_given_values() -> bool {
    !known().given.is_empty()
}

/// Whether it has a value of this job's `pillar=`, which a later job would not know to blank.
pub fn holds_given(contents: &[u8]) -> bool {
    known().given.find(contents).next().is_some()
}

/// The values of `pillar=` are blanked within a diff, but its `+` and `-` would break up one that
/// lies on several lines.
pub fn holds_given_lines(contents: &[u8]) -> bool {
    known().given.find(contents).any(|place| contents[place].contains(&b'\n'))
}

/// A user of `brine call` who cannot write to the minion's folder keeps no markers.
pub fn mark(path: &Path) {
    for marker in markers(path) {
        if !marker.exists()
            && marker.parent().is_some_and(|it| files::create_private_dir(it).is_ok())
        {
            let _ = File::create(&marker).map(|_| files::sync_parent(&marker));
        }
        set_in_this_run().insert(marker);
    }
}

pub fn is_marked(path: &Path) -> bool {
    markers(path).iter().any(|marker| set_in_this_run().contains(marker) || marker.exists())
}

/// Call it once a file is written. An edit keeps the marker, as it may have kept an old secret.
pub fn written(path: &Path, is_edit: bool) {
    let markers = markers(path);
    if !set_in_this_run().is_disjoint(&markers) {
        // A new file has a target only now.
        mark(path);
    } else if !is_edit {
        markers.iter().for_each(|marker| drop(fs::remove_file(marker)));
    }
}
