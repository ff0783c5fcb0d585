//! A parcel is files and folders as one stream of bytes, so that a transfer can resume at a plain
//! offset.
//!
//! Each entry is `length (u32 LE), Header`. For a file, its bytes follow, and then their SHA-256.
//! The last entry has the kind `End`. Unlike with tar, a file's checksum is verified before the
//! file replaces its destination.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use brine_sys::paths::{Access, Checksum, Links, ResolvedPath, copy_with_checksum};
use prost::Message;

const LONGEST_HEADER: usize = 16 * 1024;
const MAX_DEPTH: usize = 256;
/// With more files than this, [`unpack`] reports only the top of each tree.
const MAX_NAMED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
enum Kind {
    File = 0,
    Folder = 1,
    Link = 2,
    End = 3,
}

#[derive(Message)]
struct Header {
    #[prost(enumeration = "Kind", tag = "1")]
    kind: i32,
    #[prost(bytes = "vec", tag = "2")]
    path: Vec<u8>,
    #[prost(uint32, tag = "3")]
    mode: u32,
    #[prost(uint64, tag = "4")]
    size: u64,
    /// What a link points at.
    #[prost(bytes = "vec", tag = "5")]
    target: Vec<u8>,
}

/// For `map_err`: puts the path in front of an error's message.
fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The name under which each source is packed. `FOLDER/.` gets the empty name, which stands for the
/// folder's contents. If two sources have the same name, each is named by its path below the
/// deepest folder that holds them all.
pub fn names(sources: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let name = |source: &PathBuf| {
        let real = fs::canonicalize(source).map_err(with_path(source))?;
        let text = source.as_os_str().as_bytes();
        match source.file_name().or(real.file_name()) {
            _ if text == b"." || text.ends_with(b"/.") => Ok(PathBuf::new()),
            Some(name) => Ok(name.into()),
            None => Err(with_path(source)(io::Error::other("name what is to be copied from it"))),
        }
    };
    let names: Vec<PathBuf> = sources.iter().map(name).collect::<io::Result<_>>()?;
    let mut seen = HashSet::new();
    if names.iter().all(|name| name.as_os_str().is_empty() || seen.insert(name)) {
        return Ok(names);
    }
    let whole = |(source, name): (&PathBuf, &PathBuf)| match std::path::absolute(source)?.parent() {
        Some(parent) if source.file_name() == Some(name.as_os_str()) => {
            Ok(fs::canonicalize(parent)?.join(name))
        }
        _ => fs::canonicalize(source),
    };
    let paths: Vec<PathBuf> = sources.iter().zip(&names).map(whole).collect::<io::Result<_>>()?;
    let holds_all =
        |folder: &&Path| paths.iter().all(|path| path.starts_with(folder) && path != folder);
    let shared =
        paths[0].ancestors().find(holds_all).map_or(1, |folder| folder.components().count());
    Ok(paths.iter().map(|path| path.components().skip(shared).collect()).collect())
}

/// About how many bytes [`pack`] will write.
pub fn measure(source: &Path) -> u64 {
    let own_size = fs::metadata(source).ok().filter(|it| it.is_file()).map_or(0, |it| it.len());
    let children = fs::read_dir(source).into_iter().flatten().flatten().map(|entry| entry.path());
    let children_size: u64 =
        children.filter(|path| !path.is_symlink()).map(|path| measure(&path)).sum();
    own_size + children_size
}

/// Writes the sources as a parcel. A source that is a symbolic link is followed, where the rules of
/// [`ResolvedPath`] allow that. A link inside a folder is packed as a link.
pub fn pack(sources: &[PathBuf], to: &mut impl Write) -> io::Result<()> {
    for (source, name) in sources.iter().zip(names(sources)?) {
        let resolved = ResolvedPath::find(source, Links::Follow).map_err(with_path(source))?;
        pack_tree(&resolved, source, &name, to)?;
    }
    write_header(to, &Header { kind: Kind::End.into(), ..Header::default() })?;
    to.flush()
}

