//! `git.*`

mod checkout;
mod config;
mod latest;

use brine_exec::Command;
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;

pub use config::{ConfigSet, ConfigUnset};
pub use latest::Latest;

fn git(user: Option<&str>) -> Result<Command> {
    user.map(crate::user::states::require).transpose()?;
    Ok(program(&["git"])?.user(user).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C"))
}
