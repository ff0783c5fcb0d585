//! `git`: git checkouts and their config.

mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("git.config_set", states::ConfigSet, Refused)
            .ignored(&["password", "output_encoding"]),
        state!("git.config_unset", states::ConfigUnset, Refused)
            .ignored(&["password", "output_encoding"]),
        state!("git.latest", states::Latest, Refused)
            .ignored(&["password", "output_encoding", "sync_tags"])
            .unsupported(&["bare", "mirror", "refspec_branch", "refspec_tag"])
            .always_on(&["update_head"]),
    ],
};

#[cfg(test)]
mod tests;
