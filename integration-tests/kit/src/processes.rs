//! Finds processes, and measures what they use, through `/proc`.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use brine_sys::Process;

/// Hold it while starting a child. Until a child executes its program, it shares every file that
/// any thread has open for writing, and such a file cannot be executed. With the lock, earlier
/// children are past that point before the next one starts.
pub fn spawn_lock() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The process whose pid is this text.
#[track_caller]
pub fn process(pid: &str) -> Process {
    Process::find(pid.trim().parse().unwrap())
        .unwrap_or_else(|| panic!("there is no process {pid}"))
}

/// The children of a process, including zombies.
pub fn children(parent: Process) -> Vec<Process> {
    let is_child =
        |pid: &i32| field(&format!("/proc/{pid}/status"), "PPid:") == Some(parent.pid as u64);
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(is_child).filter_map(Process::find).collect()
}

/// The process and its live descendants.
pub fn family(root: Process) -> Vec<Process> {
    let living = children(root).into_iter().filter(|child| child.is_alive());
    living.flat_map(family).chain([root]).collect()
}

/// The CPU time of all of a process's threads, and of the children that it has reaped.
pub fn cpu_time(process: Process) -> Duration {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process.pid)).unwrap();
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.pid)).unwrap();
    let of_children = stat.rsplit(") ").next().unwrap().split(' ').skip(13).take(2);
    let ticks: u64 = of_children.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    Duration::from(clock.now().unwrap()) + Duration::from_millis(10 * ticks)
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub descriptors: usize,
    pub threads: u64,
    /// Resident memory that is not backed by a file.
    pub heap_kib: u64,
    pub peak_kib: u64,
    pub pss_kib: u64,
}

pub fn usage(process: Process) -> Usage {
    let read =
        |file: &str, name: &str| field(&format!("/proc/{}/{file}", process.pid), name).unwrap();
    Usage {
        descriptors: process.open_files().count(),
        threads: read("status", "Threads:"),
        heap_kib: read("status", "RssAnon:"),
        peak_kib: read("status", "VmHWM:"),
        pss_kib: read("smaps_rollup", "Pss:"),
    }
}

/// The number after `name` in a file such as `/proc/PID/status`.
fn field(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// Resident memory that is not backed by a file. `None` once the process has ended.
pub fn heap_kib(process: Process) -> Option<u64> {
    field(&format!("/proc/{}/status", process.pid), "RssAnon:")
}

/// Bytes that the process has read and written so far. `None` once it has ended.
pub fn io_bytes(process: Process) -> Option<u64> {
    let file = format!("/proc/{}/io", process.pid);
    Some(field(&file, "rchar:")? + field(&file, "wchar:")?)
}
