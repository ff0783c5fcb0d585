//! The `.repo` files of dnf and yum. Each is an INI file with a section for each repository.

use std::path::PathBuf;

use brine_module_api::disk::Text;
use brine_module_api::state::plan::Result;
use brine_sls::{Keywords, python};
use serde_json::Value as Json;

use super::files_in;
use crate::ini::provider::Ini;

const FOLDER: &str = "/etc/yum.repos.d";

/// A `.repo` file. Changes to it are made in memory.
pub struct RepoFile {
    pub path: PathBuf,
    ini: Ini<'static>,
}

impl RepoFile {
    fn new(path: PathBuf, text: Text) -> Self {
        Self { path, ini: Ini::new(text, "=", false) }
    }

    /// A file that is missing counts as empty.
    pub fn read(path: PathBuf) -> Result<Self> {
        let text = Text::read(&path)?.unwrap_or_default();
        Ok(Self::new(path, text))
    }

    pub fn read_all() -> Result<Vec<Self>> {
        let paths = files_in(FOLDER, ".repo").into_iter();
        paths.map(|path| Text::read_existing(&path).map(|text| Self::new(path, text))).collect()
    }

    pub fn text(&self) -> &Text {
        self.ini.text()
    }

    pub fn has(&self, id: &str) -> bool {
        self.ini.sections().any(|section| section == id)
    }

    /// Whether the file defines no repository.
    pub fn is_empty(&self) -> bool {
        self.ini.sections().next().is_none()
    }

    /// Sets these options of a repository, and keeps its others. Returns whether anything changed.
    pub fn set(&mut self, id: &str, mut options: Keywords) -> bool {
        for value in options.values_mut() {
            match value {
                Json::Bool(flag) => *value = u8::from(*flag).into(),
                Json::Array(items) => {
                    *value = items.iter().map(python::text).collect::<Vec<_>>().join(" ").into()
                }
                _ => {}
            }
        }
        !self.ini.set(Some(id), &options, false).is_empty()
    }

    /// Returns whether the file had the repository.
    pub fn remove(&mut self, id: &str) -> bool {
        self.ini.remove_section(id)
    }
}

/// The file for a new repository, unless the user names one.
pub fn default_path(id: &str) -> PathBuf {
    format!("{FOLDER}/{id}.repo").into()
}

pub fn check_id(id: &str) -> Result<()> {
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)) {
        return Err("The id of a repository has letters, digits, `-`, `_`, `.` and `:`.".into());
    }
    Ok(())
}
