//! Gives a fleet the helpers for testing states. They apply to its minion `m1`.

use std::path::{Path, PathBuf};

use super::{Fleet, Record, TestMinion};

impl TestMinion for Fleet {
    fn dir(&self) -> &Path {
        Fleet::dir(self)
    }

    fn file_root(&self) -> PathBuf {
        Fleet::file_root(self)
    }

    fn call_function(&self, words: &[&str]) -> Record {
        self.call(&[&["m1"], words].concat())
    }
}
