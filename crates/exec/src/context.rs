//! A minion's id and folders, as a protobuf message, so that the minion can pass them to a worker.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};

use brine_config::{CommonConfig, MinionConfig};
use brine_fileserver::Roots;
use brine_messages::MinionId;

/// What a function needs to know about the minion that it runs on. Paths are absolute, and are
/// held as bytes because they need not be UTF-8.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MinionContext {
    #[prost(string, tag = "1")]
    pub id: String,
    /// The host of the first configured master, for the `master` grain.
    #[prost(string, tag = "2")]
    pub master: String,
    #[prost(bytes = "vec", tag = "3")]
    config_dir: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    data_dir: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    run_dir: Vec<u8>,
    #[prost(enumeration = "MasterAccess", tag = "6")]
    pub master_access: i32,
    /// Folders from the command line of `brine call`. If there are any, they replace the config's.
    #[prost(string, repeated, tag = "7")]
    pub file_roots: Vec<String>,
    /// Like `file_roots`, for the pillar.
    #[prost(string, repeated, tag = "8")]
    pub pillar_roots: Vec<String>,
}

/// How a function reaches the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum MasterAccess {
    /// For a job: through the minion. A request waits for as long as the minion or the master is
    /// away, until the run's deadline.
    Job = 0,
    /// For `brine call`: through the minion, if the minion has a link within a few seconds.
    Call = 1,
    /// Not at all. Files come from this host's own `file_roots`.
    Local = 2,
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl MinionContext {
    pub fn new(
        config: &MinionConfig,
        id: &MinionId,
        master_access: MasterAccess,
    ) -> std::io::Result<Self> {
        let bytes =
            |dir: &Path| path::absolute(dir.join(".")).map(|dir| dir.into_os_string().into_vec());
        Ok(Self {
            id: id.to_string(),
            master: config.masters.first().map(|master| master.host.clone()).unwrap_or_default(),
            config_dir: bytes(&config.base.config_dir)?,
            data_dir: bytes(&config.base.data_dir)?,
            run_dir: bytes(&config.base.run_dir)?,
            master_access: master_access.into(),
            ..Self::default()
        })
    }

    /// For work outside any minion, such as the master's pillar or lint: `roots` are the environment
    /// `base`, the cache is in `folder`, and there is no config.
    pub fn of_roots(id: &str, roots: &[PathBuf], folder: &Path) -> Self {
        Self {
            id: id.into(),
            data_dir: folder.as_os_str().as_bytes().into(),
            master_access: MasterAccess::Local.into(),
            file_roots: roots.iter().map(|root| root.to_string_lossy().into()).collect(),
            ..Self::default()
        }
    }

    /// Reads the minion's config from disk, and applies the roots from the command line.
    pub fn config(&self) -> Result<CommonConfig, String> {
        let mut base =
            MinionConfig::load_for_call(self.config_dir()).map_err(|error| error.to_string())?.base;
        let as_base_env =
            |folders: &[String]| [("base".into(), folders.iter().map(PathBuf::from).collect())];
        if !self.file_roots.is_empty() {
            base.file_roots = as_base_env(&self.file_roots).into();
        }
        if !self.pillar_roots.is_empty() {
            base.pillar.roots = as_base_env(&self.pillar_roots).into();
        }
        Ok(base)
    }

    /// This host's own `file_roots`, for work with no master.
    pub fn local_roots(&self) -> Result<Roots, String> {
        if self.config_dir.is_empty() {
            return Ok(Roots::new(
                [("base".into(), self.file_roots.iter().map(PathBuf::from).collect())].into(),
            ));
        }
        let config = self.config()?;
        Ok(Roots::new(config.file_roots).ignoring(move |path| config.file_ignore.matches(path)))
    }

    pub fn config_dir(&self) -> &Path {
        path_of(&self.config_dir)
    }

    pub fn run_dir(&self) -> &Path {
        path_of(&self.run_dir)
    }

    /// A path in the minion's data folder.
    pub fn data(&self, name: &str) -> PathBuf {
        path_of(&self.data_dir).join(name)
    }

    /// A path in the cache, all of which may be deleted at any time.
    pub fn cache(&self, name: &str) -> PathBuf {
        path_of(&self.data_dir).join("cache").join(name)
    }
}
