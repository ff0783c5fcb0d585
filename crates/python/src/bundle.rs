//! A copy of one environment's Python, with an index of what each file may provide.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use brine_exec::context::MinionContext;
use brine_exec::master::client::{MasterClient, unexpected};
use brine_exec::master::fetch;
use brine_exec::{Failure, Result};
use brine_fileserver::python::{self, PythonFile};
use brine_messages::Fingerprint;
use brine_messages::v1::{FileName, GetPython, PythonTree, worker_request, worker_response};
use brine_sys::files::At;
use serde::{Deserialize, Serialize};

use crate::cache::{self, Cache};

const INDEX: &str = "index.json";

#[derive(Deserialize, Serialize)]
pub struct Bundle {
    #[serde(skip)]
    pub(crate) folder: PathBuf,
    /// The modules and packages, in the order of their paths.
    pub files: Vec<PythonFile>,
    /// The SHA-256 of every file, in hex, by its path. That includes the parts of packages.
    pub checksums: BTreeMap<String, String>,
}

fn request(minion: &MinionContext, saltenv: &str) -> Result<Vec<PythonTree>> {
    let request = worker_request::Body::GetPython(GetPython { saltenv: saltenv.into() });
    match MasterClient::open(minion)?.request(request)? {
        worker_response::Body::Python(found) => Ok(found.trees),
        _ => Err(unexpected()),
    }
}

/// The environments that have any Python.
pub fn trees_with_python(minion: &MinionContext) -> Result<Vec<PythonTree>> {
    request(minion, "")
}

/// Whether a bundle that the cache has from an earlier run declares this function.
pub fn was_declared(cache_folder: &Path, function: &str) -> bool {
    let declares = |file: &PythonFile| file.folder() == python::MODULES && file.declares(function);
    let folders = brine_sys::files::file_names(cache_folder).map(|name| cache_folder.join(name));
    folders.filter_map(|folder| Bundle::open(folder).ok()).any(|it| it.files.iter().any(declares))
}

/// Another release may index the same files differently.
fn folder_name(digest: &str) -> String {
    format!("tree-{digest}-{}", env!("HOST_DIGEST"))
}

impl Bundle {
    /// Downloads the environment's Python, unless the cache has it.
    pub fn fetch(minion: &MinionContext, cache: &Cache, tree: &PythonTree) -> Result<Self> {
        let fetch = || {
            Self::open(match cache.find(&folder_name(&tree.digest))? {
                Some(folder) => folder,
                None => cache.add(|folder| download(minion, &tree.saltenv, folder))?,
            })
        };
        fetch().map_err(|failure: Failure| {
            format!("The Python of the environment {} is unusable: {failure}", tree.saltenv).into()
        })
    }

    fn open(folder: PathBuf) -> Result<Self> {
        let path = folder.join(INDEX);
        let index = fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
        Ok(Self { folder, ..index.at("read", &path)? })
    }

    /// The text of one of the bundle's files.
    pub fn source(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(path)).unwrap_or_default()).into()
    }
}

/// Returns the folder's name. That comes from what was fetched, as the tree may change meanwhile.
fn download(minion: &MinionContext, saltenv: &str, folder: &Path) -> Result<String> {
    let tree = request(minion, saltenv)?.pop().unwrap_or_default();
    if !tree.error.is_empty() {
        return Err(tree.error.into());
    }
    let mut files = Vec::new();
    let mut checksums = Vec::new();
    for path in tree.files {
        let name = FileName { saltenv: saltenv.into(), path: path.clone() };
        let Some(contents) = fetch::read(minion, &name, python::MAX_BYTES)? else { continue };
        cache::write(&folder.join(&path), &contents)?;
        files.extend(PythonFile::scan(&path, &contents));
        checksums.push((path, Fingerprint::of(&contents)));
    }
    let digest = python::digest(checksums.iter().map(|(path, sum)| (&**path, &sum.0[..])));
    let checksums = checksums.into_iter().map(|(path, sum)| (path, sum.hex())).collect();
    let index = serde_json::json!(Bundle { folder: PathBuf::new(), files, checksums });
    cache::write(&folder.join(INDEX), index.to_string().as_bytes())?;
    Ok(folder_name(&digest))
}
