//! `brine call`: one function on this host, under a runner, with no job.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use brine_config::MinionConfig;
use brine_files::extensions;
use brine_process::{Isolation, Process, host};
use brine_proto::limits::MIB;
use brine_proto::v1::{Call, Chunk, Outcome, Status};

use crate::functions::{self, Next};
use crate::home::{self, Home, Reach};
use crate::plan::{Deadline, Order};
use crate::spool::{self, Record};
use crate::worker::fetch;
use crate::{MinionError, grains, runner};

/// As a master's default.
const MAX_OUTPUT: u64 = 128 * MIB as u64;

pub enum Begun {
    Over(Outcome),
    Running(Running),
}

pub struct Running {
    runner: Process,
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
    let reach = if local.is_some() || config.is_masterless { Reach::Local } else { Reach::Call };
    // Only root can read the id that the minion has remembered.
    let id = home::find_id(config).or_else(|_| Ok::<_, MinionError>(host::name()?.parse()?))?;
    let mut home = Home::new(config, &id, reach)?;
    Local { file_roots: home.file_roots, pillar_roots: home.pillar_roots } =
        local.unwrap_or_default();
    let listed = match functions::names().any(|name| name == call.function) {
        true => Ok(Vec::new()),
        false => fetch::list(&home, "base", &extensions::module_prefix(&call.function)),
    };
    let module =
        listed.as_ref().ok().and_then(|entries| extensions::module_of(&call.function, entries));
    let mut trouble = None;
    let grains =
        || grains::collect(&home).map_err(|reason| trouble = Some(reason)).unwrap_or_default();
    let mut plan = match (functions::prepare(call, module).settle(grains), trouble) {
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
    let order = Order { plan, run, deadline, max_output: MAX_OUTPUT, home, ..Order::default() };
    Ok(Begun::Running(Running::launch(&order)?))
}

impl Running {
    pub(crate) fn launch(order: &Order) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let runner = runner::launch(order, OwnedFd::from(writer).into(), Isolation::Session)?;
        Ok(Self { runner, records: OwnedFd::from(reader).into() })
    }

    /// What to call, from any thread, to cancel the run.
    pub fn canceller(&self) -> impl Fn() + Send + use<> {
        let runner = self.runner;
        move || runner.signal(runner::CANCEL)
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
                        "The call's runner has died, so its command may still be running.",
                    );
                }
            }
        }
    }
}
