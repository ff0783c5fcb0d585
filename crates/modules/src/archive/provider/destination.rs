//! The folder that an archive is unpacked into, compared with the archive's contents.

use std::path::PathBuf;

use brine_module_api::disk::{self, Access, Links, ResolvedPath};
use brine_module_api::state::plan::Result;
use brine_sys::files::At;

use super::contents::Contents;
use super::reader::Archive;
use super::unpack::unpack;

pub struct Destination {
    pub folder: PathBuf,
    pub contents: Contents,
}

/// How a folder differs from an archive's contents. Only kinds are compared, not the files' bytes.
pub struct Survey {
    /// Paths that are a file where the archive has a folder, or the other way round.
    pub conflicts: Vec<PathBuf>,
    /// Every entry is there, and is of the right kind.
    pub is_complete: bool,
}

impl Destination {
    /// The path on the host of each entry.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.contents.paths().map(|(path, _)| self.folder.join(path))
    }

    /// Unless it `may_replace` them, the first conflict is an error.
    pub fn survey(&self, may_replace: bool) -> Result<Survey> {
        let mut survey = Survey { conflicts: Vec::new(), is_complete: true };
        for (path, is_folder) in self.contents.paths() {
            let path = self.folder.join(path);
            match disk::metadata(&path, Links::Keep)? {
                Some(old)
                    if old.is_dir() == is_folder || (is_folder && disk::is_folder(&path)?) =>
                {
                    continue;
                }
                Some(_) if may_replace => survey.conflicts.push(path),
                Some(_) => {
                    return Err(format!(
                        "{} is in the way of an entry of another kind: add `force: True`.",
                        path.display()
                    )
                    .into());
                }
                None => {}
            }
            survey.is_complete = false;
        }
        Ok(survey)
    }

    /// Fails if an existing link would lead entries out of the folder. Links at or under a path of
    /// `to_remove` do not count.
    pub fn check_links(&self, to_remove: &[PathBuf]) -> Result<()> {
        for (inside, _) in self.contents.paths().filter(|(_, is_folder)| *is_folder) {
            let path = self.folder.join(inside);
            if disk::metadata(&path, Links::Keep)?.is_some_and(|metadata| metadata.is_symlink())
                && !to_remove.iter().any(|removed| path.starts_with(removed))
            {
                let top = ResolvedPath::find(&self.folder, Links::Follow);
                top.and_then(|top| top.beneath(inside, Links::Follow))
                    .at("unpack through", &path)?;
            }
        }
        Ok(())
    }

    /// The paths that do not exist yet, without those that lie under another such path.
    fn missing(&self) -> Result<Vec<PathBuf>> {
        let mut missing: Vec<PathBuf> = Vec::new();
        for path in [self.folder.clone()].into_iter().chain(self.paths()) {
            if !missing.last().is_some_and(|top| path.starts_with(top))
                && disk::metadata(&path, Links::Keep)?.is_none()
            {
                missing.push(path);
            }
        }
        Ok(missing)
    }

    /// Makes the folder with `folder_owner`, and writes the entries. What `entry_owner` sets
    /// overrides the owners in the archive. `source` is what errors call the archive.
    pub fn extract(
        &self,
        archive: &Archive,
        source: &str,
        folder_owner: Access,
        entry_owner: Access,
    ) -> Result<()> {
        let new = self.missing()?;
        disk::make_folders(&self.folder, folder_owner)?;
        let unpacked = unpack(archive, &self.folder, new.contains(&self.folder), entry_owner);
        if unpacked.is_err() {
            // The cause may be a full disk, which the partial files would keep full.
            new.iter().for_each(|path| drop(disk::remove(path)));
        }
        Ok(unpacked.at("unpack", source.as_ref())?)
    }
}
