//! Works on git repositories, through the `git` program.

mod checkout;
mod config;
mod remote;
mod update;

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_exec::Command;
use brine_module_api::disk;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;

pub use checkout::Checkout;
pub use config::Config;
pub use remote::{Goal, Remote};
pub use update::Updater;

/// The `git` command, with no arguments yet. It runs as `user`, never prompts, and prints English.
pub fn git(user: Option<&str>) -> Result<Command> {
    user.map(crate::accounts::users::require).transpose()?;
    Ok(program(&["git"])?.user(user).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C"))
}

/// Makes `git` offer these private keys to an SSH server, and no others.
pub fn with_ssh_keys(git: Command, keys: &[PathBuf]) -> Command {
    let mut ssh = String::from("ssh -o BatchMode=yes -o IdentitiesOnly=yes");
    for key in keys {
        ssh += &format!(" -i {}", shlex::try_quote(&disk::name(key)).unwrap_or_default());
    }
    git.env("GIT_SSH_COMMAND", &ssh)
}

/// Makes `git` log in at `url`. The password goes through the environment, so that it is neither on
/// a command line nor in the clone's config.
pub fn with_basic_auth(git: Command, url: &str, user: &str, password: &str) -> Command {
    let credentials = BASE64_STANDARD.encode(format!("{user}:{password}"));
    git.env("GIT_CONFIG_COUNT", "1")
        .env("GIT_CONFIG_KEY_0", &format!("http.{url}.extraHeader"))
        .env("GIT_CONFIG_VALUE_0", &format!("Authorization: Basic {credentials}"))
}
