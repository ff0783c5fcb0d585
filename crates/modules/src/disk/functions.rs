//! The function `disk.usage`.

use brine_exec::Command;
use brine_module_api::{Prepared, in_worker};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Deserialize, JsonSchema)]
pub struct Usage {
    /// Flags for `df`, as one word without a dash: any of `a`, `h`, `H`, `i`, `k`, `l` and `P`.
    /// Default: none.
    #[serde(default)]
    args: String,
}

pub fn usage(Usage { args }: Usage) -> Result<Prepared, String> {
    if !args.chars().all(|flag| "ahHiklP".contains(flag)) {
        return Err("disk.usage takes the flags a, h, H, i, k, l and P, without a dash.".into());
    }
    let columns = match args.contains('i') {
        true => ["filesystem", "inodes", "used", "free", "use"],
        false => ["filesystem", "1K-blocks", "used", "available", "capacity"],
    };
    in_worker(move |executor| {
        // The exit status is ignored, as `df` exits with 1 if even one mount point is out of reach.
        let done = executor.run(Command::new(["df", &format!("-P{args}")]).errors_streamed())?;
        if done.stdout.is_empty() {
            return Err(done.failure());
        }
        Ok(done.stdout.lines().skip(1).filter_map(|line| parse_row(line, columns)).collect())
    })
}

/// Returns the mount point, and the row's other columns by name. The device at the start and the
/// mount point at the end may both hold spaces, so the percentage between them is the anchor.
fn parse_row(line: &str, columns: [&str; 5]) -> Option<(String, Json)> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let percentage = words.iter().skip(4).position(|word| word.ends_with('%') || *word == "-")? + 4;
    let device = words[..percentage - 3].join(" ");
    let numbers = words[percentage - 3..=percentage].iter().map(|word| word.to_string());
    let values = [device].into_iter().chain(numbers);
    Some((words[percentage + 1..].join(" "), columns.into_iter().zip(values).collect()))
}
