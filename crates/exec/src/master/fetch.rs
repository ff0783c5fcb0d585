//! Lists and fetches `salt://` files, and keeps copies in the minion's cache.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use brine_messages::limits::{MIB, PIECE};
use brine_messages::v1::{
    FileEntry, FileFacts, FileName, ListFiles, ReadFile, worker_request, worker_response,
};
use brine_sys::files::{self, At};
use brine_sys::paths::{AtomicFile, copy_with_checksum};
use brine_transport::tls::Fingerprint;

use super::client::{MasterClient, unexpected};
use super::streams::Download;
use crate::Result;
use crate::context::MinionContext;

/// How often to try to fetch a file that keeps changing on the master.
const TRIES: usize = 3;
/// A state streams a larger source to its destination, and keeps no copy in the cache.
const LARGEST_CACHED: u64 = 8 * MIB as u64;
/// A cached file that has not been used for this long is deleted.
const MAX_UNUSED: Duration = Duration::from_secs(30 * 86_400);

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

/// Every file and folder on the master whose path starts with `prefix`.
pub fn list(minion: &MinionContext, saltenv: &str, prefix: &str) -> Result<Vec<FileEntry>> {
    let mut client = MasterClient::open(minion)?;
    let mut entries = Vec::<FileEntry>::new();
    loop {
        let after = entries.last().map(|entry| entry.path.clone()).unwrap_or_default();
        let request = ListFiles {
            saltenv: format!("{saltenv:.200}"),
            prefix: format!("{prefix:.4096}"),
            after,
        };
        let worker_response::Body::Files(page) =
            client.request(worker_request::Body::ListFiles(request))?
        else {
            return Err(unexpected());
        };
        entries.extend(page.entries);
        if !page.more {
            return Ok(entries);
        }
    }
}

/// `None` if the master has no such file.
pub fn find(minion: &MinionContext, name: &FileName) -> Result<Option<FileFacts>> {
    match MasterClient::open(minion)?.request(worker_request::Body::FindFile(name.clone()))? {
        worker_response::Body::File(facts) => Ok(Some(facts)),
        _ => Ok(None),
    }
}

/// Reads the first `limit` bytes of a file into memory, and keeps no copy. `None` if there is no
/// such file.
pub fn read(minion: &MinionContext, name: &FileName, limit: u64) -> Result<Option<Vec<u8>>> {
    let mut master = MasterClient::open(minion)?;
    let read_from =
        |offset| worker_request::Body::ReadFile(ReadFile { name: Some(name.clone()), offset });
    // Most files fit in one piece, so with both requests at once they take one round trip.
    master.send(worker_request::Body::FindFile(name.clone()));
    master.send(read_from(0));
    let worker_response::Body::File(facts) = master.receive()? else { return Ok(None) };
    let worker_response::Body::Data(start) = master.receive()? else { return Err(unexpected()) };
    let size = facts.size.min(limit);
    let mut bytes = Vec::from(start);
    let rest = size.saturating_sub(PIECE as u64);
    Download::new(master, rest, |offset| read_from(PIECE as u64 + offset))
        .read_to_end(&mut bytes)
        .map_err(|error| error.to_string())?;
    if size == facts.size && Fingerprint::of(&bytes).0[..] != facts.sha256 {
        return Err(
            format!("salt://{} has changed while it was read: try again.", name.path).into()
        );
    }
    Ok(Some(bytes))
}

/// The cache's copy of a file on the master.
pub struct Cached {
    /// The copy has the original's file name. Only the minion's user may read and run it.
    pub path: PathBuf,
    /// The file had to be downloaded, as the copy was missing or out of date.
    pub is_new: bool,
}

/// Where the cache keeps a file, which this marks as used. For an HTTP URL, `saltenv` is empty.
///
/// Each file has a folder of its own, named by a hash. A mirror of the master's tree would break
/// when a file there becomes a folder.
pub fn place_in_cache(minion: &MinionContext, saltenv: &str, path: &str) -> PathBuf {
    let key = Fingerprint::of(format!("{saltenv}\0{path}").as_bytes()).hex();
    let folder = minion.cache("files").join(&key[..32]);
    let _ = File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
    let name = match path.split_once('?') {
        // The query of a URL may be a secret.
        Some((before_query, _)) if saltenv.is_empty() => before_query,
        _ => path,
    };
    folder.join(Path::new(name).file_name().unwrap_or("file".as_ref()))
}

/// Brings the cache's copy of a file up to date.
pub fn cache(minion: &MinionContext, name: &FileName) -> Result<Cached> {
    let path = place_in_cache(minion, &name.saltenv, &name.path);
    let is_new = fetch(minion, name, &path, AtomicFile::unsynced)?;
    if is_new {
        prune(minion);
    }
    Ok(Cached { path, is_new })
}

