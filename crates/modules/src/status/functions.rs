//! The `status` functions.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use brine_exec::Command;
use brine_module_api::types::Nothing;
use brine_module_api::{Prepared, in_worker};
use brine_sys::files::At;
use brine_sys::host;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub fn uptime(_: Nothing) -> Result<Prepared, String> {
    in_worker(|_| {
        let seconds = host::uptime_ms() / 1000;
        let since = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .saturating_sub(Duration::from_secs(seconds));
        Ok(json!({
            "seconds": seconds,
            "since_iso": humantime::format_rfc3339_micros(UNIX_EPOCH + since).to_string().trim_end_matches('Z'),
            "since_t": since.as_secs(),
            "days": seconds / 86_400,
            "time": format!("{}:{}", seconds / 3600 % 24, seconds / 60 % 60),
            "users": host::logins(),
        }))
    })
}

pub fn loadavg(_: Nothing) -> Result<Prepared, String> {
    in_worker(|_| {
        let path = Path::new("/proc/loadavg");
        let text = fs::read_to_string(path).at("read", path)?;
        Ok(["1-min", "5-min", "15-min"]
            .into_iter()
            .zip(text.split(' ').map(|load| load.parse::<f64>().ok()))
            .collect())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Time {
    /// The format of the time, as for the `date` command. Default `%A, %d. %B %Y %I:%M%p`.
    format: Option<String>,
}

pub fn time(Time { format }: Time) -> Result<Prepared, String> {
    let format = format!("+{}", format.as_deref().unwrap_or("%A, %d. %B %Y %I:%M%p"));
    in_worker(move |executor| {
        Ok(executor.check(Command::new(["date", &format]))?.trim_end_matches('\n').into())
    })
}
