//! The operations on files that only this module needs. Those that other modules use too are in
//! [`brine_module_api::disk`].

pub mod markers;

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Component, Path};

use brine_exec::Result;
use brine_messages::limits::RETURN_VALUE;
use brine_sls::regex::Regex;
use brine_sys::files::At;
use brine_sys::paths::{Links, ResolvedPath, path_of};

const LARGEST_SEARCHED: u64 = 64 << 20;

fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads one line at a time, so the file may have any size. A missing file has no matching line.
pub fn has_matching_line(path: &Path, regex: &Regex) -> Result<bool> {
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        opened => BufReader::new(opened.at("read", path)?),
    };
    let mut line = Vec::new();
    loop {
        line.clear();
        // A huge line is searched in pieces, to bound the memory.
        let mut bounded = (&mut reader).take(RETURN_VALUE as u64);
        if bounded.read_until(b'\n', &mut line).at("read", path)? == 0 {
            return Ok(false);
        }
        if regex.is_in(String::from_utf8_lossy(&line).trim_end_matches('\n'))? {
            return Ok(true);
        }
    }
}

/// Searches the file as a whole, so a match may span lines.
pub fn has_match(path: &Path, regex: &Regex, may_be_missing: bool) -> Result<bool> {
    let bytes = match read_at_most(path, LARGEST_SEARCHED + 1) {
        Err(error) if may_be_missing && error.kind() == ErrorKind::NotFound => return Ok(false),
        read => read.at("read", path)?,
    };
    if bytes.len() as u64 > LARGEST_SEARCHED {
        return Err("The file is over 64 MiB: use file.contains_regex.".into());
    }
    Ok(regex.is_in(&String::from_utf8_lossy(&bytes))?)
}

/// The names of a folder's entries, sorted.
pub fn list(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).at("list", folder)? {
        names.push(entry.at("list", folder)?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

/// Reads a file that fits in a job's return value.
pub fn read(path: &Path) -> Result<String> {
    let bytes = read_at_most(path, RETURN_VALUE as u64).at("read", path)?;
    match String::from_utf8(bytes) {
        Ok(text) if text.len() < RETURN_VALUE => Ok(text),
        _ => Err(format!(
            "{} is over 2 MiB, or is not UTF-8 text: fetch it with `brine cp --from`.",
            path.display()
        )
        .into()),
    }
}

/// Returns whether there was anything to remove.
pub fn remove(path: &Path) -> Result<bool> {
    if !matches!(path.components().next_back(), Some(Component::Normal(_))) {
        return Err(
            format!("file.remove will not delete {}: name what is to go.", path.display()).into()
        );
    }
    match ResolvedPath::find(path, Links::Keep).and_then(|resolved| resolved.remove()) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(false)
        }
        removed => Ok(removed.map(|()| true).at("delete", path)?),
    }
}

/// A link that cannot be followed gives its own metadata.
pub fn metadata(path: &Path, links: Links) -> Result<Metadata> {
    if matches!(links, Links::Follow)
        && let Ok(target) = fs::metadata(path)
    {
        return Ok(target);
    }
    Ok(fs::symlink_metadata(path).at("find", path)?)
}

/// Replaces a file atomically. Devices and the kernel's own files cannot be replaced, so they are
/// written in place.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let written =
        ResolvedPath::find(path, Links::Follow).and_then(|resolved| write_at(&resolved, text));
    Ok(written.at("write", path)?)
}

fn write_at(resolved: &ResolvedPath, text: &str) -> io::Result<()> {
    let path = resolved.real_path()?;
    let is_special = |metadata: Metadata| {
        path.starts_with("/proc")
            || path.starts_with("/sys")
            || (path.starts_with("/dev") && !metadata.is_file())
    };
    if resolved.metadata()?.is_some_and(is_special) {
        return fs::write(path_of(&resolved.handle()?), text);
    }
    let atomic_file = resolved.atomic_file()?.keeping_hard_links();
    atomic_file.write(0o644, |mut file| file.write_all(text.as_bytes()))
}
