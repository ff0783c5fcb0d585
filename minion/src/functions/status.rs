//! `status.*` and `disk.usage`

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use brine_process::host;
use brine_proto::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::types::Nothing;
use super::{Prepared, in_worker};
use crate::worker::Command;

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
pub struct Usage {
    /// Flags for `df`, without a dash: any of `a`, `h`, `H`, `i`, `k`, `l` and `P`.
    #[serde(default)]
    args: String,
}

pub fn disk_usage(Usage { args }: Usage) -> Result<Prepared, String> {
    if !args.chars().all(|flag| "ahHiklP".contains(flag)) {
        return Err("disk.usage takes the flags a, h, H, i, k, l and P, without a dash.".into());
    }
    let names = match args.contains('i') {
        true => ["filesystem", "inodes", "used", "free", "use"],
        false => ["filesystem", "1K-blocks", "used", "available", "capacity"],
    };
    in_worker(move |shell| {
        // It exits with 1 if any one mount point is out of reach.
        let done = shell.run(Command::new(["df", &format!("-P{args}")]).errors_streamed())?;
        let mount = |line: &str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            let last =
                words.iter().skip(4).position(|word| word.ends_with('%') || *word == "-")? + 4;
            let values = [words[..last - 3].join(" ")]
                .into_iter()
                .chain(words[last - 3..=last].iter().map(|word| (*word).into()));
            Some((words[last + 1..].join(" "), names.into_iter().zip(values).collect::<Json>()))
        };
        if done.stdout.is_empty() {
            Err(done.failure())
        } else {
            Ok(done.stdout.lines().skip(1).filter_map(mount).collect())
        }
    })
}
