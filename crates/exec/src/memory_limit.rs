//! Bounds the memory of a process while it renders a template.
//!
//! Templates have limits on the size of one value and on their number of steps, but a loop can
//! still keep thousands of large values. So a thread watches how much memory the process holds, and
//! ends the process at the limit. An rlimit would be inherited by commands, and would end in an
//! abort that names no file.

use std::sync::{Condvar, Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::Duration;

use brine_messages::limits::KIB;

const LIMIT_MIB: usize = 512;
/// A process can fill about 20 MiB in this time.
const POLL: Duration = Duration::from_millis(10);

/// The names of the templates being rendered, with the innermost last.
static RENDERING: Mutex<Vec<String>> = Mutex::new(Vec::new());
static BEGUN: Condvar = Condvar::new();
static REPORT: OnceLock<fn(&str)> = OnceLock::new();

/// The limit holds until this is dropped.
pub struct Watch(());

fn rendering() -> MutexGuard<'static, Vec<String>> {
    RENDERING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// If the limit is passed, the error goes to `report` instead of stderr.
pub fn report_with(report: fn(&str)) {
    REPORT.get_or_init(|| report);
}

/// Enforces the limit while the result is held. `subject` names what is rendered, for the error.
pub fn watch(subject: &str) -> Watch {
    static THREAD: Once = Once::new();
    THREAD.call_once(|| drop(std::thread::Builder::new().spawn(enforce)));
    rendering().push(subject.into());
    BEGUN.notify_one();
    Watch(())
}

impl Drop for Watch {
    fn drop(&mut self) {
        rendering().pop();
    }
}

fn enforce() {
    loop {
        drop(BEGUN.wait_while(rendering(), |subjects| subjects.is_empty()));
        std::thread::sleep(POLL);
        // With this lock held, the render cannot end and let a state go on to change the host.
        let subjects = rendering();
        if let Some(subject) = subjects.last()
            && held_kib() > LIMIT_MIB * KIB
        {
            let reason = format!(
                "{subject:.200} was stopped at the limit of {LIMIT_MIB} MiB of memory for rendering: look for a loop that builds large values."
            );
            match REPORT.get() {
                Some(report) => report(&reason),
                None => eprintln!("error: {reason}"),
            }
            return crate::stop();
        }
    }
}

/// The size of this process's heap and stacks, whether resident or swapped out.
fn held_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = |line: &str| {
        let rest = line.strip_prefix("RssAnon:").or(line.strip_prefix("VmSwap:"))?;
        rest.split_whitespace().next()?.parse::<usize>().ok()
    };
    status.lines().filter_map(kib).sum()
}
