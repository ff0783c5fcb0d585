//! `brine call`: runs a function on this host, as `salt-call` does.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use brine_config::MinionConfig;
use brine_messages::duration::millis;
use brine_messages::output;
use brine_messages::v1::{Call, Run, Status};
use brine_minion::call::{self, Begun, Local};
use brine_sys::signals;

use crate::args::CallArgs;
use crate::display::{self, Lines, Results};
use crate::failure::{Exit, Failure};

/// What `salt-call` prints in place of the minion's id.
const LOCAL: &str = "local";

pub fn run(dir: &Path, args: &CallArgs) -> Result<(), Failure> {
    let config = MinionConfig::load_for_call(dir)?;
    let function = args.function.as_deref().unwrap_or("grains.items");
    if let Some(warning) = &config.base.missing_file {
        display::note(&format!("warning: {warning}"));
    }
    let call = Call { function: function.into(), words: args.arguments.clone(), ..Call::default() };
    let deadline_ms = args.deadline.and_then(|deadline| deadline.0).map(millis);
    let started_at_ms = SystemTime::now().duration_since(UNIX_EPOCH).ok().map(millis);
    let is_for_people = args.format.out.is_for_people();
    let mut chunks = Vec::new();
    let mut lines = args.stream.then(|| Lines::new(LOCAL, !is_for_people));

    let local =
        Local { file_roots: args.file_root.clone(), pillar_roots: args.pillar_root.clone() };
    let local = (args.local || args.file_root.len() + args.pillar_root.len() > 0).then_some(local);
    let mut outcome = match call::begin(&config, &call, local, deadline_ms)
        .map_err(|error| Failure::new(Exit::Failed, error))?
    {
        Begun::Over(outcome) => outcome,
        Begun::Running(running) => {
            // Cancel the run when this process is told to stop: no master knows of the run, so
            // nobody could find or stop it later.
            signals::on_any_stop(running.canceller())?;
            running.finish(|chunk| {
                if lines.as_mut().is_some_and(|lines| lines.push(&chunk).is_err()) {
                    lines = None;
                }
                chunks.push(chunk);
            })
        }
    };
    let status = outcome.status();
    let retcode = outcome.retcode;
    let was_streamed = lines.is_some() && is_for_people && !chunks.is_empty();
    lines.map_or(Ok(()), Lines::finish)?;
    if let Some(value) = &mut outcome.value {
        value.fill_output(&|stream| output::value(&chunks, stream));
    }
    let started_at_ms = started_at_ms.filter(|_| outcome.ran != Some(false));
    let run = Run {
        minion: LOCAL.into(),
        function: call.function,
        status: outcome.status,
        started_at_ms,
        outcome: Some(outcome),
        ..Run::default()
    };
    let mut results = Results::new(&args.format);
    if was_streamed {
        results.add_streamed(run)?;
    } else {
        results.add(run)?;
    }
    results.finish()?;
    match (status, retcode) {
        (_, Some(code @ 1..=255)) if args.retcode_passthrough && status != Status::Succeeded => {
            std::process::exit(code)
        }
        (Status::Succeeded, _) => Ok(()),
        (Status::Cancelled, _) => Err(Failure::new(Exit::Interrupted, "")),
        _ => Err(Failure::new(Exit::Failed, "")),
    }
}
