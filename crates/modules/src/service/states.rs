//! The states `service.running`, `service.dead`, `service.enabled` and `service.disabled`.

use std::cell::OnceCell;

use brine_module_api::arguments::Number;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{self, Action, AtBoot, Change, Init, ServiceName, Services, SystemdOptions};

#[derive(Deserialize, JsonSchema)]
pub struct Service {
    /// The service's name, such as `nginx`.
    name: ServiceName,
    /// For `service.running` and `service.dead`: whether the service is to start at boot. By
    /// default that setting stays as it is.
    enable: Option<bool>,
    /// Text to look for in the command lines of all processes, instead of asking the init system
    /// whether the service runs. It is ignored under systemd.
    sig: Option<String>,
    /// The number of seconds to wait after a start, a restart, a reload or a stop, before checking
    /// whether the service runs. Default 0.
    init_delay: Option<Number>,
    /// For `service.running`: when a watched state has changed, reload the service instead of
    /// restarting it. Default false.
    #[serde(default)]
    reload: bool,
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

/// The services of the init system, which is looked up once in a run.
fn services<'a>(scope: &'a Scope) -> Result<Box<dyn Services + 'a>> {
    let cached = scope.run.cache::<OnceCell<Init>>();
    let init = cached.get().map_or_else(|| Init::find(&scope.executor), |init| Ok(*init))?;
    Ok(cached.get_or_init(|| init).services(&scope.executor))
}

impl Service {
    fn is_running(&self, scope: &Scope) -> Result<bool> {
        match &self.sig {
            Some(sig) => Ok(provider::is_running(&scope.executor, &self.name, Some(sig))?),
            None => Ok(services(scope)?.is_running(&self.name)?),
        }
    }

    /// Fails if the host has no such service.
    fn require(&self, scope: &Scope) -> Result<()> {
        if services(scope)?.is_available(&self.name)? {
            Ok(())
        } else {
            Err(missing_prerequisite(format!("The named service {} is not available", self.name)))
        }
    }

    fn change(&self, scope: &Scope, change: Change) -> Result<()> {
        let Self { no_block, unmask, unmask_runtime, .. } = *self;
        let options = SystemdOptions { no_block, unmask, unmask_runtime };
        Ok(provider::change(&scope.executor, &self.name, change, options)?)
    }

    /// The step that does an action, and then checks that the service is running, or has stopped.
    fn step<'a>(&'a self, scope: &'a Scope, action: Action) -> Step<'a> {
        let name = &self.name;
        Step::new(json!({name.to_string(): true}), move || {
            self.change(scope, Change::Act(action))?;
            if self.no_block {
                return Ok(());
            }
            if let Some(delay) = self.init_delay {
                std::thread::sleep(delay.seconds());
            }
            let must_run = action != Action::Stop;
            if self.is_running(scope)? == must_run {
                return Ok(());
            }
            let state = if must_run { "not running" } else { "still running" };
            let verb = action.verb();
            Err(format!(
                "Service {name} is {state} after its {verb}. If it needs time, set init_delay."
            )
            .into())
        })
    }

