//! `salt://` files, through the minion's cache.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use brine_messages::limits::MIB;
use brine_messages::v1::{
    FileEntry, FileFacts, FileName, ListFiles, ReadFile, worker_request, worker_response,
};
use brine_sys::files::{self, At};
use brine_sys::paths::{AtomicFile, copy_summed};
use brine_transport::tls::Fingerprint;

use super::client::{MasterClient, unexpected};
use super::streams::Download;
use crate::Result;
use crate::context::MinionContext;

/// Tries for a file that changes on the master while it is fetched.
const TRIES: usize = 3;
/// A state keeps no copy of a source that is larger.
const LARGEST_CACHED: u64 = 8 * MIB as u64;
/// A cached file that has not been used for this long is deleted.
const KEPT: Duration = Duration::from_secs(30 * 86_400);

/// Reads `salt://PATH` or `salt://PATH?saltenv=NAME`. A `|` before the path is Salt's mark for a
/// name with special characters, and is dropped.
pub fn parse(url: &str, saltenv: Option<&str>) -> std::result::Result<FileName, String> {
    let rest = url.strip_prefix("salt://").filter(|rest| rest.len() < 4096);
    let rest = rest
        .ok_or_else(|| format!("{url:.200} is not a file of the master's: write salt://PATH."))?;
    let default = saltenv.unwrap_or("base");
    let (path, saltenv) = match rest.split_once("?env=") {
        // Salt no longer heeds this older spelling, but still takes it off the path.
        Some((path, _)) => (path, default),
        None => rest.split_once("?saltenv=").unwrap_or((rest, default)),
    };
    let path = path.trim_start_matches('/');
    let path = path.strip_prefix('|').unwrap_or(path).trim_start_matches('/');
    Ok(FileName { saltenv: saltenv.into(), path: path.into() })
}

pub fn list(minion: &MinionContext, saltenv: &str, prefix: &str) -> Result<Vec<FileEntry>> {
    let (mut line, mut entries) = (MasterClient::open(minion)?, Vec::<FileEntry>::new());
    loop {
        let after = entries.last().map(|entry| entry.path.clone()).unwrap_or_default();
        let ask = ListFiles {
            saltenv: format!("{saltenv:.200}"),
            prefix: format!("{prefix:.4096}"),
            after,
        };
        let worker_response::Body::Files(page) = line.ask(worker_request::Body::ListFiles(ask))?
        else {
            return Err(unexpected());
        };
        entries.extend(page.entries);
        if !page.more {
            return Ok(entries);
        }
    }
}

pub struct Cached {
    /// It has the file's own name, and only the minion's user may read and run it.
    pub path: PathBuf,
    /// It was not there, or had changed.
    pub is_new: bool,
}

/// A folder for each, so that a file can become a folder on the master. A URL has no `saltenv`.
pub fn place_in_cache(minion: &MinionContext, saltenv: &str, path: &str) -> PathBuf {
    let key = Fingerprint::of(format!("{saltenv}\0{path}").as_bytes()).hex();
    let folder = minion.cache("files").join(&key[..32]);
    let _ = File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
    // The query of a URL may be a secret.
    let name = path.split('?').next().filter(|_| saltenv.is_empty()).unwrap_or(path);
    folder.join(Path::new(name).file_name().unwrap_or("file".as_ref()))
}

pub fn cache(minion: &MinionContext, name: &FileName) -> Result<Cached> {
    let path = place_in_cache(minion, &name.saltenv, &name.path);
    let is_new = fetch(minion, name, &path, AtomicFile::unsynced)?;
    if is_new {
        prune(minion);
    }
    Ok(Cached { path, is_new })
}

/// Like [`cache`], for a file whose facts the master has just told, so that it is not asked again.
pub fn cache_known(minion: &MinionContext, name: &FileName, facts: &FileFacts) -> Result<PathBuf> {
    let path = place_in_cache(minion, &name.saltenv, &name.path);
    if holds(&path, facts) {
        return Ok(path);
    }
    // The facts may be a moment old, so a failure only means that they must be asked for again.
    if !save(MasterClient::open(minion)?, minion, name, facts, &path, AtomicFile::unsynced)
        .unwrap_or(false)
    {
        return Ok(cache(minion, name)?.path);
    }
    prune(minion);
    Ok(path)
}

/// Makes `path`, in the cache, the same as the master's file. Returns whether that has changed it.
pub fn fetch_to(minion: &MinionContext, name: &FileName, path: &Path) -> Result<bool> {
    fetch(minion, name, path, std::convert::identity)
}

