//! Keeps the minion's grains and its entries in the mine up to date, without a job.

use std::ops::Range;
use std::time::Duration;

use brine_config::MinionConfig;
use brine_exec::spec::{Deadline, RunSpec};
use brine_messages::v1::{Call, Status, Value};
use brine_module_api::Next;
use brine_modules::REGISTRY;
use serde_json::Value as Json;
use tokio::time::Instant;

use super::Minion;
use crate::call;

const BACKGROUND_DEADLINE_MS: u64 = 600_000;
const FIRST_MINE_DELAY_SECS: Range<u64> = 60..120;

impl Minion {
    /// Collects the grains again for each new link, since the host may have had no address yet
    /// when the minion started.
    pub(super) fn collect_grains(&mut self) {
        match brine_grains::collect(&self.context) {
            Ok(fresh) => self.journal.set_grains(&fresh.into()),
            Err(reason) if self.journal.has_grains() => {
                tracing::error!(reason, "the grains stay as they were")
            }
            Err(reason) => {
                tracing::error!(reason, "only the core grains are set");
                let core = Json::from(brine_grains::core(&self.context));
                self.journal.set_grains(&Value::from(core));
            }
        }
    }

    /// Runs the programs and the Python of `_grains/`, if the minion has had any. Until they have
    /// finished, the grains that they gave last time are used.
    pub(super) fn run_grain_programs(&self) {
        let folder = self.context.cache(brine_grains::PROGRAMS_DIR);
        let has_python = !brine_grains::FromPython::read(&self.context).digest.is_empty();
        if has_python || brine_sys::files::file_names(folder).next().is_some() {
            self.run_in_background("saltutil.refresh_grains");
        }
    }

    /// When the first `mine.update` is due. Without `mine_functions` in the config, only the pillar
    /// can name any. Then the minion waits for a random time, so that a fleet that starts together
    /// does not request all of its pillars at once.
    pub(super) fn first_mine_update(config: &MinionConfig) -> Option<Instant> {
        let wait = if config.has_mine_functions { 0 } else { fastrand::u64(FIRST_MINE_DELAY_SECS) };
        config.mine_interval.map(|_| Instant::now() + Duration::from_secs(wait))
    }

    pub(super) fn update_mine(&mut self) {
        self.mine_due = self.config.mine_interval.map(|interval| Instant::now() + interval);
        self.run_in_background("mine.update");
    }

    /// Runs a function under a supervisor, with no job and no spool. A failure is only logged.
    fn run_in_background(&self, function: &'static str) {
        let call = Call { function: function.into(), ..Call::default() };
        let Next::Run(mut command) = REGISTRY.prepare(&call, None).into_next(Json::default) else {
            return;
        };
        command.add_env(&self.config.job_env);
        let spec = RunSpec {
            command,
            run: format!("{function}:{}", self.context.id),
            deadline: Some(Deadline::from_now(BACKGROUND_DEADLINE_MS)),
            minion: self.context.clone(),
            ..RunSpec::default()
        };
        let running = match call::Running::launch(&spec) {
            Ok(running) => running,
            Err(error) => return tracing::error!("cannot start {function}: {error}"),
        };
        let span = tracing::Span::current();
        tokio::task::spawn_blocking(move || {
            let outcome = running.finish(drop);
            if outcome.status() != Status::Succeeded {
                tracing::warn!(parent: span, reason = outcome.reason, "{function} has failed");
            }
        });
    }
}