fn write_header(to: &mut impl Write, header: &Header) -> io::Result<()> {
    to.write_all(&(header.encoded_len() as u32).to_le_bytes())?;
    to.write_all(&header.encode_to_vec())
}

fn pack_tree(
    resolved: &ResolvedPath,
    source: &Path,
    name: &Path,
    to: &mut impl Write,
) -> io::Result<()> {
    let metadata = resolved.handle().and_then(|it| it.metadata()).map_err(with_path(source))?;
    let header = Header {
        path: name.as_os_str().as_bytes().into(),
        mode: metadata.mode(),
        ..Header::default()
    };
    if metadata.is_symlink() {
        let target = fs::read_link(resolved.path())
            .map_err(with_path(source))?
            .as_os_str()
            .as_bytes()
            .into();
        write_header(to, &Header { kind: Kind::Link.into(), target, ..header })
    } else if metadata.is_dir() && name.components().count() >= MAX_DEPTH {
        Err(with_path(source)(io::Error::other(format!("it is over {MAX_DEPTH} folders deep"))))
    } else if metadata.is_dir() {
        if !header.path.is_empty() {
            write_header(to, &Header { kind: Kind::Folder.into(), ..header })?;
        }
        resolved.list().map_err(with_path(source))?.iter().try_for_each(|(child, _)| {
            let inside = resolved.child(child).map_err(with_path(source))?;
            pack_tree(&inside, &source.join(child), &name.join(child), to)
        })
    } else if metadata.is_file() {
        let file = resolved.open_file().map_err(with_path(source))?;
        pack_file(file, header, to).map_err(with_path(source))
    } else {
        Err(with_path(source)(io::Error::other(
            "only files, folders and symbolic links can be copied",
        )))
    }
}

/// A file that grows while it is read, such as a log, is packed up to the size that it had at the
/// start.
fn pack_file(file: File, header: Header, to: &mut impl Write) -> io::Result<()> {
    // Files under /proc and /sys report made-up sizes, so measure a small file by reading it.
    let mut head = Vec::new();
    (&file).take(brine_messages::limits::MIB as u64).read_to_end(&mut head)?;
    let size = match head.len() {
        length if length < brine_messages::limits::MIB => length as u64,
        length => file.metadata()?.len().max(length as u64),
    };
    write_header(to, &Header { size, ..header })?;
    match copy_with_checksum(head.as_slice().chain(file).take(size), &mut *to)? {
        (copied, checksum) if copied == size => to.write_all(&checksum),
        _ => Err(io::Error::other("it has shrunk while it was read")),
    }
}

/// Unpacks beneath `folder`, and returns where the files went. `rename` is the new name for a
/// parcel of one entry. Owners are not carried over, nor are the setuid, setgid and sticky bits.
pub fn unpack(
    from: &mut impl Read,
    folder: &Path,
    rename: Option<&OsStr>,
) -> io::Result<Vec<PathBuf>> {
    if folder.exists() && !folder.is_dir() {
        return Err(with_path(folder)(io::Error::other("it is not a folder")));
    }
    let root = ResolvedPath::make_folders(folder, Access::default()).map_err(with_path(folder))?;
    let mut top_paths = Vec::new();
    let mut files = Vec::new();
    loop {
        let header = read_header(from)?;
        if header.kind() == Kind::End {
            return Ok(if files.is_empty() || files.len() > MAX_NAMED { top_paths } else { files });
        }
        let path = rename.map_or(path_of(&header.path), Path::new);
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(with_path(path)(io::Error::other("it leads out of the folder")));
        }
        let whole = folder.join(path);
        unpack_entry(from, &root, path, &header).map_err(with_path(&whole))?;
        if !top_paths.last().is_some_and(|top| whole.starts_with(top))
            && top_paths.len() < MAX_NAMED
        {
            top_paths.push(whole.clone());
        }
        if header.kind() != Kind::Folder && files.len() <= MAX_NAMED {
            files.push(whole);
        }
    }
}

