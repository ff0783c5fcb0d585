//! Opens a tar or zip file and visits its entries, within the limits that hold for both formats.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};

use brine_sys::paths::copy_with_checksum;

use super::compression::Compression;
use super::entry::{Entry, Kind, Visitor, drain, entry_error};
use super::{tar_file, zip_file};

const MAX_ENTRIES: usize = 1_000_000;
/// The limit on the unpacked size of all files together.
const MAX_GIB: u64 = 128;
/// The kernel's limits on the length of a path, and of each name in it.
const LONGEST_PATH: usize = 4095;
const LONGEST_NAME: usize = 255;

enum Format {
    Tar(Compression),
    Zip,
}

pub struct Archive {
    file: File,
    format: Format,
    /// How many components to drop from the start of each path, as with `--strip-components`.
    strip: usize,
    /// Gives a mode to entries that have none of their own.
    umask: u32,
}

impl Archive {
    pub fn open(file: File, strip: usize, umask: u32) -> io::Result<Self> {
        let mut start = Vec::new();
        (&file).take(512).read_to_end(&mut start)?;
        // A tar file begins with the name of its first entry, which may look like any other format.
        let format = match Compression::of(&start) {
            _ if tar_file::is_header(&start) => Format::Tar(Compression::None),
            // A zip file is read from its end, and may have a program before it.
            Ok(Compression::None) => Format::Zip,
            compression => Format::Tar(compression?),
        };
        Ok(Self { file, format, strip, umask })
    }

    /// Checks an entry's path, and makes it relative to the destination. `None` if
    /// `--strip-components` leaves nothing of the path.
    fn relative_path(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(entry_error(path, "would leave the folder"));
        }
        if path.as_os_str().len() > LONGEST_PATH
            || path.iter().any(|name| name.len() > LONGEST_NAME)
        {
            return Err(entry_error(path, "has a name that is too long"));
        }
        let names = path.components().filter(|part| *part != Component::RootDir).skip(self.strip);
        let rest: PathBuf = names.filter(|part| *part != Component::CurDir).collect();
        Ok((self.strip == 0 || rest != Path::new("")).then_some(rest))
    }

    /// The SHA-256 of the archive's file, in hex.
    pub fn sum(&self) -> io::Result<String> {
        (&self.file).rewind()?;
        Ok(hex::encode(copy_with_checksum(&self.file, io::sink())?.1))
    }

    /// Verifies the checksums of a zip file's entries, which a visit skips unless it reads their
    /// data. A tar file can only be read whole, so any earlier visit has verified it.
    pub fn verify(&self) -> io::Result<()> {
        match self.format {
            Format::Tar(_) => Ok(()),
            Format::Zip => self.visit(&mut |entry, data| {
                drain(data)
                    .map(drop)
                    .map_err(|error| entry_error(&entry.path, format!("is damaged: {error}")))
            }),
        }
    }

    /// Visits the entries in their order, from the start of the file.
    pub fn visit(&self, visit: Visitor) -> io::Result<()> {
        let mut count = 0;
        let mut bytes = 0_u64;
        let mut admit = |mut entry: Entry, data: &mut dyn Read| {
            count += 1;
            bytes = bytes.saturating_add(entry.size);
            if count > MAX_ENTRIES {
                return Err(io::Error::other(format!("it has over {MAX_ENTRIES} entries")));
            }
            if bytes > MAX_GIB << 30 {
                return Err(io::Error::other(format!("it unpacks to over {MAX_GIB} GiB")));
            }
            let Some(path) = self.relative_path(&entry.path)? else { return Ok(()) };
            match &mut entry.kind {
                Kind::HardLink(target) => *target = self.relative_path(target)?.unwrap_or_default(),
                Kind::Link(target) if !(1..=LONGEST_PATH).contains(&target.as_os_str().len()) => {
                    return Err(entry_error(&path, "is a link whose target is empty or too long"));
                }
                _ => {}
            }
            visit(Entry { path, ..entry }, data)
        };
        let mut file = BufReader::new(&self.file);
        file.rewind()?;
        match self.format {
            Format::Tar(compression) => {
                tar_file::visit(&mut compression.reader(file)?, self.umask, &mut admit)
            }
            Format::Zip => zip_file::visit(file, self.umask, &mut admit),
        }
    }
}
