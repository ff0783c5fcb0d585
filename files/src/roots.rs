//! The file server: the trees of `file_roots`, by environment. An earlier root hides a later one's file.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use brine_proto::limits::{FILES_AT_ONCE, MIB, PIECE};
use brine_proto::v1::{
    FileEntry, FileFacts, FileList, FileName, FindFiles, Findings, ListFiles, Module, Nothing,
    Told, TreeFacts, ask, told,
};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt as _, OpenOptions, OpenOptionsExt};

use crate::{Checksum, copy_summed, extensions};

const MAX_LISTED: usize = 200_000;
const MAX_DEPTH: usize = 64;
const MAX_CHECKSUMS: usize = 10_000;
/// A file that has changed this lately could change again and keep its times.
const SETTLED_SECONDS: i64 = 2;

/// The device, the inode, the size and the time of the last change.
type Stamp = (u64, u64, u64, i64, i64);

pub struct Roots {
    environments: BTreeMap<String, Vec<PathBuf>>,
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

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl Roots {
    pub fn new(environments: BTreeMap<String, Vec<PathBuf>>) -> Self {
        Self { environments, checksums: Mutex::default() }
    }

    /// Answers an ask about files. It may block for as long as the disk does.
    pub fn answer(&self, ask: ask::Body) -> told::Body {
        let told = match ask {
            ask::Body::ListFiles(list) => (self.page(&list).map(told::Body::Files))
                .map_err(|error| format!("The file server cannot list its files: {error}.")),
            ask::Body::FindFile(name) => self.find(&name, true).ok_or_else(String::new),
            ask::Body::FindFiles(FindFiles { names }) => {
                let names = names.iter().take(FILES_AT_ONCE).enumerate();
                let answers =
                    names.map(|(at, name)| Told { id: 0, body: self.find(name, at == 0) });
                Ok(told::Body::Findings(Findings { answers: answers.collect() }))
            }
            ask::Body::ReadFile(read) => {
                let name = read.name.unwrap_or_default();
                let file = self.open(&name).and_then(|file| file.ok_or(ErrorKind::NotFound.into()));
                let data = file.and_then(|file| read_piece(&file, read.offset));
                data.map(|data| told::Body::Data(data.into()))
                    .map_err(|error| unserved(&name, error))
            }
            ask::Body::GetTree(_) => Ok(told::Body::Tree(TreeFacts {
                environments: self.environments(),
                ..TreeFacts::default()
            })),
            _ => Err("This function needs a master.".into()),
        };
        told.unwrap_or_else(told::Body::Error)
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

    /// Those that exist.
    fn roots(&self, saltenv: &str) -> io::Result<Vec<Dir>> {
        let paths = (self.environments.get(saltenv)).ok_or_else(|| {
            io::Error::other(format!("file_roots has no environment {saltenv:.80}"))
        })?;
        let opened = paths.iter().map(|path| {
            Dir::open_ambient_dir(path, ambient_authority()).map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            })
        });
        opened.filter(|root| !root.as_ref().is_err_and(is_absent)).collect()
    }

    pub fn open(&self, FileName { saltenv, path }: &FileName) -> io::Result<Option<File>> {
        // Opening a FIFO would otherwise wait for a writer.
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        for root in self.roots(saltenv)? {
            match root.open_with(path, &options) {
                Ok(file) if file.metadata()?.is_file() => return Ok(Some(file.into_std())),
                Err(error)
                    if error.kind() == ErrorKind::PermissionDenied
                        && error.raw_os_error().is_none() =>
                {
                    return Err(io::Error::other(
                        "it leads out of its root, by `..` or a link that is absolute or points outside",
                    ));
                }
                Err(error) if !is_absent(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Unless it `is_needed`, `None` stands for a large file whose checksum is not known yet.
    fn find(&self, name: &FileName, is_needed: bool) -> Option<told::Body> {
        let facts = |file| Ok(self.facts(file, is_needed)?.map(told::Body::File));
        let absent = Some(told::Body::Done(Nothing {}));
        let found = self.open(name).and_then(|file| file.map_or(Ok(absent), facts));
        found.unwrap_or_else(|error| Some(told::Body::Error(unserved(name, error))))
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

    fn page(&self, list: &ListFiles) -> io::Result<FileList> {
        let all = self.list(&list.saltenv, &list.prefix)?;
        let mut rest = all.into_values().filter(|entry| entry.path > list.after).peekable();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while let Some(entry) = rest.next_if(|_| bytes < MIB / 4) {
            bytes += entry.path.len() + 8;
            entries.push(entry);
        }
        Ok(FileList { entries, more: rest.peek().is_some() })
    }

    pub fn list(&self, saltenv: &str, prefix: &str) -> io::Result<BTreeMap<String, FileEntry>> {
        let mut walk = Walk { prefix, found: BTreeMap::new(), above: Vec::new() };
        self.roots(saltenv)?.iter().try_for_each(|root| walk.folder(root, ""))?;
        Ok(walk.found)
    }
}

struct Walk<'a> {
    prefix: &'a str,
    found: BTreeMap<String, FileEntry>,
    /// The folders that hold the one being read, so that a link to any of them is no loop.
    above: Vec<(u64, u64)>,
}

impl Walk<'_> {
    /// `folder` is empty, or ends with a slash. What could not be served is left out.
    fn folder(&mut self, root: &Dir, folder: &str) -> io::Result<()> {
        let dir = root.open_dir(format!("./{folder}"))?;
        let it = dir.dir_metadata()?;
        if self.above.contains(&(it.dev(), it.ino())) || self.above.len() == MAX_DEPTH {
            return Ok(());
        }
        self.above.push((it.dev(), it.ino()));
        for entry in dir.entries()? {
            let Ok(name) = entry?.file_name().into_string() else { continue };
            let path = format!("{folder}{name}");
            let (inside, is_wanted) = (format!("{path}/"), path.starts_with(self.prefix));
            if !is_wanted && !self.prefix.starts_with(&inside) {
                continue;
            }
            let Some(it) = root.metadata(&path).ok().filter(|it| it.is_file() || it.is_dir())
            else {
                continue;
            };
            if it.is_dir() {
                match self.folder(root, &inside) {
                    Err(error)
                        if error.kind() == ErrorKind::PermissionDenied || is_absent(&error) => {}
                    result => result?,
                }
            }
            if is_wanted {
                let entry = FileEntry {
                    path: path.clone(),
                    is_folder: it.is_dir(),
                    is_executable: it.mode() & 0o111 != 0,
                };
                self.found.entry(path).or_insert(entry);
            }
            if self.found.len() > MAX_LISTED {
                return Err(io::Error::other(format!(
                    "there are more than {MAX_LISTED}, so give a prefix"
                )));
            }
        }
        self.above.pop();
        Ok(())
    }
}
