//! The functions of `file`: their arguments, and their return values in Salt's form.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use brine_module_api::types::{HostPath, VarArgs};
use brine_module_api::{Prepared, in_worker};
use brine_sls::regex::Regex;
use brine_sys::paths::Links;
use brine_sys::user;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider;

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// The path to split. It may be relative, and need not exist.
    path: String,
}

impl Name {
    /// The folder and the last name, as Python's `os.path.split` gives them.
    fn split(&self) -> (&str, &str) {
        let (head, tail) = self.path.split_at(self.path.rfind('/').map_or(0, |slash| slash + 1));
        let folder = head.trim_end_matches('/');
        (if folder.is_empty() { head } else { folder }, tail)
    }
}

pub fn dirname(name: Name) -> Result<Prepared, String> {
    Ok(Prepared::value(name.split().0))
}

pub fn basename(name: Name) -> Result<Prepared, String> {
    Ok(Prepared::value(name.split().1))
}

#[derive(Deserialize, JsonSchema)]
pub struct AnyPath {
    /// A path on the minion: absolute, or starting with `~` or `~USER`.
    path: HostPath,
}

pub fn file_exists(AnyPath { path }: AnyPath) -> Result<Prepared, String> {
    in_worker(move |_| Ok(path.resolve()?.is_file().into()))
}

pub fn directory_exists(AnyPath { path }: AnyPath) -> Result<Prepared, String> {
    in_worker(move |_| Ok(path.resolve()?.is_dir().into()))
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// The file to search: an absolute path, or one that starts with `~` or `~USER`.
    path: HostPath,
    /// A regular expression in Python's syntax, which is searched for in each line on its own.
    regex: String,
}

pub fn contains_regex(Search { path, regex }: Search) -> Result<Prepared, String> {
    let regex = Regex::new(&regex, "")?;
    in_worker(move |_| Ok(provider::has_matching_line(&path.resolve()?, &regex)?.into()))
}

#[derive(Deserialize, JsonSchema)]
pub struct TextSearch {
    /// The file to search, of up to 64 MiB: an absolute path, or one that starts with `~` or
    /// `~USER`.
    path: HostPath,
    /// A regular expression in Python's syntax. It may span lines, and `^` and `$` match at the
    /// ends of every line.
    pattern: String,
    /// Return `False` for a missing file, which is otherwise a failure. Default false.
    #[serde(default)]
    ignore_if_missing: bool,
    /// Accepted as in Salt, but without effect: the file is always searched as a whole.
    #[serde(default, rename = "multiline")]
    _multiline: bool,
}

pub fn search(
    TextSearch { path, pattern, ignore_if_missing, .. }: TextSearch,
) -> Result<Prepared, String> {
    let regex = Regex::new(&pattern, "m")?;
    in_worker(move |_| Ok(provider::has_match(&path.resolve()?, &regex, ignore_if_missing)?.into()))
}

pub fn readdir(AnyPath { path }: AnyPath) -> Result<Prepared, String> {
    in_worker(move |_| {
        let names = provider::list(&path.resolve()?)?;
        Ok([".", ".."].map(String::from).into_iter().chain(names).collect())
    })
}

pub fn read(AnyPath { path }: AnyPath) -> Result<Prepared, String> {
    in_worker(move |_| Ok(provider::read(&path.resolve()?)?.into()))
}

pub fn remove(AnyPath { path }: AnyPath) -> Result<Prepared, String> {
    in_worker(move |_| Ok(provider::remove(&path.plain()?)?.into()))
}

#[derive(Deserialize, JsonSchema)]
pub struct Stats {
    /// The path to describe: absolute, or starting with `~` or `~USER`.
    path: HostPath,
    /// For a symbolic link, describe its target. A link that dangles is always described itself.
    /// Default true.
    follow_symlinks: Option<bool>,
}

pub fn stats(Stats { path, follow_symlinks }: Stats) -> Result<Prepared, String> {
    in_worker(move |_| {
        let path = path.resolve()?;
        let links = if follow_symlinks.unwrap_or(true) { Links::Follow } else { Links::Keep };
        let metadata = provider::metadata(&path, links)?;
        let time = |seconds: i64, nanoseconds: i64| seconds as f64 + nanoseconds as f64 * 1e-9;
        let kind = metadata.file_type();
        let kinds = [
            (kind.is_dir(), "dir"),
            (kind.is_symlink(), "link"),
            (kind.is_char_device(), "char"),
            (kind.is_block_device(), "block"),
            (kind.is_fifo(), "pipe"),
            (kind.is_socket(), "socket"),
        ];
        Ok(json!({
            "inode": metadata.ino(),
            "uid": metadata.uid(),
            "gid": metadata.gid(),
            "group": user::group_name(metadata.gid()),
            "user": user::name_of(metadata.uid()),
            "atime": time(metadata.atime(), metadata.atime_nsec()),
            "mtime": time(metadata.mtime(), metadata.mtime_nsec()),
            "ctime": time(metadata.ctime(), metadata.ctime_nsec()),
            "size": metadata.size(),
            "mode": format!("{:04o}", metadata.mode() & 0o7777),
            "type": kinds.into_iter().find_map(|(is, name)| is.then_some(name)).unwrap_or("file"),
            "target": fs::canonicalize(&path).unwrap_or(path).to_string_lossy(),
        }))
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Lines {
    /// The file to write: an absolute path, or one that starts with `~` or `~USER`.
    path: HostPath,
    /// The lines to write: every further positional argument is one. A line such as `a=b` must be
    /// given as `args='[a=b]'`.
    #[serde(default)]
    args: VarArgs,
}

pub fn write(Lines { path, args: VarArgs(lines) }: Lines) -> Result<Prepared, String> {
    in_worker(move |_| {
        let path = path.resolve()?;
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        provider::write(&path, &text)?;
        Ok(format!("Wrote {} lines to \"{}\"", lines.len(), path.display()).into())
    })
}
