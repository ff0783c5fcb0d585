//! The file server: the trees of `file_roots`, by environment. An earlier root hides a later one's file.

mod links;
mod listing;
mod pages;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use brine_messages::limits::{FILES_AT_ONCE, PIECE};
use brine_messages::v1::{
    FileFacts, FileName, FindFiles, Findings, Module, Nothing, TreeFacts, WorkerResponse,
    worker_request, worker_response,
};
use brine_sys::paths::{Checksum, copy_summed};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use crate::extensions;
pub use links::is_version_control;
use links::{LEADS_OUT, Real, Target};
use pages::Unfinished;

const MAX_CHECKSUMS: usize = 10_000;
/// A file that has changed this lately could change again and keep its times.
const SETTLED_SECONDS: i64 = 2;

/// The device, the inode, the size and the time of the last change.
type Stamp = (u64, u64, u64, i64, i64);

/// Whether the config hides a path. The error is why that cannot be told.
type Ignore = Box<dyn Fn(&str) -> Result<bool, String> + Send + Sync>;

pub struct Roots {
    environments: BTreeMap<String, Vec<PathBuf>>,
    ignore: Option<Ignore>,
    unfinished: Unfinished,
    /// The roots that have been there. One that is gone is an error, and not an empty folder.
    seen: Mutex<BTreeSet<PathBuf>>,
    /// Each has a lock of its own, so that a file which many minions want is read once.
    checksums: Mutex<HashMap<Stamp, Arc<Mutex<Option<Checksum>>>>>,
}

pub fn read_piece(mut file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut data = Vec::with_capacity(PIECE);
    file.seek(SeekFrom::Start(offset))?;
    file.take(PIECE as u64).read_to_end(&mut data)?;
    Ok(data)
}

fn unserved(FileName { path, .. }: &FileName, error: io::Error) -> String {
    format!("The file server cannot serve salt://{path:.200}: {error}.")
}

impl Roots {
    pub fn new(environments: BTreeMap<String, Vec<PathBuf>>) -> Self {
        Self {
            environments,
            ignore: None,
            unfinished: Unfinished::default(),
            seen: Mutex::default(),
            checksums: Mutex::default(),
        }
    }

    /// Neither lists nor serves the paths that `matches`.
    pub fn ignoring(
        self,
        matches: impl Fn(&str) -> Result<bool, String> + Send + Sync + 'static,
    ) -> Self {
        Self { ignore: Some(Box::new(matches)), ..self }
    }

    /// Answers an ask about files. It may block for as long as the disk does.
    pub fn answer(&self, ask: worker_request::Body) -> worker_response::Body {
        let told = match ask {
            worker_request::Body::ListFiles(list) => {
                (self.page(&list).map(worker_response::Body::Files))
                    .map_err(|error| format!("The file server cannot list its files: {error}."))
            }
            worker_request::Body::FindFile(name) => self.find(&name, true).ok_or_else(String::new),
            worker_request::Body::FindFiles(FindFiles { names }) => {
                let names = names.iter().take(FILES_AT_ONCE).enumerate();
                let answers = names
                    .map(|(at, name)| WorkerResponse { id: 0, body: self.find(name, at == 0) });
                Ok(worker_response::Body::Findings(Findings { answers: answers.collect() }))
            }
            worker_request::Body::ReadFile(read) => {
                let name = read.name.unwrap_or_default();
                let file = self.open(&name).and_then(|file| file.ok_or(ErrorKind::NotFound.into()));
                let data = file.and_then(|file| read_piece(&file, read.offset));
                data.map(|data| worker_response::Body::Data(data.into()))
                    .map_err(|error| unserved(&name, error))
            }
            worker_request::Body::GetTree(_) => Ok(worker_response::Body::Tree(TreeFacts {
                environments: self.environments(),
                ..TreeFacts::default()
            })),
            _ => Err("This function needs a master.".into()),
        };
        told.unwrap_or_else(worker_response::Body::Error)
    }

    pub fn environments(&self) -> Vec<String> {
        self.environments.keys().cloned().collect()
    }

    /// What `_modules/` of the environment `base` has for a function.
    pub fn module(&self, function: &str) -> Option<Module> {
        let entries = match self.list("base", &extensions::module_prefix(function)) {
            Ok(entries) => entries,
            Err(_) if !self.environments.contains_key("base") => return None,
            Err(error) => {
                let obstacle = format!("the master cannot look in _modules: {error}.");
                return Some(Module { obstacle, ..Module::default() });
            }
        };
        extensions::module_of(function, &entries.into_values().collect::<Vec<_>>())
    }

