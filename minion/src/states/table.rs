//! Every state that a minion has of its own.

use std::sync::OnceLock;

use brine_sls::{Keywords, suggest};
use schemars::JsonSchema;

use super::guards::Common;
use super::modules::*;
use super::plan::State;
use crate::functions::binding::{self, Parameter};

/// What becomes of an argument that a state does not know. It is what Salt does with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    Refused,
    Warned,
    /// For its template, if it has one.
    Variables,
    /// The state takes them all.
    Own,
}

/// The error is the name of an argument, and what is wrong with it.
type Reader = fn(&[Parameter], &Keywords) -> Result<Box<dyn State>, (String, String)>;

pub struct Declaration {
    pub name: &'static str,
    /// Its summary, and its arguments.
    pub describe: fn() -> &'static (String, Vec<Parameter>),
    pub read: Reader,
    pub others: Others,
    /// Arguments of Salt's that are accepted and have no effect.
    pub idle: &'static str,
    /// Those that Brine lacks. Each may be there while it is off: false or empty, or true if it has `!` before it.
    pub lacks: &'static str,
}

impl Declaration {
    const fn idle(self, idle: &'static str) -> Self {
        Self { idle, ..self }
    }

    const fn lacks(self, lacks: &'static str) -> Self {
        Self { lacks, ..self }
    }

    /// Each with its value when it is off.
    pub fn lacking(&self) -> impl Iterator<Item = (&'static str, bool)> {
        self.lacks
            .split_whitespace()
            .map(|name| (name.trim_start_matches('!'), name.starts_with('!')))
    }
}

macro_rules! state {
    ($name:literal, $arguments:ty, $others:ident) => {
        Declaration {
            name: $name,
            describe: || {
                static DESCRIBED: OnceLock<(String, Vec<Parameter>)> = OnceLock::new();
                DESCRIBED.get_or_init(|| binding::describe(<$arguments>::json_schema))
            },
            read: |declared, given| Ok(Box::new(binding::fill::<$arguments>(declared, given)?)),
            others: Others::$others,
            idle: "",
            lacks: "",
        }
    };
}

