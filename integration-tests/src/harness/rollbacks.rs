//! Takes a fleet's store back in time, behind the masters' backs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Background, Fleet, MASTER, MASTERS};

/// Puts a copy of a folder in the place of another.
pub fn copy_folder(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    Background::start(Command::new("cp").arg("-a").arg(from).arg(to)).finish().exits(0);
}

impl Fleet {
    /// A master with a store of its own must be stopped. A database is restarted.
    pub fn copy_the_store(&mut self) {
        let copy = self.path("copy");
        self.with_store_at_rest(|store| copy_folder(store, &copy));
    }

    /// Undoes all commits since [`copy_the_store`](Self::copy_the_store), on the same terms.
    pub fn put_the_store_back(&mut self) {
        let copy = self.path("copy");
        self.with_store_at_rest(|store| copy_folder(&copy, store));
    }

    fn with_store_at_rest(&mut self, work: impl FnOnce(&Path)) {
        let own = self.data_dir(MASTER).join("store");
        let Some(database) = &mut self.database else { return work(&own) };
        database.kill();
        work(&database.data_dir());
        database.restart(&[]);
    }

    /// Removes what the stopped masters keep outside the store, as a snapshot of their disks would
    /// take that back too.
    pub fn forget_commit_records(&self) {
        let dirs = MASTERS.iter().flat_map(|name| [self.data_dir(name), self.socket_dir_of(name)]);
        let files = |dir: PathBuf| ["master.receipt", "master.revoked"].map(|name| dir.join(name));
        dirs.flat_map(files).for_each(|file| drop(fs::remove_file(file)));
    }
}
