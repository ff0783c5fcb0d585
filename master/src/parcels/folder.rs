//! Parcels on this master's disk.
//!
//! ```text
//! parcels/ID/.owner   its owner
//! parcels/ID/STREAM
//! ```

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brine_messages::limits::MIB;
use brine_store::{ParcelStore, free_space};
use brine_sys::files;

use super::CLIENT;

const OWNER: &str = ".owner";
/// Parcels leave this much of the disk free, so that they never stop the store.
const LEAST_FREE: u64 = 64 * MIB as u64;

pub struct Folder(PathBuf);

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn names(dir: &Path) -> io::Result<Vec<String>> {
    let entries = unless_absent(fs::read_dir(dir))?.into_iter().flatten().flatten();
    Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

impl Folder {
    pub fn of(data_dir: &Path) -> Self {
        Self(data_dir.join("parcels"))
    }

    pub fn copy_to(&self, other: &dyn ParcelStore) -> io::Result<()> {
        for parcel in names(&self.0)? {
            let Some(owner) = self.owner(&parcel)? else { continue };
            other.create(&parcel, &owner)?;
            for stream in names(&self.0.join(&parcel))?.iter().filter(|name| *name != OWNER) {
                let mut offset = 0;
                loop {
                    let piece = self.read(&parcel, stream, offset)?;
                    other.write(&parcel, stream, offset, &piece)?;
                    if piece.is_empty() {
                        break;
                    }
                    offset += piece.len() as u64;
                }
            }
        }
        Ok(())
    }
}

impl ParcelStore for Folder {
    fn list(&self) -> io::Result<Vec<(String, Duration)>> {
        let age = |path: PathBuf| fs::metadata(path).ok()?.modified().ok()?.elapsed().ok();
        let with_age = |parcel: String| {
            let dir = self.0.join(&parcel);
            (parcel, [dir.join(CLIENT), dir].into_iter().filter_map(age).min().unwrap_or_default())
        };
        Ok(names(&self.0)?.into_iter().map(with_age).collect())
    }

    fn create(&self, parcel: &str, owner: &str) -> io::Result<()> {
        let dir = self.0.join(parcel);
        [&self.0, &dir]
            .into_iter()
            .try_for_each(|dir| files::create_private_dir(dir))
            .and_then(|()| files::write_private(&dir.join(OWNER), owner.as_bytes()))
            .map_err(io::Error::other)
    }

    fn owner(&self, parcel: &str) -> io::Result<Option<String>> {
        unless_absent(fs::read_to_string(self.0.join(parcel).join(OWNER)))
    }

    fn length(&self, parcel: &str, stream: &str) -> io::Result<Option<u64>> {
        Ok(unless_absent(fs::metadata(self.0.join(parcel).join(stream)))?.map(|file| file.len()))
    }

    fn read(&self, parcel: &str, stream: &str, offset: u64) -> io::Result<Vec<u8>> {
        brine_fileserver::read_piece(&File::open(self.0.join(parcel).join(stream))?, offset)
    }

    fn write(&self, parcel: &str, stream: &str, offset: u64, data: &[u8]) -> io::Result<()> {
        let path = self.0.join(parcel).join(stream);
        let file = files::private().open(&path)?;
        if free_space(&self.0).map_err(io::Error::other)? < LEAST_FREE {
            let _ = fs::remove_file(path);
            let dir = self.0.display();
            return Err(io::Error::other(format!("the disk of {dir} is too full to hold them")));
        }
        if data.is_empty() {
            file.sync_all()?;
            let synced = path.ancestors().take(3).try_for_each(files::sync_parent);
            return synced.map_err(io::Error::other);
        }
        file.write_all_at(data, offset)
    }

    fn delete(&self, parcel: &str, stream: Option<&str>) -> io::Result<()> {
        let dir = self.0.join(parcel);
        let deleted = match stream {
            Some(stream) => fs::remove_file(dir.join(stream)),
            None => fs::remove_dir_all(dir),
        };
        unless_absent(deleted).map(drop)
    }
}
