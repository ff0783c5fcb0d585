//! Decides which files show no diff.
//!
//! After a secret is rotated, nothing knows the old one that a diff would show, so the minion keeps
//! an empty marker for each file that it has seen with a secret. The marker's name is a hash of the
//! file's path.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;

use brine_sls::secrets::has_private_key;
use brine_sys::files;
use brine_transport::tls::Fingerprint;

use super::{known, lock, store};
use crate::context::MinionContext;

/// What a result shows in place of a diff.
pub const NO_DIFF: &str = "<no diff: the file holds a secret, or held one>";

#[derive(Default)]
pub(super) struct Markers {
    /// Where the markers are kept. Until it is known, no file is marked.
    folder: Option<PathBuf>,
    /// The markers that this run has set. The run does not remove them, and they count even if
    /// they could not be written.
    set_in_this_run: BTreeSet<PathBuf>,
}

fn markers() -> MutexGuard<'static, Markers> {
    lock(&store().markers)
}

/// Keeps the markers in this minion's folder.
pub fn remember_in(minion: &MinionContext) {
    markers().folder.get_or_insert_with(|| minion.data("secret_files"));
}

/// The marker of the path, and that of the file to which the path resolves, as another state may
/// reach the file by another path.
fn markers_of(path: &Path) -> BTreeSet<PathBuf> {
    let Some(folder) = markers().folder.clone() else { return BTreeSet::new() };
    let marker = |path: PathBuf| folder.join(Fingerprint::of(path.as_os_str().as_bytes()).hex());
    [path.into()].into_iter().chain(fs::canonicalize(path)).map(marker).collect()
}

/// Whether the contents have a known secret, or a private key.
pub fn holds_secret(contents: &[u8]) -> bool {
    known().secret.find(contents).next().is_some()
        || has_private_key(&String::from_utf8_lossy(contents))
}

/// Whether this job has values of `pillar=`, `env=` or `stdin=` that must not be stored in clear.
pub fn has_given_values() -> bool {
    !known().given.is_empty()
}

/// Whether the contents have a value of this job's `pillar=`, which a later job would not know to
/// blank.
pub fn holds_given(contents: &[u8]) -> bool {
    known().given.find(contents).next().is_some()
}

/// Whether the contents have a value of `pillar=` that spans lines. Such values are blanked within
/// a diff, but the diff's `+` and `-` would break this one up, so that it is not found.
pub fn holds_given_lines(contents: &[u8]) -> bool {
    known().given.find(contents).any(|span| contents[span].contains(&b'\n'))
}

/// Records that the file holds a secret. A user of `brine call` who cannot write to the minion's
/// folder keeps no markers.
pub fn mark(path: &Path) {
    for marker in markers_of(path) {
        if !marker.exists()
            && marker.parent().is_some_and(|it| files::create_private_dir(it).is_ok())
        {
            let _ = File::create(&marker).map(|_| files::sync_parent(&marker));
        }
        markers().set_in_this_run.insert(marker);
    }
}

pub fn is_marked(path: &Path) -> bool {
    markers_of(path)
        .iter()
        .any(|marker| markers().set_in_this_run.contains(marker) || marker.exists())
}

/// Call it once a file is written. New contents without a secret clear the file's marker. An edit
/// does not, as an old secret may still be in the file.
pub fn written(path: &Path, is_edit: bool) {
    let own = markers_of(path);
    if !markers().set_in_this_run.is_disjoint(&own) {
        // The path of a new file can be resolved only now.
        mark(path);
    } else if !is_edit {
        own.iter().for_each(|marker| drop(fs::remove_file(marker)));
    }
}
