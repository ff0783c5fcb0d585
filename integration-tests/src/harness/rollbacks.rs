//! Takes a fleet's store back to an earlier copy, without the masters' knowledge.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Background, Fleet, MASTER, MASTERS};

/// Replaces the folder `to` with a copy of `from`.
pub fn copy_folder(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    Background::start(Command::new("cp").arg("-a").arg(from).arg(to)).finish().exits(0);
}

impl Fleet {
    /// Copies the store. If the master has its own store, the master must be stopped. If the store
    /// is a database, that is killed for the copy and restarted.
    pub fn copy_the_store(&mut self) {
        let copy = self.path("copy");
        self.with_store_at_rest(|store| copy_folder(store, &copy));
    }

    /// Undoes all commits since [`copy_the_store`](Self::copy_the_store), which has the same
    /// conditions.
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

    /// Removes the files that the stopped masters keep outside the store, since restoring a
    /// snapshot of their disks would take those back too.
    pub fn forget_commit_records(&self) {
        let dirs = MASTERS.iter().flat_map(|name| [self.data_dir(name), self.socket_dir_of(name)]);
        let files = |dir: PathBuf| ["master.receipt", "master.revoked"].map(|name| dir.join(name));
        dirs.flat_map(files).for_each(|file| drop(fs::remove_file(file)));
    }
}
