//! The entries of a tar or zip file, as GNU tar and unzip read them.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use brine_sys::paths::{Access, copy_summed};
use nix::sys::stat::SFlag;

use super::compression::Compression;
use super::{tar_file, zip_file};

const MAX_ENTRIES: usize = 1_000_000;
/// Of all files together, unpacked.
const MAX_GIB: u64 = 128;
/// As the kernel's, of a path and of each name in it.
const LONGEST_PATH: usize = 4095;
const LONGEST_NAME: usize = 255;

#[derive(Clone)]
pub enum Kind {
    File,
    Folder,
    Link(PathBuf),
    /// To an earlier entry.
    HardLink(PathBuf),
    /// A FIFO, or a device with its number.
    Special(SFlag, u64),
}

pub struct Entry {
    /// Relative, and without `..`. It is empty for the folder that the archive is unpacked in.
    pub path: PathBuf,
    pub kind: Kind,
    pub access: Access,
    pub modified: Option<SystemTime>,
    /// Unpacked.
    pub size: u64,
    /// Its runs of zeros are to become holes.
    pub is_sparse: bool,
}

/// Gets each entry with its contents, which it need not read.
pub type Visitor<'a> = &'a mut dyn FnMut(Entry, &mut dyn Read) -> io::Result<()>;

enum Format {
    Tar(Compression),
    Zip,
}

pub struct Archive {
    file: File,
    format: Format,
    /// Names to take from the start of each path.
    strip: usize,
    /// For entries that have no mode of their own.
    umask: u32,
}

pub fn refusal(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("its entry {:.200} {cause}", path.display().to_string()))
}

/// Reads the rest of an entry, so that its checksum is checked.
pub fn drain(data: &mut dyn Read) -> io::Result<u64> {
    io::copy(data, &mut io::sink())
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

    /// `None` if `--strip-components` leaves nothing of it. A slash at its start is dropped.
    fn inside(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(refusal(path, "would leave the folder"));
        }
        if path.as_os_str().len() > LONGEST_PATH || path.iter().any(|it| it.len() > LONGEST_NAME) {
            return Err(refusal(path, "has a name that is too long"));
        }
        let names = path.components().filter(|part| *part != Component::RootDir).skip(self.strip);
        let rest: PathBuf = names.filter(|part| *part != Component::CurDir).collect();
        Ok((self.strip == 0 || rest != Path::new("")).then_some(rest))
    }

    /// Its SHA-256, in hex.
    pub fn sum(&self) -> io::Result<String> {
        (&self.file).rewind()?;
        Ok(hex::encode(copy_summed(&self.file, io::sink())?.1))
    }

    /// Checks what a visit has not. A tar file can only be read whole, so any visit checks all of it.
    pub fn verify(&self) -> io::Result<()> {
        match self.format {
            Format::Tar(_) => Ok(()),
            Format::Zip => self.visit(&mut |entry, data| {
                drain(data)
                    .map(drop)
                    .map_err(|it| refusal(&entry.path, format!("is damaged: {it}")))
            }),
        }
    }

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
            let Some(path) = self.inside(&entry.path)? else { return Ok(()) };
            match &mut entry.kind {
                Kind::HardLink(target) => *target = self.inside(target)?.unwrap_or_default(),
                Kind::Link(target) if !(1..=LONGEST_PATH).contains(&target.as_os_str().len()) => {
                    return Err(refusal(&path, "is a link whose target is empty or too long"));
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
