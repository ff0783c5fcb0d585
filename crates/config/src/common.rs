//! The settings that both roles have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tracing::level_filters::LevelFilter;

use crate::settings::{Rest, Settings};
use crate::{ConfigError, FileIgnore, PillarConfig, PythonConfig, values};

/// The settings that the master and the minion both have.
#[derive(Clone, Debug)]
pub struct CommonConfig {
    /// The folder of the master's store, or of the minion's journal.
    pub data_dir: PathBuf,
    /// The folder of the sockets. A minion whose disk is full also keeps its spools here.
    pub run_dir: PathBuf,
    pub pki_dir: PathBuf,
    pub root_dir: PathBuf,
    /// The folder from which these settings were read.
    pub config_dir: PathBuf,
    /// The file server's folders, by environment.
    pub file_roots: BTreeMap<String, Vec<PathBuf>>,
    pub file_ignore: FileIgnore,
    pub pillar: PillarConfig,
    pub python: PythonConfig,
    /// Every key as it is written, known to Brine or not, for `config.get`. The keys that hold
    /// secrets (`join_token` and `store`) are left out.
    pub opts: serde_json::Map<String, serde_json::Value>,
    /// `None` logs to stderr.
    pub log_file: Option<PathBuf>,
    pub log_level: LevelFilter,
    /// Warnings to print: one for each key that is not a setting of Brine's, and `missing_file`.
    pub warnings: Vec<String>,
    /// The warning that the folder named with `-c` has no config file, if that is so.
    pub missing_file: Option<String>,
}

impl CommonConfig {
    /// Reads only the shared settings, so it works even if the role's own keys are missing or
    /// invalid.
    pub fn load(dir: &Path, role: &'static str) -> Result<Self, ConfigError> {
        Self::take_last(&mut Settings::read(dir, role)?)
    }

    /// Takes the shared settings, and then checks the keys that are left. So a role takes its own
    /// keys first.
    pub(crate) fn take_last(settings: &mut Settings) -> Result<Self, ConfigError> {
        let root = settings.take("root_dir", values::absolute_path)?.unwrap_or_else(|| "/".into());
        let data_dir = root.join("var/lib/brine").join(settings.role());
        let pki_dir = settings.take("pki_dir", values::parsed::<PathBuf>)?;
        let log_level =
            settings.take("log_level", |node| values::log_level(values::text(node)?))?;

        let log_file = settings.take("log_file", |node| match values::text(node)? {
            url if url.contains("://") => {
                Err("write the path of a file, or remove the key to log to stderr".into())
            }
            path => Ok(root.join(path)),
        })?;

        let file_roots = settings.take("file_roots", values::roots)?;
        let file_ignore = FileIgnore::take(settings)?;

        let dir = settings.dir();
        let pillar = PillarConfig::take(settings, &root, &dir)?;
        let python = PythonConfig::take(settings)?;
        // Only check `saltenv`. The state functions read it from `opts`.
        settings.take("saltenv", values::parsed::<String>)?;
        let Rest { opts, warnings, missing_file } = settings.finish()?;
        Ok(Self {
            pki_dir: pki_dir.map_or_else(|| data_dir.join("pki"), |dir| root.join(dir)),
            data_dir,
            run_dir: root.join("run/brine"),
            log_level: log_level.unwrap_or(LevelFilter::INFO),
            file_roots: file_roots
                .unwrap_or_else(|| [("base".into(), vec![root.join("srv/salt")])].into()),
            file_ignore,
            pillar,
            python,
            opts,
            config_dir: dir,
            missing_file,
            root_dir: root,
            log_file,
            warnings,
        })
    }
}
