//! `system.*`

use std::io::{Read, Seek};
use std::time::{Duration, Instant};

use brine_exec::spec::CommandSpec;
use brine_exec::{Command, Executor, find_program};
use brine_module_api::Prepared;
use brine_sys::host::{self, systemd_is_running};
use brine_sys::{Exit, Isolation, Launch, Process, Reaped, Signal, descriptors, reap, user};
use schemars::JsonSchema;
use serde::Deserialize;

/// The delay of the reboot that is requested ahead of an immediate one. It is longer than the
/// supervisor waits for the master.
const TRIAL_DELAY: &str = "+2";
/// The `shutdown` of SysV init and Upstart stays in the foreground until its time comes. One that
/// refuses a request exits sooner than this.
const REFUSAL_TIME: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
pub struct Reboot {
    /// Minutes to wait first.
    at_time: Option<u32>,
}

/// The master must store the outcome before the host goes down, and the outcome must say whether
/// `shutdown` works. So the worker requests a delayed reboot, and an immediate one follows the outcome.
pub fn reboot(Reboot { at_time }: Reboot) -> Result<Prepared, String> {
    let delay = at_time.filter(|minutes| *minutes > 0).map(|minutes| format!("+{minutes}"));
    let mut plan = CommandSpec::default();
    if delay.is_none() {
        plan.afterwards = ["shutdown", "-r", "now"].map(String::from).into();
    }
    Ok(Prepared::work(plan, move |executor| {
        check_host()?;
        match (systemd_is_running(), delay) {
            (true, Some(delay)) => request(executor, &delay)?,
            // Without logind, systemd cannot delay a reboot. The outcome may then arrive after it.
            (true, None) => request(executor, TRIAL_DELAY).or_else(|_| request(executor, "now"))?,
            (false, Some(delay)) => drop(start_countdown(&delay)?),
            // These refuse a second request while one is counting down.
            (false, None) => start_countdown(TRIAL_DELAY)?.into_iter().for_each(cancel_countdown),
        }
        Ok("".into())
    }))
}

fn check_host() -> brine_exec::Result<()> {
    let obstacle = if user::current_uid() != 0 {
        "the minion does not run as root"
    } else if !systemd_is_running() && host::runlevel().is_none() {
        "no init system is running"
    } else if find_program("shutdown").is_none() {
        "it has no `shutdown` command"
    } else {
        return Ok(());
    };
    Err(format!("This host cannot be rebooted, as {obstacle}.").into())
}

fn request(executor: &Executor, when: &str) -> brine_exec::Result<()> {
    executor.check(Command::new(["shutdown", "-r", when])).map(drop)
}

/// Returns the `shutdown` process, if it stays to count down.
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
    // If it goes on counting, it reboots the host all the same.
    exit_within(process, REFUSAL_TIME);
}

fn exit_within(process: Process, limit: Duration) -> Option<Exit> {
    let give_up = Instant::now() + limit;
    while Instant::now() < give_up {
        match reap() {
            Reaped::Child { pid, exit } if pid == process.pid => return Some(exit),
            _ => std::thread::sleep(Duration::from_millis(20)),
        }
    }
    None
}
