//! Reads the config files of one role, and remembers the file and line at which each key was set.
//!
//! The code for each setting takes its key with [`Settings::take`]. The keys that are left at the
//! end are unknown to Brine, and give a warning or an error.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use brine_sls::suggest;
use brine_sls::yaml::{self, Key, Kind, Node};

use crate::{ConfigError, DEFAULT_DIR, salt_keys};

const MAX_FILE: u64 = 1 << 20;

struct Setting {
    /// `FILE:LINE`.
    location: String,
    node: Node,
}

pub struct Settings {
    role: &'static str,
    main_file: PathBuf,
    /// The keys that are set in the files, and have not been taken yet.
    unread: BTreeMap<String, Setting>,
    /// Every key that has been taken, with its `FILE:LINE` if it was set.
    known: BTreeMap<&'static str, Option<String>>,
    opts: serde_json::Map<String, serde_json::Value>,
    misspelling_warnings: Vec<String>,
}

fn error(location: impl ToString, message: impl ToString) -> ConfigError {
    ConfigError { location: location.to_string(), message: message.to_string(), forbidden: false }
}

fn unreadable(path: &Path, cause: &std::io::Error) -> ConfigError {
    let forbidden = cause.kind() == ErrorKind::PermissionDenied;
    let advice = if forbidden { "; run as root, or as the user that owns it" } else { "" };
    ConfigError { forbidden, ..error(path.display(), format!("cannot read it: {cause}{advice}")) }
}

/// Reads a YAML file of `key: value` lines. A missing file counts as an empty one.
pub fn read_map(file: &Path) -> Result<Vec<(Key, Node)>, ConfigError> {
    let mut bytes = Vec::new();
    match File::open(file).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 > MAX_FILE => {
            return Err(error(file.display(), "a config file may hold 1 MiB at most"));
        }
        Ok(_) => {}
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(cause) => return Err(unreadable(file, &cause)),
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| error(file.display(), "this is not UTF-8 text: save it as UTF-8"))?;
    let error_at = |line: usize, message: &str| {
        let message = yaml::false_space_near(&text, line)
            .map_or_else(|| message.to_owned(), |space| format!("{message}; {space}"));
        error(format!("{}:{line}", file.display()), message)
    };
    let document = yaml::parse(&text).map_err(|cause| error_at(cause.line, &cause.message))?;
    match document.kind {
        Kind::Map(entries) => Ok(entries),
        _ if document.is_null() => Ok(Vec::new()),
        _ => Err(error_at(
            document.line,
            "write lines of `key: value`, with a space after the colon",
        )),
    }
}

impl Settings {
    /// Reads `ROLE` and then `ROLE.d/*.conf` in order. A later file's key wins.
    pub fn read(dir: &Path, role: &'static str) -> Result<Self, ConfigError> {
        if !dir.is_dir() && dir != Path::new(DEFAULT_DIR) {
            let message =
                format!("this is not a folder: -c takes the folder that holds the file `{role}`");
            return Err(error(dir.display(), message));
        }
        let extras = dir.join(format!("{role}.d"));
        let mut files: Vec<PathBuf> = match fs::read_dir(&extras) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            Err(cause) => return Err(unreadable(&extras, &cause)),
        };
        files.retain(|file| file.extension().is_some_and(|extension| extension == "conf"));
        files.sort();

        let main_file = dir.join(role);
        let mut settings = Self {
            role,
            main_file: main_file.clone(),
            unread: BTreeMap::new(),
            known: BTreeMap::new(),
            opts: serde_json::Map::new(),
            misspelling_warnings: Vec::new(),
        };
        for file in [main_file].iter().chain(&files) {
            settings.add(file)?;
        }
        Ok(settings)
    }

    fn add(&mut self, file: &Path) -> Result<(), ConfigError> {
        for (key, node) in read_map(file)? {
            if !["join_token", "store"].contains(&key.name.as_str()) {
                self.opts.insert(key.name.clone(), node.to_json());
            }
            self.unread.insert(
                key.name,
                Setting { location: format!("{}:{}", file.display(), key.line), node },
            );
        }
        Ok(())
    }

    /// Reads one key. A key with no value counts as not set.
    pub fn take<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&Node) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        let setting = self.unread.remove(key).filter(|setting| !setting.node.is_null());
        self.known.insert(key, setting.as_ref().map(|setting| setting.location.clone()));
        let value = setting.map(|setting| read(&setting.node)).transpose();
        value.map_err(|message| self.error_at(key, format!("{key}: {message}")))
    }

    /// An error at the line of a key that has been taken. If the key was not set, the error names
    /// the main file.
    pub fn error_at(&self, key: &str, message: impl ToString) -> ConfigError {
        match self.known.get(key) {
            Some(Some(location)) => error(location, message),
            _ => error(self.main_file.display(), message),
        }
    }

    /// The warnings of [`finish`](Self::finish) about unknown keys that resemble a known one.
    pub fn misspelling_warnings(&self) -> &[String] {
        &self.misspelling_warnings
    }

    pub fn role(&self) -> &'static str {
        self.role
    }

    /// The folder of the config files.
    pub fn dir(&self) -> PathBuf {
        self.main_file.with_file_name("")
    }

    /// Each key that has not been taken, with its `FILE:LINE` and its value.
    pub fn unread(&self) -> impl Iterator<Item = (&str, &str, &Node)> {
        self.unread.iter().map(|(key, setting)| (&**key, &*setting.location, &setting.node))
    }

    /// Checks the keys that have not been taken. Each is an error if it is an unsupported key of
    /// Salt's, and otherwise a warning.
    pub fn finish(&mut self) -> Result<Rest, ConfigError> {
        let dir = self.dir();
        let mut warnings = Vec::new();
        let is_set = !self.unread.is_empty() || self.known.values().any(Option::is_some);
        let is_missing = !is_set && !self.main_file.is_file() && dir != Path::new(DEFAULT_DIR);
        let missing_file = is_missing.then(|| {
            format!(
                "{} has no file `{}`, so every setting has its default",
                dir.display(),
                self.role
            )
        });
        warnings.extend(missing_file.clone());
        for (key, Setting { location, node }) in &self.unread {
            if let Some(instead) = salt_keys::unsupported(self.role, key, node) {
                return Err(error(location, format!("Brine does not support `{key}`: {instead}")));
            }
            let meant = salt_keys::renamed(key).filter(|name| self.known.contains_key(name));
            let meant = meant.or_else(|| suggest::closest(key, self.known.keys().copied()));
            let advice = match meant {
                Some(known) => format!(": did you mean `{known}`?"),
                None => String::new(),
            };
            // A minion's templates see all of its config, so an unknown key may still be in use.
            let effect = match self.role {
                "minion" => {
                    "is not a setting of Brine's, so only `config.get` and templates see it"
                }
                _ => "has no effect in Brine",
            };
            let warning = format!("{location}: the key {key:?} {effect}{advice}");
            if meant.is_some() {
                self.misspelling_warnings.push(warning.clone());
            }
            warnings.push(warning);
        }
        Ok(Rest { opts: std::mem::take(&mut self.opts), warnings, missing_file })
    }
}

/// What [`Settings::finish`] leaves for the fields of the same names in `CommonConfig`.
pub struct Rest {
    pub opts: serde_json::Map<String, serde_json::Value>,
    pub warnings: Vec<String>,
    pub missing_file: Option<String>,
}
