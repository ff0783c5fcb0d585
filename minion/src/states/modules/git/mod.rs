//! `git.*`

mod checkout;
mod config;
mod latest;

use crate::states::plan::Result;
use crate::states::scope::program;
use crate::worker::Command;
pub use config::{ConfigSet, ConfigUnset};
pub use latest::Latest;

fn git(user: Option<&str>) -> Result<Command> {
    user.map(super::user::require).transpose()?;
    Ok(program(&["git"])?.user(user).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C"))
}