#[rustfmt::skip]
pub const STATES: &[Declaration] = &[
    state!("alternatives.install", alternatives::Install, Refused),
    state!("alternatives.set", alternatives::Set, Refused),
    state!("archive.extracted", archive::Extracted, Warned)
        .idle("archive_format keep_source list_options trim_output use_cmd_unzip extract_perms skip_files_list_verify use_etag")
        .lacks("password signature source_hash_sig signed_by_any signed_by_all keyring gnupghome sig_backend"),
    state!("cmd.run", cmd::Run, Warned).idle("use_vt password").lacks("root"),
    state!("cmd.wait", cmd::Wait, Warned).idle("use_vt password").lacks("root"),
    state!("cmd.watch", cmd::Wait, Warned).idle("use_vt password").lacks("root"),
    state!("cmd.script", cmd::Script, Variables)
        .idle("use_vt password")
        .lacks("root"),
    state!("cron.present", cron::Present, Refused),
    state!("cron.absent", cron::Absent, Warned)
        .idle("minute hour daymonth month dayweek comment"),
    state!("cron.env_present", cron::EnvPresent, Refused),
    state!("cron.env_absent", cron::EnvAbsent, Refused),
    state!("file.absent", file::Absent, Warned),
    state!("file.append", file::Append, Refused).lacks("source_hashes"),
    state!("file.blockreplace", file::BlockReplace, Refused).lacks("source_hashes"),
    state!("file.comment", file::Comment, Refused),
    state!("file.uncomment", file::Uncomment, Refused),
    state!("file.copy", file::Copy, Warned),
    state!("file.directory", file::Directory, Warned),
    state!("file.exists", file::Exists, Warned),
    state!("file.missing", file::Missing, Warned),
    state!("file.line", file::Line, Refused),
    state!("file.managed", file::Managed, Variables)
        .idle("keep_source use_etag encoding_errors")
        .lacks("attrs selinux encoding ignore_ordering ignore_whitespace ignore_comment_characters new_file_diff signature source_hash_sig signed_by_any signed_by_all keyring gnupghome sig_backend"),
    state!("file.recurse", file::Recurse, Variables)
        .idle("keep_source sym_mode force_symlinks")
        .lacks("keep_symlinks merge mode"),
    state!("file.rename", file::Rename, Warned),
    state!("file.replace", file::Replace, Refused).idle("bufsize").lacks("encoding"),
    state!("file.serialize", file::Serialize, Warned)
        .idle("encoding_errors")
        .lacks("encoding deserializer_opts"),
    state!("file.symlink", file::Symlink, Warned)
        .idle("atomic follow_symlinks disallow_copy_and_unlink"),
    state!("file.touch", file::Touch, Refused),
    state!("git.config_set", git::ConfigSet, Refused).idle("password output_encoding"),
    state!("git.config_unset", git::ConfigUnset, Refused).idle("password output_encoding"),
    state!("git.latest", git::Latest, Refused)
        .idle("password output_encoding sync_tags")
        .lacks("bare mirror refspec_branch refspec_tag !update_head"),
    state!("group.present", group::Present, Refused).lacks("local"),
    state!("group.absent", group::Absent, Refused).lacks("local"),
    state!("host.present", host::Present, Refused),
    state!("host.absent", host::Absent, Refused),
    state!("host.only", host::Only, Refused),
    state!("ini.options_present", ini::OptionsPresent, Refused).lacks("encoding"),
    state!("module.run", module::Run, Own),
    state!("module.wait", module::Wait, Own),
    state!("mount.mounted", mount::Mounted, Warned)
        .idle("hidden_opts extra_mount_invisible_options extra_mount_invisible_keys extra_mount_ignore_fs_keys extra_mount_translate_options bind_mount_copy_active_opts")
        .lacks("user match_on device_name_regex"),
    state!("pip.installed", pip::Installed, Warned)
        .idle("use_vt use_wheel exists_action")
        .lacks("editable target cert cache_dir log timeout repo mirrors build download download_cache source no_install no_download no_use_wheel install_options global_options allow_all_external allow_external allow_unverified process_dependency_links"),
    state!("pip.removed", pip::Removed, Refused)
        .idle("use_vt proxy timeout")
        .lacks("requirements log"),
    state!("pkg.installed", pkg::Installed, Warned)
        .idle("normalize skip_suggestions resolve_capabilities ignore_epoch")
        .lacks("debconf pkg_verify downloadonly only_upgrade setopt disableexcludes"),
    state!("pkg.latest", pkg::Latest, Warned)
        .idle("watch_flags resolve_capabilities")
        .lacks("debconf hold setopt disableexcludes"),
    state!("pkg.removed", pkg::Removed, Warned).idle("normalize ignore_epoch"),
    state!("pkg.purged", pkg::Purged, Warned).idle("normalize ignore_epoch"),
    state!("pkg.uptodate", pkg::UpToDate, Warned)
        .idle("resolve_capabilities")
        .lacks("exclude setopt"),
    state!("pkgrepo.managed", pkgrepo::Managed, Own),
    state!("pkgrepo.absent", pkgrepo::Absent, Own),
    state!("service.running", service::Running, Warned)
        .idle("full_restart skip_verify").lacks("force"),
    state!("service.dead", service::Dead, Warned)
        .idle("full_restart skip_verify").lacks("force"),
    state!("service.enabled", service::Enabled, Warned)
        .idle("full_restart skip_verify").lacks("force"),
    state!("service.disabled", service::Disabled, Warned)
        .idle("full_restart skip_verify").lacks("force"),
    state!("ssh_auth.present", ssh_auth::Present, Warned).idle("enc fingerprint_hash_type"),
    state!("ssh_auth.absent", ssh_auth::Absent, Refused).idle("enc fingerprint_hash_type"),
    state!("ssh_known_hosts.present", known_hosts::Present, Refused).idle("fingerprint_hash_type"),
    state!("ssh_known_hosts.absent", known_hosts::Absent, Refused),
    state!("sysctl.present", sysctl::Present, Refused),
    state!("test.nop", test::Fixed<true, false>, Own),
    state!("test.succeed_without_changes", test::Fixed<true, false>, Own),
    state!("test.succeed_with_changes", test::Fixed<true, true>, Own),
    state!("test.fail_without_changes", test::Fixed<false, false>, Own),
    state!("test.fail_with_changes", test::Fixed<false, true>, Own),
    state!("test.configurable_test_state", test::Configurable, Refused)
        .idle("allow_test_mode_failure"),
    state!("test.show_notification", test::Notification, Warned),
    state!("test.check_pillar", test::CheckPillar, Refused).idle("verbose"),
    state!("timezone.system", timezone::System, Refused),
    state!("user.present", user::Present, Refused).idle("loginclass").lacks("local"),
    state!("user.absent", user::Absent, Refused).lacks("local"),
    state!("virtualenv.managed", pip::Virtualenv, Warned)
        .idle("use_vt use_wheel distribute pip_exists_action")
        .lacks("clear extra_search_dir never_download no_use_wheel pip_download pip_download_cache pip_cache_dir pip_ignore_installed process_dependency_links"),
];

pub fn find(name: &str) -> Option<&'static Declaration> {
    STATES.iter().find(|state| state.name == name)
}

/// The arguments of every state.
pub fn common() -> &'static [Parameter] {
    static COMMON: OnceLock<Vec<Parameter>> = OnceLock::new();
    COMMON.get_or_init(|| binding::describe(Common::json_schema).1)
}

/// For a state that there is not.
pub fn advice(name: &str) -> String {
    let (names, module) = (|| STATES.iter().map(|state| state.name), name.split('.').next());
    let siblings: Vec<&str> = names().filter(|other| other.split('.').next() == module).collect();
    match suggest::closest(name, names()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if siblings.is_empty() => {
            "use cmd.run, or write it as a program in _states/: `brine doc _states` says how".into()
        }
        None => format!("it has {}", siblings.join(", ")),
    }
}
