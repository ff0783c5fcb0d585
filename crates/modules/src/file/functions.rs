//! `file.*`

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Component;

use brine_messages::limits::RETURN_VALUE;
use brine_module_api::types::{HostPath, Words};
use brine_module_api::{Prepared, in_worker};
use brine_sls::regex::Regex;
use brine_sys::files::At;
use brine_sys::paths::{Links, ResolvedPath, path_of};
use brine_sys::user;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

const LARGEST_SEARCHED: u64 = 64 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// Any path. It need not exist.
    path: String,
}

impl Name {
    /// As Python's `os.path.split`.
    fn split(&self) -> (&str, &str) {
        let (head, tail) = self.path.split_at(self.path.rfind('/').map_or(0, |slash| slash + 1));
        (Some(head.trim_end_matches('/')).filter(|head| !head.is_empty()).unwrap_or(head), tail)
    }
}

pub fn dirname(name: Name) -> Result<Prepared, String> {
    Ok(Prepared::value(name.split().0))
}

pub fn basename(name: Name) -> Result<Prepared, String> {
    Ok(Prepared::value(name.split().1))
}

#[derive(Deserialize, JsonSchema)]
pub struct Place {
    /// An absolute path, or one that starts with `~`.
    path: HostPath,
}

pub fn file_exists(Place { path }: Place) -> Result<Prepared, String> {
    in_worker(move |_| Ok(path.resolve()?.is_file().into()))
}

pub fn directory_exists(Place { path }: Place) -> Result<Prepared, String> {
    in_worker(move |_| Ok(path.resolve()?.is_dir().into()))
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// An absolute path, or one that starts with `~`.
    path: HostPath,
    /// A regular expression.
    regex: String,
}

