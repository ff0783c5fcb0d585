//! Tells minions what Python each environment has, and which functions that may provide.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};

use brine_messages::v1::{FileFacts, FileName, GetPython, Module, PythonTree, PythonTrees};

use super::Roots;
use crate::extensions;
use crate::local::MAX_READ;
use crate::python::{self, FOLDERS, MAX_BYTES, MAX_FILES, MODULES, PythonFile};

/// What each file provides, by its path and checksum, so that a job reads no unchanged source.
#[derive(Default)]
pub struct ScanCache(Mutex<HashMap<PathAndChecksum, Option<PythonFile>>>);

type PathAndChecksum = (String, Vec<u8>);

impl Roots {
    /// What `_modules/` has for a function: a program in `base`, or Python in any environment.
    pub fn module(&self, function: &str) -> Option<Module> {
        let program = self.program(function);
        let mut environments = self.environments.keys();
        if !environments.any(|saltenv| self.may_have_function(saltenv, function)) {
            return program;
        }
        // Only a minion that does not know `may_be_python` shows this reason.
        let too_old = || Module {
            unavailable_reason: "it is in a Python module: upgrade this minion, which runs none."
                .into(),
            ..Module::default()
        };
        Some(Module { may_be_python: true, ..program.unwrap_or_else(too_old) })
    }

    fn program(&self, function: &str) -> Option<Module> {
        let entries = match self.list("base", &extensions::module_prefix(function)) {
            Ok(entries) => entries,
            Err(_) if !self.environments.contains_key("base") => return None,
            Err(error) => {
                let unavailable_reason = format!("the master cannot look in _modules: {error}.");
                return Some(Module { unavailable_reason, ..Module::default() });
            }
        };
        extensions::module_of(function, &entries.into_values().collect::<Vec<_>>())
    }

    fn may_have_function(&self, saltenv: &str, function: &str) -> bool {
        let listed = self.list(saltenv, &format!("{MODULES}/")).unwrap_or_default();
        listed.into_keys().filter(|path| python::module_name(path).is_some()).any(|path| {
            let name = FileName { saltenv: saltenv.into(), path };
            let Some(facts) = self.facts(&name) else { return false };
            let key = (name.path.clone(), facts.sha256.to_vec());
            let declares =
                |file: &Option<PythonFile>| file.as_ref().is_some_and(|it| it.declares(function));
            let cache = || self.scans.0.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(is_declared) = cache().get(&key).map(declares) {
                return is_declared;
            }
            let mut source = Vec::new();
            let Ok(Some(file)) = self.open(&name) else { return false };
            let Ok(_) = file.take(MAX_READ).read_to_end(&mut source) else { return false };
            let scanned = PythonFile::scan(&name.path, &source);
            let is_declared = declares(&scanned);
            let mut cache = cache();
            if cache.len() == MAX_FILES {
                cache.clear();
            }
            cache.insert(key, scanned);
            is_declared
        })
    }

    /// `None` for a file that cannot be served, such as a dangling link.
    fn facts(&self, name: &FileName) -> Option<FileFacts> {
        self.checksums.facts(self.open(name).ok()??, false).ok()?
    }

    pub(super) fn python(&self, GetPython { saltenv: wanted }: &GetPython) -> PythonTrees {
        let environments = self.environments.keys().filter(|it| wanted.is_empty() || *it == wanted);
        let tree = |saltenv: &String| {
            let saltenv = saltenv.clone();
            let files = match self.python_files(&saltenv) {
                Ok(files) => files,
                Err(error) => {
                    return Some(PythonTree {
                        saltenv,
                        error: error.to_string(),
                        ..Default::default()
                    });
                }
            };
            files.iter().any(|(path, _)| path.ends_with(".py")).then(|| PythonTree {
                saltenv,
                digest: python::digest(files.iter().map(|(path, it)| (&**path, &it.sha256[..]))),
                files: files
                    .into_iter()
                    .filter(|_| !wanted.is_empty())
                    .map(|(path, _)| path)
                    .collect(),
                error: String::new(),
            })
        };
        PythonTrees { trees: environments.filter_map(tree).collect() }
    }

    /// In the order of their paths.
    fn python_files(&self, saltenv: &str) -> io::Result<Vec<(String, FileFacts)>> {
        let mut files = Vec::new();
        let mut bytes = 0;
        for folder in FOLDERS {
            let entries = self.list(saltenv, &format!("{folder}/"))?;
            // Some trees keep their pillar's SLS files in a folder `_pillar`.
            if !entries.keys().any(|path| path.ends_with(".py")) {
                continue;
            }
            for entry in entries.into_values().filter(python::is_part) {
                let name = FileName { saltenv: saltenv.into(), path: entry.path };
                let Some(facts) = self.facts(&name) else { continue };
                bytes += facts.size;
                files.push((name.path, facts));
                if files.len() > MAX_FILES || bytes > MAX_BYTES {
                    return Err(io::Error::other(format!(
                        "{} may hold {MAX_FILES} files and {} MiB in all",
                        FOLDERS.join(", "),
                        MAX_BYTES >> 20
                    )));
                }
            }
        }
        Ok(files)
    }
}
