//! What the minion does for its workers, its grains, its mine and its schedule.

use std::time::Duration;

use brine_config::MinionConfig;
use brine_proto::v1::{Ask, Call, Nothing, Status, Value, ask, from_minion, told};
use serde_json::Value as Json;
use tokio::time::Instant;

use super::Minion;
use super::relay::Errand;
use crate::plan::{Deadline, Order};
use crate::{call, functions, grains};

const OWN_DEADLINE_MS: u64 = 600_000;
/// In seconds.
const MINE_DELAY: std::ops::Range<u64> = 60..120;

impl Minion {
    /// With no link the errand is dropped, and its worker asks again.
    pub(super) fn on_errand(&mut self, mut errand: Errand) {
        if let Some(ask::Body::SetGrains(grains)) = &mut errand.ask.body {
            match grains::collect(&self.home) {
                Ok(fresh) => *grains = fresh.into(),
                Err(reason) => return errand.answer(told::Body::Error(reason)),
            }
            self.journal.set_grains(grains);
            // The next Hello will carry them.
            if !self.link.is_up() {
                return errand.answer(told::Body::Done(Nothing {}));
            }
        }
        if self.link.is_up() {
            self.link.send(from_minion::Body::Ask(self.relay.pass_on(errand)));
        }
    }

    /// Afresh for each link, as a host may have had no address when its minion started.
    pub(super) fn grains_for_link(&mut self) {
        match grains::collect(&self.home) {
            Ok(fresh) => self.journal.set_grains(&fresh.into()),
            Err(reason) if self.journal.has_grains() => {
                tracing::error!(reason, "the grains stay as they were")
            }
            Err(reason) => {
                tracing::error!(reason, "only the core grains are set");
                self.journal.set_grains(&Value::from(Json::from(grains::core(&self.home))));
            }
        }
    }

    /// In the background. Until they have answered, what they printed last time holds.
    pub(super) fn run_grain_programs(&self) {
        if crate::init::file_names(self.home.cache(grains::PROGRAMS)).next().is_none() {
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
            self.link.send(from_minion::Body::Ask(Ask { id, body: Some(ask::Body::OwnJob(job)) }));
        }
    }

    pub(super) fn update_mine(&mut self) {
        self.mine_due = self.config.mine_interval.map(|interval| Instant::now() + interval);
        self.run_own("mine.update");
    }

    /// Runs a function with no job, and logs its failure.
    fn run_own(&self, function: &'static str) {
        let call = Call { function: function.into(), ..Call::default() };
        let functions::Next::Run(mut plan) = functions::prepare(&call, None).settle(Json::default)
        else {
            return;
        };
        plan.add_env(&self.config.job_env);
        let order = Order {
            plan,
            run: format!("{function}:{}", self.home.id),
            deadline: Some(Deadline::from_now(OWN_DEADLINE_MS)),
            home: self.home.clone(),
            ..Order::default()
        };
        let span = tracing::Span::current();
        match call::Running::launch(&order) {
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
