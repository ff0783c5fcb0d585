//! What the minion does for its workers, its grains, its mine and its schedule.

use std::time::Duration;

use brine_config::MinionConfig;
use brine_exec::spec::{Deadline, RunSpec};
use brine_messages::v1::{
    Call, Nothing, Status, Value, WorkerRequest, from_minion, worker_request, worker_response,
};
use brine_modules::REGISTRY;
use serde_json::Value as Json;
use tokio::time::Instant;

use super::Minion;
use super::relay::Errand;
use crate::call;

const OWN_DEADLINE_MS: u64 = 600_000;
/// In seconds.
const MINE_DELAY: std::ops::Range<u64> = 60..120;

impl Minion {
    /// With no link the errand is dropped, and its worker asks again.
    pub(super) fn on_errand(&mut self, mut errand: Errand) {
        if let Some(worker_request::Body::SetGrains(grains)) = &mut errand.ask.body {
            match brine_grains::collect(&self.minion) {
                Ok(fresh) => *grains = fresh.into(),
                Err(reason) => return errand.answer(worker_response::Body::Error(reason)),
            }
            self.journal.set_grains(grains);
            // The next Hello will carry them.
            if !self.link.is_up() {
                return errand.answer(worker_response::Body::Done(Nothing {}));
            }
        }
        if self.link.is_up() {
            self.link.send(from_minion::Body::Request(self.relay.pass_on(errand)));
        }
    }

    /// Afresh for each link, as a host may have had no address when its minion started.
    pub(super) fn grains_for_link(&mut self) {
        match brine_grains::collect(&self.minion) {
            Ok(fresh) => self.journal.set_grains(&fresh.into()),
            Err(reason) if self.journal.has_grains() => {
                tracing::error!(reason, "the grains stay as they were")
            }
            Err(reason) => {
                tracing::error!(reason, "only the core grains are set");
                self.journal.set_grains(&Value::from(Json::from(brine_grains::core(&self.minion))));
            }
        }
    }

    /// In the background. Until they have answered, what they printed last time holds.
    pub(super) fn run_grain_programs(&self) {
        if brine_sys::files::file_names(self.minion.cache(brine_grains::PROGRAMS)).next().is_none()
        {
            return;
        }
        self.run_own("saltutil.refresh_grains");
    }

    /// With no `mine_functions` in its config it waits a while, so that a fleet that starts
    /// together does not ask for all of its pillars at once.
    pub(super) fn first_mine_update(config: &MinionConfig) -> Option<Instant> {
        let wait = if config.has_mine_functions { 0 } else { fastrand::u64(MINE_DELAY) };
        config.mine_interval.map(|_| Instant::now() + Duration::from_secs(wait))
    }

    pub(super) fn ask_for_job(&mut self) {
        if let Some((id, job)) = self.schedule.next() {
            self.link.send(from_minion::Body::Request(WorkerRequest {
                id,
                body: Some(worker_request::Body::OwnJob(job)),
            }));
        }
    }

    pub(super) fn update_mine(&mut self) {
        self.mine_due = self.config.mine_interval.map(|interval| Instant::now() + interval);
        self.run_own("mine.update");
    }

    /// Runs a function with no job, and logs its failure.
    fn run_own(&self, function: &'static str) {
        let call = Call { function: function.into(), ..Call::default() };
        let brine_module_api::Next::Run(mut plan) =
            REGISTRY.prepare(&call, None).settle(Json::default)
        else {
            return;
        };
        plan.add_env(&self.config.job_env);
        let spec = RunSpec {
            command: plan,
            run: format!("{function}:{}", self.minion.id),
            deadline: Some(Deadline::from_now(OWN_DEADLINE_MS)),
            minion: self.minion.clone(),
            ..RunSpec::default()
        };
        let span = tracing::Span::current();
        match call::Running::launch(&spec) {
            Err(error) => tracing::error!("cannot start {function}: {error}"),
            Ok(running) => drop(tokio::task::spawn_blocking(move || {
                let outcome = running.finish(drop);
                if outcome.status() != Status::Succeeded {
                    tracing::warn!(parent: span, reason = outcome.reason, "{function} has failed");
                }
            })),
        }
    }
}