pub fn contains_regex(Search { path, regex }: Search) -> Result<Prepared, String> {
    let regex = Regex::new(&regex, "")?;
    in_worker(move |_| {
        let (path, mut line) = (path.resolve()?, Vec::new());
        let mut reader = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false.into()),
            opened => BufReader::new(opened.at("read", &path)?),
        };
        while (&mut reader)
            .take(RETURN_VALUE as u64)
            .read_until(b'\n', &mut line)
            .at("read", &path)?
            > 0
        {
            if regex.is_in(String::from_utf8_lossy(&line).trim_end_matches('\n'))? {
                return Ok(true.into());
            }
            line.clear();
        }
        Ok(false.into())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct TextSearch {
    /// An absolute path, or one that starts with `~`.
    path: HostPath,
    /// A regular expression, in which `^` and `$` are the ends of any line.
    pattern: String,
    /// Return `False` if there is no file, and do not fail.
    #[serde(default)]
    ignore_if_missing: bool,
    /// It has no effect, as the whole file is always searched.
    #[serde(default, rename = "multiline")]
    _multiline: bool,
}

pub fn search(
    TextSearch { path, pattern, ignore_if_missing, .. }: TextSearch,
) -> Result<Prepared, String> {
    let regex = Regex::new(&pattern, "m")?;
    in_worker(move |_| {
        let (path, mut bytes) = (path.resolve()?, Vec::new());
        match File::open(&path)
            .and_then(|file| file.take(LARGEST_SEARCHED + 1).read_to_end(&mut bytes))
        {
            Err(error) if ignore_if_missing && error.kind() == ErrorKind::NotFound => {
                Ok(false.into())
            }
            Ok(size) if size as u64 > LARGEST_SEARCHED => {
                Err("The file is over 64 MiB: use file.contains_regex.".into())
            }
            read => Ok(read
                .at("read", &path)
                .map(|_| regex.is_in(&String::from_utf8_lossy(&bytes)))??
                .into()),
        }
    })
}

pub fn readdir(Place { path }: Place) -> Result<Prepared, String> {
    in_worker(move |_| {
        let path = path.resolve()?;
        let name = |entry: std::io::Result<fs::DirEntry>| {
            Ok(entry?.file_name().to_string_lossy().into_owned())
        };
        let mut names: Vec<String> = fs::read_dir(&path)
            .and_then(|entries| entries.map(name).collect())
            .at("list", &path)?;
        names.sort();
        Ok([".", ".."].map(String::from).into_iter().chain(names).collect())
    })
}

pub fn read(Place { path }: Place) -> Result<Prepared, String> {
    in_worker(move |_| {
        let (path, mut bytes) = (path.resolve()?, Vec::new());
        File::open(&path)
            .and_then(|file| file.take(RETURN_VALUE as u64).read_to_end(&mut bytes))
            .at("read", &path)?;
        let text = Some(bytes)
            .filter(|bytes| bytes.len() < RETURN_VALUE)
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let refusal = || {
            format!(
                "{} is over 2 MiB, or is not UTF-8 text: fetch it with `brine cp --from`.",
                path.display()
            )
        };
        Ok(text.ok_or_else(refusal)?.into())
    })
}

pub fn remove(Place { path }: Place) -> Result<Prepared, String> {
    in_worker(move |_| {
        // Without a slash at its end, which would make a link stand for its folder.
        let path: std::path::PathBuf = path.resolve()?.components().collect();
        if !matches!(path.components().next_back(), Some(Component::Normal(_))) {
            return Err(format!(
                "file.remove will not delete {}: name what is to go.",
                path.display()
            )
            .into());
        }
        match ResolvedPath::find(&path, Links::Keep).and_then(|resolved| resolved.remove()) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(false.into())
            }
            removed => Ok(removed.map(|()| true.into()).at("delete", &path)?),
        }
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Stats {
    /// An absolute path, or one that starts with `~`.
    path: HostPath,
    /// Tell of what a symbolic link points at. Default true.
    follow_symlinks: Option<bool>,
}

pub fn stats(Stats { path, follow_symlinks }: Stats) -> Result<Prepared, String> {
    in_worker(move |_| {
        let path = path.resolve()?;
        let followed = fs::metadata(&path).ok().filter(|_| follow_symlinks.unwrap_or(true));
        let it = followed.map_or_else(|| fs::symlink_metadata(&path), Ok).at("find", &path)?;
        let time = |seconds: i64, nanoseconds: i64| seconds as f64 + nanoseconds as f64 * 1e-9;
        let kind = it.file_type();
        let kinds = [
            (kind.is_dir(), "dir"),
            (kind.is_symlink(), "link"),
            (kind.is_char_device(), "char"),
            (kind.is_block_device(), "block"),
            (kind.is_fifo(), "pipe"),
            (kind.is_socket(), "socket"),
        ];
        Ok(json!({
            "inode": it.ino(),
            "uid": it.uid(),
            "gid": it.gid(),
            "group": user::group_name(it.gid()),
            "user": user::name_of(it.uid()),
            "atime": time(it.atime(), it.atime_nsec()),
            "mtime": time(it.mtime(), it.mtime_nsec()),
            "ctime": time(it.ctime(), it.ctime_nsec()),
            "size": it.size(),
            "mode": format!("{:04o}", it.mode() & 0o7777),
            "type": kinds.into_iter().find_map(|(is, name)| is.then_some(name)).unwrap_or("file"),
            "target": fs::canonicalize(&path).unwrap_or(path).to_string_lossy(),
        }))
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Lines {
    /// An absolute path, or one that starts with `~`.
    path: HostPath,
    /// Every further positional argument is one line. A line such as `a=b` must be given as `args='[a=b]'`.
    #[serde(default)]
    args: Words,
}

/// The kernel's own files, and devices, take a write and cannot be replaced.
fn write_at(resolved: &ResolvedPath, text: &str) -> std::io::Result<()> {
    let path = resolved.real_path()?;
    let is_kernels = |it: fs::Metadata| {
        path.starts_with("/proc")
            || path.starts_with("/sys")
            || (path.starts_with("/dev") && !it.is_file())
    };
    match resolved.metadata()?.is_some_and(is_kernels) {
        true => fs::write(path_of(&resolved.handle()?), text),
        false => resolved
            .atomic_file()?
            .keeping_hard_links()
            .write(0o644, |mut file| file.write_all(text.as_bytes())),
    }
}

pub fn write(Lines { path, args: Words(lines) }: Lines) -> Result<Prepared, String> {
    in_worker(move |_| {
        let path = path.resolve()?;
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        ResolvedPath::find(&path, Links::Follow)
            .and_then(|resolved| write_at(&resolved, &text))
            .at("write", &path)?;
        Ok(format!("Wrote {} lines to \"{}\"", lines.len(), path.display()).into())
    })
}
