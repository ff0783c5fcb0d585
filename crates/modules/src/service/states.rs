//! `service.*`

use std::cell::OnceCell;

use brine_module_api::arguments::Number;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{AtBoot, Init, ServiceName, Services};

#[derive(Deserialize, JsonSchema)]
pub struct Service {
    /// The service.
    name: ServiceName,
    /// Whether it is to start at boot. Default: as it is.
    enable: Option<bool>,
    /// Except under systemd: don't ask the service whether it runs, but look for a command line with this text.
    sig: Option<String>,
    /// Seconds to wait after a start or a stop, before looking.
    init_delay: Option<Number>,
    /// When a state that it watches has changed, reload it, and don't restart it.
    #[serde(default)]
    reload: bool,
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

fn services<'a>(scope: &'a Scope) -> Result<Box<dyn Services + 'a>> {
    let known = scope.run.cache::<OnceCell<Init>>();
    let init = known.get().map_or_else(|| Init::find(&scope.executor), |init| Ok(*init))?;
    Ok(known.get_or_init(|| init).services(&scope.executor))
}

impl Service {
    fn is_running(&self, scope: &Scope) -> Result<bool> {
        match &self.sig {
            Some(sig) => Ok(scope
                .call("service.status", json!({"name": self.name.to_string(), "sig": sig}))?
                == true),
            None => Ok(services(scope)?.is_running(&self.name)?),
        }
    }

    fn require(&self, scope: &Scope) -> Result<()> {
        if services(scope)?.is_available(&self.name)? {
            Ok(())
        } else {
            Err(missing_prerequisite(format!("The named service {} is not available", self.name)))
        }
    }

    fn call(&self, scope: &Scope, verb: &str) -> Result<()> {
        let Self { name, no_block, unmask, unmask_runtime, .. } = self;
        let arguments = json!({"name": name.to_string(), "no_block": no_block, "unmask": unmask, "unmask_runtime": unmask_runtime});
        scope.call(&format!("service.{verb}"), arguments).map(drop)
    }

    /// `runs` is whether it must run afterwards.
    fn step<'a>(&'a self, scope: &'a Scope, verb: &'a str, runs: bool) -> Step<'a> {
        let name = &self.name;
        Step::new(json!({name.to_string(): true}), move || {
            self.call(scope, verb)?;
            if self.no_block {
                return Ok(());
            }
            self.init_delay.inspect(|delay| std::thread::sleep(delay.seconds()));
            match self.is_running(scope)? == runs {
                true => Ok(()),
                false => Err(format!(
                    "Service {name} is {} after its {verb}. If it needs time, set init_delay.",
                    if runs { "not running" } else { "still running" }
                )
                .into()),
            }
        })
    }

    fn at_boot<'a>(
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
        let step = Step::open(changes.clone(), move |report| {
            self.call(scope, verb)?;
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

    fn start<'a>(&'a self, scope: &'a Scope, plan: Plan<'a>) -> Plan<'a> {
        plan.or(
            [self.step(scope, "start", true)],
            format!("Service {} is set to start", self.name),
            format!("Started service {}", self.name),
        )
    }

    fn refresh<'a>(&'a self, scope: &'a Scope, plan: Plan<'a>) -> Plan<'a> {
        let verb = if self.reload { "reload" } else { "restart" };
        plan.or(
            [self.step(scope, verb, true)],
            format!("Service is set to be {verb}ed"),
            format!("Service {verb}ed"),
        )
    }
}

/// Starts a service. When a state that it watches has changed, it is restarted.
#[derive(Deserialize, JsonSchema)]
pub struct Running(Service);

impl State for Running {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Self(service) = self;
        service.require(scope)?;
        let plan = service.at_boot(
            scope,
            Plan::unchanged(format!("The service {} is already running", service.name)),
            service.enable,
        )?;
        Ok(match service.is_running(scope)? {
            false => service.start(scope, plan),
            // With changes of its own, it gets no chance to react.
            true if plan.has_work() && !scope.changed.is_empty() => service.refresh(scope, plan),
            true => plan,
        })
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        let (Self(service), plan) = (self, Plan::unchanged(""));
        Some(service.is_running(scope).map(|runs| {
            if runs { service.refresh(scope, plan) } else { service.start(scope, plan) }
        }))
    }
}

/// Stops a service. It is no failure if there is none.
#[derive(Deserialize, JsonSchema)]
pub struct Dead(Service);

impl State for Dead {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (Self(service), name) = (self, &self.0.name);
        if let Err(fault) = service.require(scope) {
            return if fault.is_missing_prerequisite {
                Ok(Plan::unchanged(fault.reason))
            } else {
                Err(fault)
            };
        }
        let stop = service.is_running(scope)?.then(|| service.step(scope, "stop", false));
        let plan = Plan::unchanged(format!("The service {name} is already dead")).or(
            stop,
            format!("Service {name} is set to be killed"),
            format!("Service {name} was killed"),
        );
        service.at_boot(scope, plan, service.enable)
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        (!scope.is_planned_first).then(|| self.plan(scope))
    }
}

/// Makes a service start at boot, and neither starts nor stops it.
#[derive(Deserialize, JsonSchema)]
pub struct Enabled(Service);

impl State for Enabled {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.0.require(scope)?;
        self.0.at_boot(
            scope,
            Plan::unchanged(format!("Service {} is already enabled", self.0.name)),
            Some(true),
        )
    }
}

/// Keeps a service from starting at boot.
#[derive(Deserialize, JsonSchema)]
pub struct Disabled(Service);

impl State for Disabled {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.0.at_boot(
            scope,
            Plan::unchanged(format!("Service {} is already disabled", self.0.name)),
            Some(false),
        )
    }
}
