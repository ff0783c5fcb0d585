use std::fs;

use brine_process::Process;

/// The process whose pid is this text.
#[track_caller]
pub fn process(pid: &str) -> Process {
    Process::find(pid.trim().parse().unwrap())
        .unwrap_or_else(|| panic!("there is no process {pid}"))
}

/// Zombies too.
pub fn children(parent: Process) -> Vec<Process> {
    let is_child =
        |pid: &i32| field(&format!("/proc/{pid}/status"), "PPid:") == Some(parent.pid as u64);
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(is_child).filter_map(Process::find).collect()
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

fn field(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// `None` once the process has ended.
pub fn heap_kib(process: Process) -> Option<u64> {
    field(&format!("/proc/{}/status", process.pid), "RssAnon:")
}
