//! What the minion remembers of the last time that a state unpacked its archive.

use std::fs;
use std::path::{Path, PathBuf};

use brine_exec::Executor;
use brine_module_api::state::plan::Result;
use brine_sys::files::{self, At};
use brine_transport::tls::Fingerprint;

/// What a record holds in place of a checksum while the archive is being unpacked.
const UNFINISHED: &str = "unfinished";

/// A small file in the minion's folder, one for each destination and state id.
pub struct Record {
    path: PathBuf,
    text: Option<String>,
}

impl Record {
    pub fn read(executor: &Executor, folder: &Path, state_id: &str) -> Result<Self> {
        let name = Fingerprint::of(format!("{} {state_id}", folder.display()).as_bytes());
        let path = executor.minion().data("archives").join(name.hex());
        Ok(Self { text: files::read_optional(&path)?, path })
    }

    /// Whether the last unpacking was interrupted. The files in the folder then prove nothing: some
    /// may be missing, or still be the old ones.
    pub fn was_cut_short(&self) -> bool {
        self.has(UNFINISHED)
    }

    /// Whether the last archive to be unpacked had this checksum.
    pub fn has(&self, sum: &str) -> bool {
        self.text.as_deref() == Some(sum)
    }

    pub fn begin(&self) -> Result<()> {
        self.path.parent().map_or(Ok(()), files::create_private_dir)?;
        Ok(files::write_private(&self.path, UNFINISHED.as_bytes())?)
    }

    /// Stores the archive's checksum, or with none deletes the record.
    pub fn finish(&self, sum: Option<&str>) -> Result<()> {
        match sum {
            Some(sum) => Ok(files::write_private(&self.path, sum.as_bytes())?),
            None => Ok(fs::remove_file(&self.path).at("remove", &self.path)?),
        }
    }
}
