//! `brine call`: one function on this host, under a supervisor, with no job.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use brine_config::MinionConfig;
use brine_exec::context::{MasterAccess, MinionContext};
use brine_exec::master::fetch;
use brine_exec::spec::{Deadline, RunSpec};
use brine_exec::spool::{self, Record};
use brine_exec::supervisor;
use brine_fileserver::extensions;
use brine_messages::limits::MIB;
use brine_messages::v1::{Call, Chunk, Outcome, Status};
use brine_module_api::Next;
use brine_modules::REGISTRY;
use brine_sys::{Isolation, Process, host};

use crate::MinionError;

/// As a master's default.
const MAX_OUTPUT: u64 = 128 * MIB as u64;

pub enum Begun {
    Over(Outcome),
    Running(Running),
}

pub struct Running {
    supervisor: Process,
    records: File,
}

/// Folders that stand in for the config's, as the environment `base`.
#[derive(Default)]
pub struct Local {
    pub file_roots: Vec<String>,
    pub pillar_roots: Vec<String>,
}

/// With `local`, or `file_client: local`, nothing is asked of a master.
pub fn begin(
    config: &MinionConfig,
    call: &Call,
    local: Option<Local>,
    deadline_ms: Option<u64>,
) -> Result<Begun, MinionError> {
    let master_access = if local.is_some() || config.is_masterless {
        MasterAccess::Local
    } else {
        MasterAccess::Call
    };
    // Only root can read the id that the minion has remembered.
    let id = crate::identity::find_id(config)
        .or_else(|_| Ok::<_, MinionError>(host::name()?.parse()?))?;
    let mut minion = MinionContext::new(config, &id, master_access)?;
    Local { file_roots: minion.file_roots, pillar_roots: minion.pillar_roots } =
        local.unwrap_or_default();
    let listed = match REGISTRY.function(&call.function).is_some() {
        true => Ok(Vec::new()),
        false => fetch::list(&minion, "base", &extensions::module_prefix(&call.function)),
    };
    let module =
        listed.as_ref().ok().and_then(|entries| extensions::module_of(&call.function, entries));
    let mut trouble = None;
    let grains = || {
        brine_grains::collect(&minion).map_err(|reason| trouble = Some(reason)).unwrap_or_default()
    };
    let mut plan = match (REGISTRY.prepare(call, module).settle(grains), trouble) {
        (_, Some(reason)) => return Ok(Begun::Over(Outcome::rejected(reason))),
        (Next::Answer(mut outcome), _) => {
            if let Err(failure) = listed {
                outcome.reason += &format!(" It was not looked for in _modules. {failure}");
            }
            return Ok(Begun::Over(outcome));
        }
        (Next::Run(plan), _) => plan,
    };
    plan.add_env(&config.job_env);
    let deadline = deadline_ms.into_iter().chain(plan.timeout_ms).min().map(Deadline::from_now);
    let run = format!("call-{}-{}:{id}", std::process::id(), host::uptime_ms());
    let spec = RunSpec {
        command: plan,
        run,
        deadline,
        max_output: MAX_OUTPUT,
        minion,
        ..RunSpec::default()
    };
    Ok(Begun::Running(Running::launch(&spec)?))
}

impl Running {
    pub fn launch(spec: &RunSpec) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let supervisor =
            supervisor::launch(spec, OwnedFd::from(writer).into(), Isolation::Session)?;
        Ok(Self { supervisor, records: OwnedFd::from(reader).into() })
    }

    /// What to call, from any thread, to cancel the run.
    pub fn canceller(&self) -> impl Fn() + Send + use<> {
        let supervisor = self.supervisor;
        move || supervisor.signal(supervisor::CANCEL)
    }

    /// The outcome's value may stand for the output.
    pub fn finish(self, mut on_output: impl FnMut(Chunk)) -> Outcome {
        loop {
            match spool::read(|buffer, _| (&self.records).read_exact(buffer), 0) {
                Some((Record::Output(chunk), _)) => on_output(chunk),
                Some((Record::Ended(outcome), _)) => return outcome,
                Some(_) => {}
                None => {
                    return Outcome::new(
                        Status::Lost,
                        None,
                        "The call's supervisor has died, so its command may still be running.",
                    );
                }
            }
        }
    }
}