fn read_header(from: &mut impl Read) -> io::Result<Header> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    let mut bytes = vec![0; length.min(LONGEST_HEADER)];
    from.read_exact(&mut bytes)?;
    let header = Header::decode(bytes.as_slice()).ok();
    let header =
        header.filter(|header| length == bytes.len() && Kind::try_from(header.kind).is_ok());
    header.ok_or_else(|| io::Error::other("the parcel is damaged, or from a newer Brine"))
}

/// Creates the file, folder or link that `header` describes, at `path` beneath `root`.
fn unpack_entry(
    from: &mut impl Read,
    root: &ResolvedPath,
    path: &Path,
    header: &Header,
) -> io::Result<()> {
    let mode = header.mode & 0o777;
    root.make_folders_beneath(path.parent().unwrap_or(path), Access::default())?;
    let resolved = root.beneath(path, Links::Keep)?;
    let is_folder =
        || root.beneath(path, Links::Follow)?.handle()?.metadata().map(|it| it.is_dir());
    match header.kind() {
        Kind::Folder if resolved.metadata()?.is_some() && is_folder()? => Ok(()),
        Kind::Folder => resolved.make_folder(Access::default(), mode | 0o700),
        Kind::Link => resolved.atomic_file()?.link(path_of(&header.target)),
        _ => resolved.atomic_file()?.write(mode, |file| {
            let (_, found) = copy_with_checksum(from.by_ref().take(header.size), file)?;
            let mut expected = Checksum::default();
            from.read_exact(&mut expected)?;
            if found == expected {
                Ok(())
            } else {
                Err(io::Error::other("its checksum is wrong, so it was not put in place"))
            }
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(parcel: &mut Vec<u8>, path: &str) {
        write_header(
            parcel,
            &Header { path: path.into(), size: 1, mode: 0o4755, ..Header::default() },
        )
        .unwrap();
        let (_, checksum) = copy_with_checksum(&b"x"[..], &mut *parcel).unwrap();
        parcel.extend(checksum);
    }

    #[test]
    fn no_entry_lands_outside_the_folder() {
        let outside = tempfile::tempdir().unwrap();
        let inside = outside.path().join("in");
        let absolute = outside.path().to_str().unwrap();
        for (link, path) in
            [("", "../x"), ("", &*format!("{absolute}/x")), ("..", "link/x"), (absolute, "link/x")]
        {
            let mut parcel = Vec::new();
            if !link.is_empty() {
                let header = Header {
                    kind: Kind::Link.into(),
                    path: "link".into(),
                    target: link.into(),
                    ..Header::default()
                };
                write_header(&mut parcel, &header).unwrap();
            }
            file(&mut parcel, path);
            pack(&[], &mut parcel).unwrap();
            assert!(unpack(&mut parcel.as_slice(), &inside, None).is_err(), "{path}");
            assert!(!outside.path().join("x").exists());
        }
    }

    #[test]
    fn a_file_that_is_damaged_or_cut_short_leaves_the_old_one() {
        let folder = tempfile::tempdir().unwrap();
        let mut parcel = Vec::new();
        file(&mut parcel, "f");
        let data_at = parcel.len() - 33;
        let path = folder.path().join("f");
        pack(&[], &mut parcel).unwrap();
        unpack(&mut parcel.as_slice(), folder.path(), None).unwrap();
        assert_eq!(path.metadata().unwrap().mode() & 0o7777, 0o755);

        fs::write(&path, "old").unwrap();
        assert!(unpack(&mut &parcel[..data_at + 5], folder.path(), None).is_err());
        parcel[data_at] = b'y';
        let error = unpack(&mut parcel.as_slice(), folder.path(), None).unwrap_err();
        assert!(error.to_string().contains("checksum"));
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
