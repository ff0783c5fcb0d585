//! What the minion does for its workers, and for its grains.

use brine_process::{Isolation, descriptors};
use brine_proto::v1::{Call, Nothing, Value, ask, from_minion, told};
use serde_json::Value as Json;

use super::Minion;
use super::relay::Errand;
use crate::plan::Order;
use crate::{functions, grains, runner};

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
        let call = Call { function: "saltutil.refresh_grains".into(), ..Call::default() };
        let functions::Next::Run(mut plan) = functions::prepare(&call, None).settle(Json::default)
        else {
            return;
        };
        plan.add_env(&self.config.job_env);
        let order = Order {
            plan,
            run: format!("grains:{}", self.home.id),
            home: self.home.clone(),
            ..Order::default()
        };
        let launched = descriptors::memory_file("brine-spool", b"")
            .and_then(|spool| runner::launch(&order, spool, Isolation::Session));
        if let Err(error) = launched {
            tracing::error!("cannot run the programs of _grains: {error}");
        }
    }
}
