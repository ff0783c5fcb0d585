//! `disk.*`

use brine_exec::Command;
use brine_module_api::{Prepared, in_worker};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Deserialize, JsonSchema)]
pub struct Usage {
    /// Flags for `df`, without a dash: any of `a`, `h`, `H`, `i`, `k`, `l` and `P`.
    #[serde(default)]
    args: String,
}

pub fn usage(Usage { args }: Usage) -> Result<Prepared, String> {
    if !args.chars().all(|flag| "ahHiklP".contains(flag)) {
        return Err("disk.usage takes the flags a, h, H, i, k, l and P, without a dash.".into());
    }
    let names = match args.contains('i') {
        true => ["filesystem", "inodes", "used", "free", "use"],
        false => ["filesystem", "1K-blocks", "used", "available", "capacity"],
    };
    in_worker(move |executor| {
        // It exits with 1 if any one mount point is out of reach.
        let done = executor.run(Command::new(["df", &format!("-P{args}")]).errors_streamed())?;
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
