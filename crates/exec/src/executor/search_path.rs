//! Finds out whether the host has a program.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::supervisor;

thread_local! {
    static SEARCH_PATH: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// On this thread, [`find_program`] looks only in these folders, which are joined as in `PATH`. It
/// is for tests, which must not depend on what the host has installed.
pub fn set_search_path_of_thread(folders: String) {
    SEARCH_PATH.set(Some(folders));
}

/// Looks in the `PATH` of this process, and then in the `PATH` that commands get by default.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let folders = SEARCH_PATH.with_borrow(Clone::clone).unwrap_or_else(|| {
        format!("{}:{}", std::env::var("PATH").unwrap_or_default(), supervisor::PATH)
    });
    folders
        .split(':')
        .filter(|folder| folder.starts_with('/'))
        .map(|folder| Path::new(folder).join(name))
        .find(|path| path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0))
}
