//! Facts about the running kernel.

use std::time::Duration;
use std::{fs, io};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::{ClockId, clock_gettime};

/// Milliseconds since boot. Every process reads the same clock, it counts through a suspend,
/// and nobody can set it.
pub fn uptime_ms() -> u64 {
    let time =
        clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had this clock since 2.6.39");
    Duration::from(time).as_millis() as u64
}

/// Identifies this boot and this pid namespace. A stored pid is valid only while the value is the
/// same.
pub fn boot_id() -> io::Result<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let pids = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    Ok(format!("{} {}", boot.trim(), pids.display()))
}

/// How many processes the OOM killer has killed since boot, where the kernel tells.
pub fn oom_kills() -> Option<u64> {
    let vmstat = fs::read_to_string("/proc/vmstat").ok()?;
    vmstat.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

pub fn name() -> io::Result<String> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into_owned())
}

/// Raises this process's limit on open descriptors as far as it may, and returns it.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    /// What systemd allows by default. SysV init leaves 4,096.
    const PLENTY: u64 = 524_288;
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // Only root may raise the hard limit.
    for limit in [hard.max(PLENTY), hard] {
        if setrlimit(Resource::RLIMIT_NOFILE, limit, limit).is_ok() {
            break;
        }
    }
    Ok(getrlimit(Resource::RLIMIT_NOFILE)?.0)
}

/// Maps and filters utmp, the host's records of logins and boots.
fn from_utmp<T>(pick: impl FnMut(&libc::utmpx) -> Option<T>) -> Vec<T> {
    static UTMP: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _guard = UTMP.lock();
    // SAFETY: these calls share one static record, and the lock keeps other threads away from it.
    // Each record is read before the next call.
    unsafe {
        libc::setutxent();
        let picked = std::iter::from_fn(|| libc::getutxent().as_ref()).filter_map(pick).collect();
        libc::endutxent();
        picked
    }
}

/// The current runlevel, as sysvinit and Upstart record it: for example `'2'`.
pub fn runlevel() -> Option<char> {
    from_utmp(|record| (record.ut_type == libc::RUN_LVL).then(|| char::from(record.ut_pid as u8)))
        .first()
        .copied()
}

/// How many login sessions there are.
pub fn logins() -> usize {
    from_utmp(|record| (record.ut_type == libc::USER_PROCESS).then_some(())).len()
}

/// Whether the init system is at the point of a shutdown where it signals every process.
pub fn is_going_down() -> bool {
    fs::read_to_string("/proc/1/comm").is_ok_and(|name| name.starts_with("systemd-shutdow"))
        || matches!(runlevel(), Some('0' | '6'))
}

pub fn systemd_is_running() -> bool {
    std::path::Path::new("/run/systemd/system").is_dir()
}
