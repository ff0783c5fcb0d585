//! The function `system.reboot`.

use brine_exec::spec::CommandSpec;
use brine_module_api::Prepared;
use schemars::JsonSchema;
use serde::Deserialize;

use super::provider;

#[derive(Deserialize, JsonSchema)]
pub struct Reboot {
    /// The number of minutes to wait before the reboot. Default 0.
    at_time: Option<u32>,
}

/// The master must store the outcome before the host goes down, and the outcome must say whether
/// `shutdown` works. So for an immediate reboot the worker only probes `shutdown`, and the
/// supervisor reboots after the outcome.
pub fn reboot(Reboot { at_time }: Reboot) -> Result<Prepared, String> {
    let minutes = at_time.filter(|minutes| *minutes > 0);
    let mut spec = CommandSpec::default();
    if minutes.is_none() {
        spec.afterwards = ["shutdown", "-r", "now"].map(String::from).into();
    }
    Ok(Prepared::work(spec, move |executor| {
        match minutes {
            Some(minutes) => provider::reboot_after(executor, minutes)?,
            None => provider::probe_reboot(executor)?,
        }
        Ok("".into())
    }))
}