fn fetch(
    minion: &MinionContext,
    name: &FileName,
    path: &Path,
    how: fn(AtomicFile) -> AtomicFile,
) -> Result<bool> {
    let url = format!("salt://{:.200}", name.path);
    for _ in 0..TRIES {
        let mut line = MasterClient::open(minion)?;
        let worker_response::Body::File(facts) =
            line.ask(worker_request::Body::FindFile(name.clone()))?
        else {
            return Err(format!(
                "There is no file {url} in the environment {:.80}: cp.list_master lists them.",
                name.saltenv
            )
            .into());
        };
        if holds(path, &facts) {
            return Ok(false);
        }
        if save(line, minion, name, &facts, path, how)? {
            return Ok(true);
        }
    }
    Err(format!("{url} has changed on the master each time that it was fetched.").into())
}

/// Returns false, and writes nothing, if the master's file no longer has these facts.
fn save(
    line: MasterClient,
    minion: &MinionContext,
    name: &FileName,
    facts: &FileFacts,
    path: &Path,
    how: fn(AtomicFile) -> AtomicFile,
) -> Result<bool> {
    files::create_private_dir(&minion.cache(""))?;
    files::create_private_dir(path.parent().unwrap_or(path))?;
    let atomic_file = AtomicFile::at(path).map(how).at("create", path)?;
    match atomic_file.write(0o700, |file| download(line, name, facts, file)) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(false),
        result => {
            Ok(result.map(|()| true).at("fetch", format!("salt://{:.200}", name.path).as_ref())?)
        }
    }
}

fn pieces(line: MasterClient<'_>, name: &FileName, size: u64) -> impl Read {
    Download::new(line, size, |offset| {
        worker_request::Body::ReadFile(ReadFile { name: Some(name.clone()), offset })
    })
}

/// Fails with `InvalidData` if what has come does not have these facts.
fn download(
    line: MasterClient,
    name: &FileName,
    facts: &FileFacts,
    to: impl Write,
) -> io::Result<()> {
    let (_, checksum) = copy_summed(pieces(line, name, facts.size), to)?;
    if checksum[..] == facts.sha256 { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// A file of the master's that is too large to be kept twice, and goes past the cache.
#[derive(Clone)]
pub struct Large {
    minion: MinionContext,
    name: FileName,
    facts: FileFacts,
}

impl Large {
    /// `None` if it is small, or the cache has it.
    pub fn of(minion: &MinionContext, name: &FileName, facts: &FileFacts) -> Option<Self> {
        let is_cached = || holds(&place_in_cache(minion, &name.saltenv, &name.path), facts);
        (facts.size > LARGEST_CACHED && !is_cached()).then(|| Self {
            minion: minion.clone(),
            name: name.clone(),
            facts: facts.clone(),
        })
    }

    /// Fails with `InvalidData` if it has changed on the master.
    pub fn write(&self, to: &File) -> io::Result<()> {
        let line = MasterClient::open(&self.minion).map_err(io::Error::other)?;
        download(line, &self.name, &self.facts, EarlySync { file: to, unsynced: 0 })
    }

    /// For a use that must read it twice.
    pub fn cache(&self) -> Result<PathBuf> {
        cache_known(&self.minion, &self.name, &self.facts)
    }
}

/// Keeps the disk at work while the rest of the file comes.
struct EarlySync<'a> {
    file: &'a File,
    unsynced: usize,
}

impl Write for EarlySync<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= 4 * MIB {
            brine_sys::descriptors::begin_sync(self.file);
            self.unsynced = 0;
        }
        self.file.write(bytes).inspect(|count| self.unsynced += count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn holds(path: &Path, facts: &FileFacts) -> bool {
    let is_same = |file: File| {
        Ok(file.metadata()?.len() == facts.size
            && copy_summed(file, io::sink())?.1[..] == facts.sha256)
    };
    File::open(path).and_then(is_same).unwrap_or(false)
}

/// Deletes what has not been used for a while. It looks at the whole cache, so a run does it once,
/// however many files it fetches.
pub fn prune(minion: &MinionContext) {
    static PRUNED: Once = Once::new();
    PRUNED.call_once(|| delete_unused(minion));
}

fn delete_unused(minion: &MinionContext) {
    let is_stale = |entry: &fs::DirEntry| {
        entry
            .metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT))
    };
    for entry in
        fs::read_dir(minion.cache("files")).into_iter().flatten().flatten().filter(is_stale)
    {
        let _ = fs::remove_dir_all(entry.path());
    }
}