    /// Those that exist, each with its path as the config has it.
    fn roots(&self, saltenv: &str) -> io::Result<Vec<(&Path, Real)>> {
        let paths = (self.environments.get(saltenv)).ok_or_else(|| {
            io::Error::other(format!("file_roots has no environment {saltenv:.80}"))
        })?;
        let mut roots = Vec::new();
        for path in paths {
            let real = Real::of_root(path)?;
            let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
            match (real, seen.contains(path)) {
                (Some(real), was_there) => {
                    seen.extend((!was_there).then(|| path.clone()));
                    roots.push((path.as_path(), real));
                }
                (None, false) => {}
                (None, true) => {
                    return Err(io::Error::other(format!(
                        "the root {} is gone: bring it back, or if that is meant, make it an empty folder",
                        path.display()
                    )));
                }
            }
        }
        Ok(roots)
    }

    /// Salt matches the relative path when it lists, and the absolute one when it serves. Here
    /// either hides a file from both, so that what is listed is just what is served.
    fn is_ignored(&self, root: &Path, path: &str) -> io::Result<bool> {
        let Some(matches) = &self.ignore else { return Ok(false) };
        let matches = |path: &str| matches(path).map_err(io::Error::other);
        Ok(matches(path)? || matches(&root.join(path).to_string_lossy())?)
    }

    /// `None` if no root has a regular file there that may be served.
    pub fn open(&self, FileName { saltenv, path }: &FileName) -> io::Result<Option<File>> {
        let path = links::normalize(path)?;
        for (configured, root) in self.roots(saltenv)? {
            if self.is_ignored(configured, &path)? {
                continue;
            }
            match self.resolve(root, &path)? {
                Target::Inside(real) if real.metadata.is_file() => return open_file(&real),
                Target::Outside { .. } => return Err(io::Error::other(LEADS_OUT)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Unless it `is_needed`, `None` stands for a large file whose checksum is not known yet.
    fn find(&self, name: &FileName, is_needed: bool) -> Option<worker_response::Body> {
        let facts = |file| Ok(self.facts(file, is_needed)?.map(worker_response::Body::File));
        let absent = Some(worker_response::Body::Done(Nothing {}));
        let found = self.open(name).and_then(|file| file.map_or(Ok(absent), facts));
        found.unwrap_or_else(|error| Some(worker_response::Body::Error(unserved(name, error))))
    }

    fn facts(&self, file: File, is_needed: bool) -> io::Result<Option<FileFacts>> {
        let it = file.metadata()?;
        let now =
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs() as i64);
        let slot: Arc<Mutex<_>> = match (now - it.ctime()).abs() < SETTLED_SECONDS {
            true => Arc::default(),
            false => self.slot((it.dev(), it.ino(), it.size(), it.ctime(), it.ctime_nsec())),
        };
        let is_known = || slot.try_lock().is_ok_and(|checksum| checksum.is_some());
        if !is_needed && it.size() > PIECE as u64 && !is_known() {
            return Ok(None);
        }
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let checksum = match *slot {
            Some(checksum) => checksum,
            None => *slot.insert(copy_summed(file.take(it.size()), io::sink())?.1),
        };
        Ok(Some(FileFacts {
            size: it.size(),
            sha256: checksum.to_vec().into(),
            mode: Some(it.mode() & 0o777),
        }))
    }

    fn slot(&self, stamp: Stamp) -> Arc<Mutex<Option<Checksum>>> {
        let mut checksums = self.checksums.lock().unwrap_or_else(PoisonError::into_inner);
        if checksums.len() == MAX_CHECKSUMS {
            checksums.clear();
        }
        checksums.entry(stamp).or_default().clone()
    }
}

/// Beneath its root, in case a link has taken the place of a folder since the path was resolved.
fn open_file(Real { root, path, .. }: &Real) -> io::Result<Option<File>> {
    // Opening a FIFO would otherwise wait for a writer.
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let relative = path.strip_prefix(root).map_err(io::Error::other)?;
    let file = Dir::open_ambient_dir(root, ambient_authority())?.open_with(relative, &options)?;
    Ok(file.metadata()?.is_file().then(|| file.into_std()))
}
