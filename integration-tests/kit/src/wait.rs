//! Waits for conditions, so that no test needs a fixed sleep.

use std::time::{Duration, Instant};

/// The timeout of a wait. It is long enough for a busy machine, so only a failing test reaches it.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// Polls `check` until it gives a value. `what` completes "gave up waiting until".
#[track_caller]
pub fn until_some<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    until_some(what, || check().then_some(()));
}

/// For bulk work, whose length depends on the disk. It gives up only when `progress` stands still.
#[track_caller]
pub fn until_at_any_pace(what: &str, progress: impl Fn() -> u64, mut check: impl FnMut() -> bool) {
    let mut is_done = false;
    while !is_done {
        let so_far = progress();
        until(what, || {
            is_done = check();
            is_done || progress() > so_far
        });
    }
}

/// For a fault that consists of time passing, such as an outage. Never a way to wait for Brine.
pub fn let_pass(length: Duration) {
    std::thread::sleep(length);
}

/// Runs a future on a runtime of its own, and fails the test if it hangs.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        tokio::time::timeout(10 * TIMEOUT, work).await.expect("the test has hung")
    })
}
