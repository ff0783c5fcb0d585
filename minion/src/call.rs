//! `brine call`: one function on this host, under a supervisor, with no job.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use brine_config::MinionConfig;
use brine_exec::context::{MasterAccess, MinionContext};
use brine_exec::spec::{Deadline, RunSpec};
use brine_exec::spool::{self, Record};
use brine_exec::supervisor;
use brine_messages::limits::MIB;
use brine_messages::v1::{Call, Chunk, Outcome, Status};
use brine_module_api::Next;
use brine_modules::REGISTRY;
use brine_sys::{Isolation, Process, host};

use crate::MinionError;

/// Equal to the default of a master's `max_output`.
const MAX_OUTPUT: u64 = 128 * MIB as u64;

/// What [`begin`] has made of a call.
pub enum Begun {
    /// The call was rejected, or its function needed no process.
    Over(Outcome),
    Running(Running),
}

/// A supervisor that reports through a pipe in place of a spool.
pub struct Running {
    supervisor: Process,
    records: File,
}

/// The options of `--local`: folders that replace the config's roots, as the environment `base`.
#[derive(Default)]
pub struct Local {
    pub file_roots: Vec<String>,
    pub pillar_roots: Vec<String>,
}

/// Starts a call. With `local`, or `file_client: local`, no request goes to a master.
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
    let local = local.unwrap_or_default();
    minion.file_roots = local.file_roots;
    minion.pillar_roots = local.pillar_roots;

    let module = brine_apply::jobs::find_module(&REGISTRY, &minion, call);

    let mut grains_error = None;
    let grains = || {
        brine_grains::collect(&minion).unwrap_or_else(|reason| {
            grains_error = Some(reason);
            Default::default()
        })
    };
    let next = REGISTRY.prepare(call, module).into_next(grains);
    if let Some(reason) = grains_error {
        return Ok(Begun::Over(Outcome::rejected(reason)));
    }
    let mut command = match next {
        Next::Run(command) => command,
        Next::Answer(outcome) => return Ok(Begun::Over(outcome)),
    };
    command.add_env(&config.job_env);
    let deadline = deadline_ms.into_iter().chain(command.timeout_ms).min().map(Deadline::from_now);
    let run = format!("call-{}-{}:{id}", std::process::id(), host::uptime_ms());
    let spec =
        RunSpec { command, run, deadline, max_output: MAX_OUTPUT, minion, ..RunSpec::default() };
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

    /// Waits for the outcome, and passes each chunk of output to `on_output`. The outcome's value
    /// may have placeholders for that output, which the caller fills in.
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
