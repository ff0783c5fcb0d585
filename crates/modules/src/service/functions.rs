//! The `service` functions: Salt's arguments and return values over the provider.

use brine_module_api::binder::wrong_argument;
use brine_module_api::types::Nothing;
use brine_module_api::{Prepared, in_worker};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::provider::{self, Action, Change, Init, ServiceName, Services, SystemdOptions};

/// Prepares a function that works on the services of the running init system.
fn with_services(
    work: impl FnOnce(&dyn Services) -> brine_exec::Result<Json> + 'static,
) -> Result<Prepared, String> {
    in_worker(|executor| work(&*Init::find(executor)?.services(executor)))
}

#[derive(Deserialize, JsonSchema)]
pub struct Service {
    /// The service's name, such as `nginx`.
    name: ServiceName,
}

pub fn available(Service { name }: Service) -> Result<Prepared, String> {
    with_services(move |services| Ok(services.is_available(&name)?.into()))
}

pub fn reread(_: Nothing) -> Result<Prepared, String> {
    with_services(|services| services.reread().map(|()| true.into()))
}

pub fn enabled(Service { name }: Service) -> Result<Prepared, String> {
    with_services(move |services| Ok(services.is_enabled(&name)?.into()))
}

#[derive(Deserialize, JsonSchema)]
pub struct Target {
    /// The service's name, such as `nginx`.
    name: ServiceName,
    /// systemd only: queue the action, and do not wait for the service. Default false.
    #[serde(default)]
    no_block: bool,
    /// systemd only: first remove the unit's mask. Default false.
    #[serde(default)]
    unmask: bool,
    /// systemd only: first remove a mask that was set with `systemctl mask --runtime`. Default
    /// false.
    #[serde(default)]
    unmask_runtime: bool,
}

impl Target {
    fn prepare(self, change: Change) -> Result<Prepared, String> {
        let Self { name, no_block, unmask, unmask_runtime } = self;
        let options = SystemdOptions { no_block, unmask, unmask_runtime };
        in_worker(move |executor| {
            provider::change(executor, &name, change, options)?;
            Ok(true.into())
        })
    }
}

pub fn start(target: Target) -> Result<Prepared, String> {
    target.prepare(Change::Act(Action::Start))
}

pub fn stop(target: Target) -> Result<Prepared, String> {
    target.prepare(Change::Act(Action::Stop))
}

pub fn restart(target: Target) -> Result<Prepared, String> {
    target.prepare(Change::Act(Action::Restart))
}

pub fn reload(target: Target) -> Result<Prepared, String> {
    target.prepare(Change::Act(Action::Reload))
}

pub fn enable(target: Target) -> Result<Prepared, String> {
    target.prepare(Change::SetEnabled(true))
}

pub fn disable(target: Target) -> Result<Prepared, String> {
    target.prepare(Change::SetEnabled(false))
}

#[derive(Deserialize, JsonSchema)]
pub struct Status {
    /// The service's name, or a glob that selects several services.
    name: String,
    /// Text to look for in the command lines of all processes, instead of asking the init system.
    /// It is ignored under systemd, and with a glob.
    sig: Option<String>,
}

pub fn status(Status { name, sig }: Status) -> Result<Prepared, String> {
    if name.contains(['*', '?', '[']) {
        let pattern = glob::Pattern::new(&name)
            .map_err(|error| format!("The glob is wrong: {}.", error.msg))?;
        return with_services(move |services| {
            let mut running = Map::new();
            for name in services.names()?.into_iter().filter(|name| pattern.matches(name)) {
                if let Ok(service) = name.clone().try_into() {
                    running.insert(name, services.is_running(&service)?.into());
                }
            }
            Ok(running.into())
        });
    }
    let name = ServiceName::try_from(name)
        .map_err(|cause| wrong_argument("service.status", "name", cause))?;
    in_worker(move |executor| Ok(provider::is_running(executor, &name, sig.as_deref())?.into()))
}
