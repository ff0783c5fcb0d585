//! `cron`: the jobs and variables in a user's crontab.

mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[
        state!("cron.present", states::Present, Refused),
        state!("cron.absent", states::Absent, Warned)
            .ignored(&["minute", "hour", "daymonth", "month", "dayweek", "comment"]),
        state!("cron.env_present", states::EnvPresent, Refused),
        state!("cron.env_absent", states::EnvAbsent, Refused),
    ],
};
