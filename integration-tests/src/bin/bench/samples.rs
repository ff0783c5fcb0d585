//! Times calls, and formats the figures.

use std::process::Command;
use std::time::{Duration, Instant};

use brine_integration_tests::harness::{Process, family, usage};

/// How long a service is left alone before it counts as idle.
pub const SETTLE: Duration = Duration::from_secs(5);

/// Measured times, sorted.
pub struct Samples(Vec<Duration>);

impl Samples {
    /// Calls `once` `count` times, after one more call that only warms up.
    pub fn take(count: usize, mut once: impl FnMut() -> Duration) -> Self {
        once();
        (0..count).map(|_| once()).collect()
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }

    pub fn median(&self) -> Duration {
        self.percentile(50)
    }
}

impl FromIterator<Duration> for Samples {
    fn from_iter<I: IntoIterator<Item = Duration>>(times: I) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort();
        Self(times)
    }
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed(), result)
}

/// Times a command from spawn to exit. It must succeed, and print `text` exactly `times` times.
#[track_caller]
pub fn time_call(command: &mut Command, text: &str, times: usize) -> Duration {
    let (elapsed, output) = timed(|| command.output().unwrap());
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let found = stdout.matches(text).count();
    assert!(
        output.status.success() && found == times,
        "{command:?}: {}, {found} times {text:?}\n{stdout:.2000}\n{stderr:.2000}",
        output.status
    );
    elapsed
}

/// The PSS of a process and its descendants.
pub fn pss_mib(root: Process) -> f64 {
    family(root).into_iter().map(|process| usage(process).pss_kib).sum::<u64>() as f64 / 1024.0
}

pub fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// Formats a number with three significant digits, or from 100 up as a whole number with commas.
pub fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => count(value.round() as usize),
    }
}

pub fn count(value: usize) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

pub fn time(time: Duration) -> String {
    match ms(time) {
        millis @ ..10_000.0 => format!("{} ms", number(millis)),
        millis => format!("{} s", number(millis / 1000.0)),
    }
}

pub fn spread(samples: &Samples) -> String {
    format!("{} (p95 {})", time(samples.median()), time(samples.percentile(95)))
}

pub fn mib(value: f64) -> String {
    format!("{} MiB", number(value))
}
