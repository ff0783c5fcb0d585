//! `pip`: Python packages.

pub(crate) mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("pip.installed", states::Installed, Warned)
            .ignored(&["use_vt", "use_wheel", "exists_action"])
            .unsupported(&[
                "editable",
                "target",
                "cert",
                "cache_dir",
                "log",
                "timeout",
                "repo",
                "mirrors",
                "build",
                "download",
                "download_cache",
                "source",
                "no_install",
                "no_download",
                "no_use_wheel",
                "install_options",
                "global_options",
                "allow_all_external",
                "allow_external",
                "allow_unverified",
                "process_dependency_links",
            ]),
        state!("pip.removed", states::Removed, Refused)
            .ignored(&["use_vt", "proxy", "timeout"])
            .unsupported(&["requirements", "log"]),
    ],
};

#[cfg(test)]
mod tests;
