//! The arguments that the `pip` states share with `virtualenv.managed`.

use brine_module_api::arguments::{Texts, Word};
use brine_module_api::types::TextMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::pip::provider::{InstallRequest, ProcessOptions};

#[derive(Deserialize, JsonSchema)]
pub struct ProcessArguments {
    /// The user that runs the state's commands. Default: the state's `runas`, or else the minion's
    /// own user.
    pub user: Option<Word>,
    /// The folder in which the state's commands run. Default `/`.
    pub cwd: Option<String>,
    /// A map of environment variables to add for the state's commands.
    #[serde(default)]
    pub env_vars: TextMap,
}

impl ProcessArguments {
    pub fn options(&self) -> ProcessOptions<'_> {
        ProcessOptions {
            user: self.user.as_deref(),
            cwd: self.cwd.as_deref(),
            env: &self.env_vars.0,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SourceArguments {
    /// A requirements file to install: `salt://PATH`, or a path on the minion.
    pub requirements: Option<String>,
    /// The URL of the package index. Default: pip's own setting.
    pub index_url: Option<Word>,
    /// The URL of an index to search as well as `index_url`, or a list of these.
    #[serde(default)]
    pub extra_index_url: Texts,
    /// Use no index, so that pip looks only in `find_links`. Default false.
    #[serde(default)]
    pub no_index: bool,
    /// A folder or a web page in which pip looks for packages' files, or a list of these.
    #[serde(default)]
    pub find_links: Texts,
    /// A host to trust even if it has no valid TLS certificate, or a list of these.
    #[serde(default)]
    pub trusted_host: Texts,
    /// The URL of a proxy for pip's requests.
    pub proxy: Option<Word>,
    /// Do not install the packages' dependencies. Default false.
    #[serde(default)]
    pub no_deps: bool,
    /// Accept pre-release versions too. Default false.
    #[serde(default)]
    pub pre_releases: bool,
    /// A package to build from source instead of using its wheel, or a list of these. `:all:` means
    /// every package.
    #[serde(default)]
    pub no_binary: Texts,
}

impl SourceArguments {
    /// `requirements` is the path on the host of the file that the argument of that name gives.
    pub fn request<'a>(
        &'a self,
        packages: &'a [String],
        requirements: Option<&'a str>,
        flags: &'a [String],
    ) -> InstallRequest<'a> {
        InstallRequest {
            packages,
            requirements,
            index_url: self.index_url.as_deref(),
            proxy: self.proxy.as_deref(),
            extra_index_urls: &self.extra_index_url.0,
            find_links: &self.find_links.0,
            trusted_hosts: &self.trusted_host.0,
            no_binary: &self.no_binary.0,
            no_index: self.no_index,
            no_deps: self.no_deps,
            pre_releases: self.pre_releases,
            flags,
        }
    }
}

/// The flags of pip's whose arguments are true.
pub fn flags_if(all: &[(&str, bool)]) -> Vec<String> {
    all.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| String::from(*flag)).collect()
}