    /// Adds the step that enables or disables the service, if `enable` is given and not yet met.
    fn with_boot_setting<'a>(
        &'a self,
        scope: &'a Scope,
        plan: Plan<'a>,
        enable: Option<bool>,
    ) -> Result<Plan<'a>> {
        let Some(enable) = enable else { return Ok(plan) };
        let name = &self.name;
        let verb = if enable { "enable" } else { "disable" };
        let wanted = if enable { AtBoot::Enabled } else { AtBoot::Disabled };
        let before = services(scope)?.at_boot(name)?;
        if before == AtBoot::Fixed && !enable {
            return Ok(plan.warn([format!("Service {name} has nothing to disable, as its unit is static or generated. Only a mask keeps other units from starting it.")]));
        }
        if before == wanted || before == AtBoot::Fixed {
            return Ok(plan);
        }
        let changes = json!({name.to_string(): true});
        let step = Step::reporting(changes.clone(), move |report| {
            self.change(scope, Change::SetEnabled(enable))?;
            match services(scope)?.at_boot(name)? {
                // A generator enables such a unit at each boot, and it has no [Install] section.
                AtBoot::UntilReboot if enable && before == AtBoot::UntilReboot => {}
                after if after == wanted || after == AtBoot::Fixed => report.add(changes),
                _ => return Err(format!(
                    "The command to {verb} {name} has succeeded, yet the service is not {verb}d."
                )
                .into()),
            }
            Ok(())
        });
        Ok(plan.or(
            [step],
            format!("Service {name} set to be {verb}d"),
            format!("Service {name} has been {verb}d"),
        ))
    }

    fn with_start<'a>(&'a self, scope: &'a Scope, plan: Plan<'a>) -> Plan<'a> {
        plan.or(
            [self.step(scope, Action::Start)],
            format!("Service {} is set to start", self.name),
            format!("Started service {}", self.name),
        )
    }

    /// Adds the step that reacts to a watched state: a restart, or a reload.
    fn with_restart<'a>(&'a self, scope: &'a Scope, plan: Plan<'a>) -> Plan<'a> {
        let action = if self.reload { Action::Reload } else { Action::Restart };
        let verb = action.verb();
        plan.or(
            [self.step(scope, action)],
            format!("Service is set to be {verb}ed"),
            format!("Service {verb}ed"),
        )
    }
}

/// Starts a service that is not running. When a watched state has changed, the service is
/// restarted, or with `reload` reloaded.
#[derive(Deserialize, JsonSchema)]
pub struct Running(Service);

impl State for Running {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self(service) = self;
        service.require(scope)?;
        let plan = service.with_boot_setting(
            scope,
            Plan::unchanged(format!("The service {} is already running", service.name)),
            service.enable,
        )?;
        Ok(match service.is_running(scope)? {
            false => service.with_start(scope, plan),
            // The engine skips `mod_watch` for a state that has changes of its own, so the restart
            // for a watched state must be part of this plan.
            true if plan.has_work() && !scope.changed.is_empty() => {
                service.with_restart(scope, plan)
            }
            true => plan,
        })
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        let Self(service) = self;
        let plan = Plan::unchanged("");
        Some(service.is_running(scope).map(|is_running| {
            if is_running {
                service.with_restart(scope, plan)
            } else {
                service.with_start(scope, plan)
            }
        }))
    }
}

/// Stops a service that is running. The state succeeds if the host has no such service.
#[derive(Deserialize, JsonSchema)]
pub struct Dead(Service);

impl State for Dead {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self(service) = self;
        let name = &service.name;
        match service.require(scope) {
            Err(error) if error.is_missing_prerequisite => {
                return Ok(Plan::unchanged(error.reason));
            }
            other => other?,
        }
        let stop = service.is_running(scope)?.then(|| service.step(scope, Action::Stop));
        let plan = Plan::unchanged(format!("The service {name} is already dead")).or(
            stop,
            format!("Service {name} is set to be killed"),
            format!("Service {name} was killed"),
        );
        service.with_boot_setting(scope, plan, service.enable)
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        scope.is_listener.then(|| self.plan(scope))
    }
}

/// Makes a service start at boot, and neither starts nor stops it.
#[derive(Deserialize, JsonSchema)]
pub struct Enabled(Service);

impl State for Enabled {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.0.require(scope)?;
        self.0.with_boot_setting(
            scope,
            Plan::unchanged(format!("Service {} is already enabled", self.0.name)),
            Some(true),
        )
    }
}

/// Keeps a service from starting at boot, and neither starts nor stops it.
#[derive(Deserialize, JsonSchema)]
pub struct Disabled(Service);

impl State for Disabled {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.0.with_boot_setting(
            scope,
            Plan::unchanged(format!("Service {} is already disabled", self.0.name)),
            Some(false),
        )
    }
}
