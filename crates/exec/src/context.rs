//! Who a minion is and where it keeps things, in a form that it can pass to a worker.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};

use brine_config::{Base, MinionConfig};
use brine_messages::MinionId;

/// In the folder of the master's sockets.
pub const SOCKET: &str = "minion.sock";

#[derive(Clone, PartialEq, prost::Message)]
pub struct MinionContext {
    #[prost(string, tag = "1")]
    pub id: String,
    /// The first master's host, for the grain of that name.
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
    /// From the command line, in place of the config's.
    #[prost(string, repeated, tag = "7")]
    pub file_roots: Vec<String>,
    #[prost(string, repeated, tag = "8")]
    pub pillar_roots: Vec<String>,
}

/// How a function reaches the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum MasterAccess {
    /// Through the minion, for however long that or the master is away. The run's deadline ends the wait.
    Job = 0,
    /// Through the minion, if it is linked within seconds.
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

    /// The minion's config as it is now.
    pub fn config(&self) -> Result<Base, String> {
        let mut base =
            MinionConfig::load_for_call(self.config_dir()).map_err(|error| error.to_string())?.base;
        for (given, roots) in
            [(&self.file_roots, &mut base.file_roots), (&self.pillar_roots, &mut base.pillar.roots)]
        {
            if !given.is_empty() {
                *roots = [("base".into(), given.iter().map(PathBuf::from).collect())].into();
            }
        }
        Ok(base)
    }

    pub fn config_dir(&self) -> &Path {
        path_of(&self.config_dir)
    }

    pub fn run_dir(&self) -> &Path {
        path_of(&self.run_dir)
    }

    /// A path in the minion's own folder.
    pub fn data(&self, name: &str) -> PathBuf {
        path_of(&self.data_dir).join(name)
    }

    /// A path in the cache, all of which may be deleted at any time.
    pub fn cache(&self, name: &str) -> PathBuf {
        path_of(&self.data_dir).join("cache").join(name)
    }
}
