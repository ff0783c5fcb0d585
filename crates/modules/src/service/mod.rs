//! `service`: services, under systemd, Upstart or SysV init.

mod functions;
pub mod provider;
mod states;

use brine_module_api::lint::InLint;
use brine_module_api::{Module, function, state};

pub const MODULE: Module = Module {
    functions: &[
        function!("service.available", functions::available, "Returns whether the service exists.")
            .in_lint(InLint::FALSE),
        function!(
            "service.enabled",
            functions::enabled,
            "Returns whether the service starts at boot."
        )
        .in_lint(InLint::FALSE),
        function!("service.start", functions::start, "Starts a service, and returns `True`."),
        function!("service.stop", functions::stop, "Stops a service, and returns `True`."),
        function!(
            "service.restart",
            functions::restart,
            "Restarts a service, or starts it if it is stopped, and returns `True`."
        ),
        function!(
            "service.reload",
            functions::reload,
            "Makes a service read its config again, and returns `True`."
        ),
        function!(
            "service.enable",
            functions::enable,
            "Makes a service start at boot, and returns `True`."
        ),
        function!(
            "service.disable",
            functions::disable,
            "Keeps a service from starting at boot, and returns `True`."
        ),
        function!(
            "service.systemctl_reload",
            functions::reread,
            "Makes the init system read its files again, and returns `True`."
        ),
        function!(
            "service.status",
            functions::status,
            "Returns whether the service is running. For a glob, it returns a map by the services' names."
        )
        .in_lint(InLint::FALSE),
    ],
    states: &[
        state!("service.running", states::Running, Warned).with_mod_watch()
            .ignored(&["full_restart", "skip_verify"])
            .unsupported(&["force"]),
        state!("service.dead", states::Dead, Warned).with_mod_watch()
            .ignored(&["full_restart", "skip_verify"])
            .unsupported(&["force"]),
        state!("service.enabled", states::Enabled, Warned)
            .ignored(&["full_restart", "skip_verify"])
            .unsupported(&["force"]),
        state!("service.disabled", states::Disabled, Warned)
            .ignored(&["full_restart", "skip_verify"])
            .unsupported(&["force"]),
    ],
};
