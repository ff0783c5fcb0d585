//! `service.*`, in Salt's shapes.

use brine_exec::spec::CommandSpec;
use brine_exec::{supervisor, worker};
use brine_module_api::Prepared;
use brine_sys::Process;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::provider::{Action, Init, ServiceName, Services, Systemd};

fn job(
    work: impl FnOnce(&dyn Services) -> brine_exec::Result<Json> + 'static,
) -> Result<Prepared, String> {
    Ok(Prepared::work(CommandSpec::default(), |executor| {
        work(&*Init::find(executor)?.services(executor))
    }))
}

#[derive(Deserialize, JsonSchema)]
pub struct Service {
    /// The service.
    name: ServiceName,
}

pub fn available(Service { name }: Service) -> Result<Prepared, String> {
    job(move |services| Ok(services.is_available(&name)?.into()))
}

pub fn reread(_: brine_module_api::types::Nothing) -> Result<Prepared, String> {
    job(|services| services.reread().map(|()| true.into()))
}

pub fn enabled(Service { name }: Service) -> Result<Prepared, String> {
    job(move |services| Ok(services.is_enabled(&name)?.into()))
}

#[derive(Deserialize, JsonSchema)]
pub struct Change {
    /// The service.
    name: ServiceName,
    /// systemd only: don't wait for the service.
    #[serde(default)]
    no_block: bool,
    /// systemd only: remove a mask first.
    #[serde(default)]
    unmask: bool,
    /// systemd only: remove a mask that was set with `--runtime` first.
    #[serde(default)]
    unmask_runtime: bool,
}

impl Change {
    fn job(
        self,
        work: impl FnOnce(&dyn Services, &ServiceName) -> brine_exec::Result<()> + 'static,
    ) -> Result<Prepared, String> {
        Ok(Prepared::work(CommandSpec::default(), move |executor| {
            match Init::find(executor)? {
                Init::Systemd => {
                    let systemd = Systemd { executor, no_block: self.no_block };
                    for (wanted, runtime) in [(self.unmask, false), (self.unmask_runtime, true)] {
                        if wanted {
                            systemd.unmask(&self.name, runtime)?;
                        }
                    }
                    work(&systemd, &self.name)?;
                }
                other => work(&*other.services(executor), &self.name)?,
            }
            Ok(true.into())
        }))
    }
}

pub fn start(change: Change) -> Result<Prepared, String> {
    change.job(|services, name| services.act(name, Action::Start))
}

pub fn stop(change: Change) -> Result<Prepared, String> {
    change.job(|services, name| services.act(name, Action::Stop))
}

pub fn restart(change: Change) -> Result<Prepared, String> {
    change.job(|services, name| services.act(name, Action::Restart))
}

pub fn reload(change: Change) -> Result<Prepared, String> {
    change.job(|services, name| services.act(name, Action::Reload))
}

pub fn enable(change: Change) -> Result<Prepared, String> {
    change.job(|services, name| services.set_enabled(name, true))
}

pub fn disable(change: Change) -> Result<Prepared, String> {
    change.job(|services, name| services.set_enabled(name, false))
}

#[derive(Deserialize, JsonSchema)]
pub struct Status {
    /// The service, or a glob.
    name: String,
    /// Except under systemd: don't ask the service, but look for a command line with this text.
    sig: Option<String>,
}

pub fn status(Status { name, sig }: Status) -> Result<Prepared, String> {
    if name.contains(['*', '?', '[']) {
        let pattern = glob::Pattern::new(&name)
            .map_err(|error| format!("The glob is wrong: {}.", error.msg))?;
        return job(move |services| {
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
        .map_err(|error| format!("The argument `name` of service.status is wrong: {error}."))?;
    Ok(Prepared::work(CommandSpec::default(), move |executor| {
        let init = Init::find(executor)?;
        Ok(Json::Bool(match sig.filter(|sig| init != Init::Systemd && !sig.is_empty()) {
            Some(sig) => {
                {
                    // Their arguments hold the minion's id.
                    let is_ours = |line: &str| {
                        [supervisor::NAME, worker::NAME].iter().any(|name| line.starts_with(name))
                    };
                    let mut lines = Process::all().into_iter().map(Process::command_line);
                    lines.any(|line| line.contains(&sig) && !is_ours(&line))
                }
            }
            None => init.services(executor).is_running(&name)?,
        }))
    }))
}
