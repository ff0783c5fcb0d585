//! `system.*`

use brine_process::{host, user};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Prepared;
use crate::init::systemd_is_running;
use crate::plan::Plan;
use crate::worker::find_program;

#[derive(Deserialize, JsonSchema)]
pub struct Reboot {
    /// Minutes to wait first.
    at_time: Option<u32>,
}

/// The outcome goes out before `shutdown` runs, so the worker checks what would keep that from working.
pub fn reboot(Reboot { at_time }: Reboot) -> Result<Prepared, String> {
    let when = at_time
        .filter(|minutes| *minutes > 0)
        .map_or("now".into(), |minutes| format!("+{minutes}"));
    let plan = Plan { afterwards: vec!["shutdown".into(), "-r".into(), when], ..Plan::default() };
    Ok(Prepared::work(plan, |_| {
        let obstacle = if user::current_uid() != 0 {
            "the minion does not run as root"
        } else if !systemd_is_running() && host::runlevel().is_none() {
            "no init system is running"
        } else if find_program("shutdown").is_none() {
            "it has no `shutdown` command"
        } else {
            return Ok("".into());
        };
        Err(format!("This host cannot be rebooted, as {obstacle}.").into())
    }))
}
