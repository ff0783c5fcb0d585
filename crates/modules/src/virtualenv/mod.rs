//! `virtualenv`: Python environments.

mod provider;
mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[state!("virtualenv.managed", states::Virtualenv, Warned)
        .ignored(&["use_vt", "use_wheel", "distribute", "pip_exists_action"])
        .unsupported(&[
            "clear",
            "extra_search_dir",
            "never_download",
            "no_use_wheel",
            "pip_download",
            "pip_download_cache",
            "pip_cache_dir",
            "pip_ignore_installed",
            "process_dependency_links",
        ])],
};
