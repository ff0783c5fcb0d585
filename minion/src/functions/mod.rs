//! The functions that a job can call. Each is a Rust function of one typed struct, from which
//! come its arguments' names, types, errors and reference page.

mod binding;
mod cmd;
mod pkg;
mod pkg_arguments;
mod reference;
mod service;
mod system;
mod test;
mod types;

use brine_proto::v1::{Call, Outcome, Status, Value};
use brine_sls::suggest;
use serde_json::Value as Json;

use crate::plan::{Plan, Returns};
use crate::worker::{self, Shell};
use binding::{Declaration, declare};
pub use reference::reference;

const FUNCTIONS: &[Declaration] = &[
    declare!("cmd.retcode", cmd::retcode, "Runs a command, and returns its exit code."),
    declare!("cmd.run", cmd::run, "Runs a command, and returns stdout and stderr as one text."),
    declare!(
        "cmd.run_all",
        cmd::run_all,
        "Runs a command, and returns `pid`, `retcode`, `stdout` and `stderr`."
    ),
    declare!("cmd.run_stderr", cmd::run_stderr, "Runs a command, and returns its stderr."),
    declare!("cmd.run_stdout", cmd::run_stdout, "Runs a command, and returns its stdout."),
    declare!("cmd.shell", cmd::run, "The same as `cmd.run`."),
    declare!(
        "pkg.hold",
        pkg::hold,
        "Keeps installed packages at their versions. Returns `name`, `changes`, `result` and `comment` for each."
    ),
    declare!("pkg.unhold", pkg::unhold, "Undoes `pkg.hold`, and returns the same."),
    declare!(
        "pkg.install",
        pkg::install,
        "Installs packages, or upgrades them if they are installed. Returns `old` and `new` for each package that changed."
    ),
    declare!(
        "pkg.latest_version",
        pkg::latest_version,
        "Returns the version that `pkg.install` would bring, or empty text if there is no newer one. For several names, a map."
    ),
    declare!("pkg.list_pkgs", pkg::list_pkgs, "Returns the version of each installed package."),
    declare!(
        "pkg.list_upgrades",
        pkg::list_upgrades,
        "Returns the new version of each package that can be upgraded."
    ),
    declare!(
        "pkg.refresh_db",
        pkg::refresh_db,
        "Fetches the package lists. With apt it returns, for each source, `True` (fetched), `None` (unchanged) or `False`. With dnf it returns `True` if there are upgrades, or else `None`."
    ),
    declare!(
        "pkg.remove",
        pkg::remove,
        "Removes packages. Returns `old` and `new` for each that changed."
    ),
    declare!(
        "pkg.purge",
        pkg::purge,
        "Removes packages with their config files. With apt the changes are under `installed`, and under `removed` for packages that had only config files."
    ),
    declare!(
        "pkg.upgrade",
        pkg::upgrade,
        "Upgrades every package, or those named. Returns `old` and `new` for each that changed."
    ),
    declare!(
        "pkg.version",
        pkg::version,
        "Returns the installed version, or empty text. For several names or a glob, a map."
    ),
    declare!("service.available", service::available, "Returns whether the service exists."),
    declare!("service.enabled", service::enabled, "Returns whether it starts at boot."),
    declare!("service.start", service::start, "Starts it, and returns `True`."),
    declare!("service.stop", service::stop, "Stops it, and returns `True`."),
    declare!(
        "service.restart",
        service::restart,
        "Restarts it, or starts it if it is stopped, and returns `True`."
    ),
    declare!(
        "service.reload",
        service::reload,
        "Makes it read its config again, and returns `True`."
    ),
    declare!("service.enable", service::enable, "Makes it start at boot, and returns `True`."),
    declare!(
        "service.disable",
        service::disable,
        "Keeps it from starting at boot, and returns `True`."
    ),
    declare!(
        "service.status",
        service::status,
        "Returns whether the service is running. For a glob, a map."
    ),
    declare!(
        "system.reboot",
        system::reboot,
        "Reboots the host, once the master has stored this run's outcome. If the master stays away for a minute, the host reboots all the same and reports afterwards."
    ),
    declare!("test.echo", test::echo, "Returns its text."),
    declare!("test.ping", test::ping, "Returns `True`."),
    declare!("test.sleep", test::sleep, "Waits, and returns `True`."),
    declare!("test.version", test::version, "Returns the minion's version of Brine."),
];

#[allow(clippy::large_enum_variant)]
pub enum Prepared {
    /// The run is over already, and had no effect.
    Answer(Outcome),
    /// The run needs a runner.
    Run(Plan),
    /// The run needs a runner and a worker. The worker prepares the call again, and does the work.
    Work(Plan, Work),
}

type Work = Box<dyn FnOnce(&Shell) -> worker::Result<Json>>;

impl Prepared {
    fn work(plan: Plan, work: impl FnOnce(&Shell) -> worker::Result<Json> + 'static) -> Self {
        let plan = Plan { returns: Returns::Reply.into(), log_level: "debug".into(), ..plan };
        Self::Work(plan, Box::new(work))
    }

    fn value(value: impl Into<Value>) -> Self {
        let outcome = Outcome::new(Status::Succeeded, Some(true), "");
        Self::Answer(Outcome {
            value: Some(value.into()),
            retcode: Some(0),
            duration_ms: Some(0),
            ..outcome
        })
    }
}

/// Checks a call, and has no effect.
pub fn prepare(call: &Call) -> Prepared {
    let result = match FUNCTIONS.iter().find(|function| function.name == call.function) {
        Some(function) => (function.prepare)(call),
        None => {
            let names = || FUNCTIONS.iter().map(|function| function.name);
            let advice = match suggest::closest(&call.function, names()) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("this minion has {}.", names().collect::<Vec<_>>().join(", ")),
            };
            Err(format!("'{}' is not available: {advice}", call.function))
        }
    };
    match result {
        Ok(Prepared::Work(plan, work)) => {
            Prepared::Work(Plan { call: Some(call.clone()), ..plan }, work)
        }
        Ok(prepared) => prepared,
        Err(reason) => Prepared::Answer(Outcome::rejected(reason)),
    }
}