/// Like [`cache`], with the file's size and checksum already known, which saves a request.
pub fn cache_known(minion: &MinionContext, name: &FileName, facts: &FileFacts) -> Result<PathBuf> {
    let path = place_in_cache(minion, &name.saltenv, &name.path);
    if is_current(&path, facts) {
        return Ok(path);
    }
    // The file may have changed since `facts` were read, so after a failure start afresh.
    let client = MasterClient::open(minion)?;
    let saved = save(client, minion, name, facts, &path, AtomicFile::unsynced);
    if !saved.unwrap_or(false) {
        return Ok(cache(minion, name)?.path);
    }
    prune(minion);
    Ok(path)
}

/// Makes `path`, in the cache, a synced copy of the master's file. Returns whether `path` changed.
pub fn fetch_to(minion: &MinionContext, name: &FileName, path: &Path) -> Result<bool> {
    fetch(minion, name, path, std::convert::identity)
}

/// Returns whether `path` changed. `configure` says how the file is written.
fn fetch(
    minion: &MinionContext,
    name: &FileName,
    path: &Path,
    configure: fn(AtomicFile) -> AtomicFile,
) -> Result<bool> {
    let url = format!("salt://{:.200}", name.path);
    for _ in 0..TRIES {
        let mut client = MasterClient::open(minion)?;
        let worker_response::Body::File(facts) =
            client.request(worker_request::Body::FindFile(name.clone()))?
        else {
            return Err(format!(
                "There is no file {url} in the environment {:.80}: cp.list_master lists them.",
                name.saltenv
            )
            .into());
        };
        if is_current(path, &facts) {
            return Ok(false);
        }
        if save(client, minion, name, &facts, path, configure)? {
            return Ok(true);
        }
    }
    Err(format!("{url} has changed on the master each time that it was fetched.").into())
}

/// Returns false, and writes nothing, if the master's file no longer has these facts.
fn save(
    client: MasterClient,
    minion: &MinionContext,
    name: &FileName,
    facts: &FileFacts,
    path: &Path,
    configure: fn(AtomicFile) -> AtomicFile,
) -> Result<bool> {
    files::create_private_dir(&minion.cache(""))?;
    files::create_private_dir(path.parent().unwrap_or(path))?;
    let atomic_file = AtomicFile::at(path).map(configure).at("create", path)?;
    match atomic_file.write(0o700, |file| download(client, name, facts, file)) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(false),
        result => {
            Ok(result.map(|()| true).at("fetch", format!("salt://{:.200}", name.path).as_ref())?)
        }
    }
}

fn pieces(client: MasterClient<'_>, name: &FileName, size: u64) -> impl Read {
    Download::new(client, size, |offset| {
        worker_request::Body::ReadFile(ReadFile { name: Some(name.clone()), offset })
    })
}

/// Fails with `InvalidData` if the downloaded bytes do not have the checksum in `facts`.
fn download(
    client: MasterClient,
    name: &FileName,
    facts: &FileFacts,
    to: impl Write,
) -> io::Result<()> {
    let (_, checksum) = copy_with_checksum(pieces(client, name, facts.size), to)?;
    if checksum[..] == facts.sha256 { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// A file on the master that is too large to keep a second copy of, so it bypasses the cache.
#[derive(Clone)]
pub struct LargeFile {
    minion: MinionContext,
    name: FileName,
    facts: FileFacts,
}

impl LargeFile {
    /// `None` if the file is small, or is in the cache already.
    pub fn of(minion: &MinionContext, name: &FileName, facts: &FileFacts) -> Option<Self> {
        let is_cached = || is_current(&place_in_cache(minion, &name.saltenv, &name.path), facts);
        (facts.size > LARGEST_CACHED && !is_cached()).then(|| Self {
            minion: minion.clone(),
            name: name.clone(),
            facts: facts.clone(),
        })
    }

    /// Downloads the file. Fails with `InvalidData` if the file has changed on the master.
    pub fn write(&self, to: &File) -> io::Result<()> {
        let client = MasterClient::open(&self.minion).map_err(io::Error::other)?;
        download(client, &self.name, &self.facts, EarlySync { file: to, unsynced: 0 })
    }

    /// Puts the file in the cache after all, for a caller that must read it twice.
    pub fn cache(&self) -> Result<PathBuf> {
        cache_known(&self.minion, &self.name, &self.facts)
    }
}

/// Starts writing to disk during the download, so that the final sync has less to wait for.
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

/// Whether the file at `path` has the size and the checksum in `facts`.
fn is_current(path: &Path, facts: &FileFacts) -> bool {
    let is_same = |file: File| {
        Ok(file.metadata()?.len() == facts.size
            && copy_with_checksum(file, io::sink())?.1[..] == facts.sha256)
    };
    File::open(path).and_then(is_same).unwrap_or(false)
}

/// Deletes cached files that have not been used for a while. That reads the whole cache, so a
/// process does it only once, however many files it fetches.
pub fn prune(minion: &MinionContext) {
    static PRUNED: Once = Once::new();
    PRUNED.call_once(|| delete_unused(minion));
}

fn delete_unused(minion: &MinionContext) {
    let Ok(entries) = fs::read_dir(minion.cache("files")) else { return };
    for entry in entries.flatten() {
        let last_used = entry.metadata().and_then(|metadata| metadata.modified());
        if last_used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_UNUSED)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
