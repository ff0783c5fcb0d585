//! `mount`: mounted file systems and `/etc/fstab`.

mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[state!("mount.mounted", states::Mounted, Warned)
        .ignored(&[
            "hidden_opts",
            "extra_mount_invisible_options",
            "extra_mount_invisible_keys",
            "extra_mount_ignore_fs_keys",
            "extra_mount_translate_options",
            "bind_mount_copy_active_opts",
        ])
        .unsupported(&["user", "match_on", "device_name_regex"])],
};
