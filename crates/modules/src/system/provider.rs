//! Requests a reboot through the `shutdown` command.

use std::io::{Read, Seek};
use std::time::{Duration, Instant};

use brine_exec::{Command, Executor, find_program};
use brine_sys::host::{self, systemd_is_running};
use brine_sys::{Exit, Isolation, Launch, Process, Reaped, Signal, descriptors, reap, user};

/// The delay, in minutes, of the reboot that [`probe_reboot`] requests. It is longer than the
/// supervisor waits for the master.
const PROBE_DELAY: &str = "+2";

/// How long to wait for `shutdown` to refuse. Under SysV init and Upstart it stays in the
/// foreground until its time comes, so one that is still running after this has accepted.
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// Has the host reboot after this many minutes.
pub fn reboot_after(executor: &Executor, minutes: u32) -> brine_exec::Result<()> {
    check_host()?;
    let delay = format!("+{minutes}");
    if systemd_is_running() { request(executor, &delay) } else { start_countdown(&delay).map(drop) }
}

/// Finds out whether the host accepts a reboot, by requesting a delayed one. The caller must follow
/// it with an immediate reboot, as the delayed one may stay scheduled.
pub fn probe_reboot(executor: &Executor) -> brine_exec::Result<()> {
    check_host()?;
    if systemd_is_running() {
        // Without logind, systemd cannot delay a reboot. The outcome may then arrive after it.
        return request(executor, PROBE_DELAY).or_else(|_| request(executor, "now"));
    }
    // SysV init and Upstart refuse a second request while one is counting down.
    if let Some(countdown) = start_countdown(PROBE_DELAY)? {
        cancel_countdown(countdown);
    }
    Ok(())
}

fn check_host() -> brine_exec::Result<()> {
    let reason = if user::current_uid() != 0 {
        "the minion does not run as root"
    } else if !systemd_is_running() && host::runlevel().is_none() {
        "no init system is running"
    } else if find_program("shutdown").is_none() {
        "it has no `shutdown` command"
    } else {
        return Ok(());
    };
    Err(format!("This host cannot be rebooted, as {reason}.").into())
}

fn request(executor: &Executor, when: &str) -> brine_exec::Result<()> {
    executor.check(Command::new(["shutdown", "-r", when])).map(drop)
}

/// Starts `shutdown` in a session of its own, so that it outlives the run. Returns the process if
/// it stays to count down.
fn start_countdown(delay: &str) -> brine_exec::Result<Option<Process>> {
    let cannot_start = |error| format!("The minion cannot start shutdown: {error}.");
    let mut errors = descriptors::memory_file("brine-shutdown", &[]).map_err(cannot_start)?;
    let mut launch = Launch::new("shutdown", Isolation::Session);
    launch.args = vec!["-r".into(), delay.into()];
    launch.env = std::env::vars_os().collect();
    launch.stderr = Some(errors.try_clone().map_err(cannot_start)?.into());
    let process = launch.spawn().map_err(cannot_start)?;
    match exit_within(process, REFUSAL_TIME) {
        None => Ok(Some(process)),
        Some(Exit::Code(0)) => Ok(None),
        Some(_) => {
            let mut text = String::new();
            let _ = errors.rewind().and_then(|()| errors.take(1000).read_to_string(&mut text));
            Err(format!("shutdown has refused to reboot this host. {}", text.trim()).into())
        }
    }
}

fn cancel_countdown(process: Process) {
    process.signal(Signal::SIGINT);
    // The result does not matter: a `shutdown` that goes on counting reboots the host too.
    exit_within(process, REFUSAL_TIME);
}

fn exit_within(process: Process, timeout: Duration) -> Option<Exit> {
    let deadline = Instant::now() + timeout;
    while Instant::now() < deadline {
        match reap() {
            Reaped::Child { pid, exit } if pid == process.pid => return Some(exit),
            _ => std::thread::sleep(Duration::from_millis(20)),
        }
    }
    None
}
