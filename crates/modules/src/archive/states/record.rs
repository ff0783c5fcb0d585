//! What the minion remembers of the last time that a state unpacked its archive.

use std::fs;
use std::path::{Path, PathBuf};

use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::Scope;
use brine_sys::files::{self, At};
use brine_transport::tls::Fingerprint;

/// In place of a sum, from before the first entry is written until after the last.
const UNFINISHED: &str = "unfinished";

pub struct Record {
    path: PathBuf,
    text: Option<String>,
}

impl Record {
    pub fn read(scope: &Scope, folder: &Path) -> Result<Self> {
        let name = Fingerprint::of(format!("{} {}", folder.display(), scope.chunk.id).as_bytes());
        let path = scope.executor.minion().data("archives").join(name.hex());
        Ok(Self { text: files::read_optional(&path)?, path })
    }

    /// The files that are there say nothing then: some may be missing, or still be the old ones.
    pub fn was_cut_short(&self) -> bool {
        self.has(UNFINISHED)
    }

    pub fn has(&self, sum: &str) -> bool {
        self.text.as_deref() == Some(sum)
    }

    pub fn begin(&self) -> Result<()> {
        self.path.parent().map_or(Ok(()), files::create_private_dir)?;
        Ok(files::write_private(&self.path, UNFINISHED.as_bytes())?)
    }

    pub fn finish(&self, sum: Option<&str>) -> Result<()> {
        match sum {
            Some(sum) => Ok(files::write_private(&self.path, sum.as_bytes())?),
            None => Ok(fs::remove_file(&self.path).at("remove", &self.path)?),
        }
    }
}
