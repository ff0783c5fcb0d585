//! Writes the run's stream `states`, which is this worker's stdout.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use brine_exec::secrets;
use brine_messages::limits::{KIB, NESTING};
use brine_messages::states::{self, Step};
use brine_sys::descriptors;
use nix::poll::{PollFd, PollFlags, poll};
use serde_json::{Value as Json, json};

/// Of a result in an event.
const LARGEST: usize = 60 * KIB;
const PAUSE: Duration = Duration::from_micros(200);

/// With its supervisor gone, nothing that this worker did would be on record.
fn write(bytes: &[u8]) {
    let mut out = io::stdout().lock();
    if out.write_all(bytes).and_then(|()| out.flush()).is_err() {
        std::process::exit(1);
    }
}

pub fn tell(steps: impl IntoIterator<Item = Step>) {
    let line = |mut step| {
        if let Step::Planned { key, .. }
        | Step::Began { key, .. }
        | Step::Ended { key, .. }
        | Step::Whole { key, .. } = &mut step
        {
            *key = secrets::shown_state_key(key);
        }
        serde_json::to_string(&step).unwrap_or_default() + "\n"
    };
    write(steps.into_iter().map(line).collect::<String>().as_bytes());
}

pub fn tell_result(key: &str, number: u32, total: u32, mut result: Json) {
    secrets::blank_state_result(&mut result);
    if states::nesting(&result) >= NESTING {
        result["changes"] = json!({"as JSON": result["changes"].to_string()});
    }
    let key = String::from(key);
    if key.len() + result.to_string().len() <= LARGEST {
        return tell([Step::Ended { key, number, total, result }]);
    }
    let mut short = result.clone();
    short["comment"] = "The comment and the changes are too large for an event.".into();
    if result["changes"] != json!({}) {
        short["changes"] = json!({"omitted": true});
    }
    tell([
        Step::Ended { key: key.clone(), number, total, result: short },
        Step::Whole { key, result },
    ]);
}

/// Returns once all that was told is on the disk, so that no crash can hide that a state began.
pub fn sync() {
    let out = io::stdout();
    // The supervisor syncs at the first empty line, and reads the second only afterwards.
    for _ in 0..2 {
        write(b"\n");
        while descriptors::bytes_waiting(&out) > 0 {
            if poll(&mut [PollFd::new(out.as_fd(), PollFlags::empty())], 0u8) == Ok(1) {
                std::process::exit(1);
            }
            std::thread::sleep(PAUSE);
        }
    }
}
