//! Finds the minions that a client's target matches.
//!
//! Compiling a target and matching it against a fleet can take seconds, and all jobs pass through
//! the engine's one thread. So the engine only hands out a [`FleetSnapshot`], and the work is done
//! on other threads. The exception is an operator's short glob or list, which the engine matches itself,
//! as that costs less than making the snapshot.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_ledger::records::DataKind;
use brine_messages::v1::error::Kind;
use brine_messages::{MinionId, limits, v1};
use brine_sls::target::Target;
use futures_util::{StreamExt, stream};
use prost::Message;
use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::Backend;
use super::readers::Cost::Search;
use super::readers::MATCH_THREADS;
use crate::auth::access::Caller;
use crate::channels::input::Input;
use crate::channels::permits::FairSemaphore;
use crate::minions::matching::{FleetSnapshot, MATCH_TIMEOUT, Matched, Timed, select};
use crate::minions::pillars;
use crate::query::targets::require_rights;
use crate::request_error::{RequestError, invalid};

/// The timeout for rendering all pillars of one target. It is less than a client waits for its
/// reply.
const PILLARS_TIMEOUT: Duration = Duration::from_secs(45);
/// Pillars that are rendered at once for one target.
const PILLARS_AT_ONCE: usize = 8;

/// Limits the threads that match targets. Guests, the callers with limited rights, have permits of
/// their own, so they cannot take the operators'.
pub struct Matchers {
    operators: FairSemaphore,
    guests: FairSemaphore,
}

impl Default for Matchers {
    fn default() -> Self {
        let half = MATCH_THREADS / 2;
        Self { operators: FairSemaphore::new(half, 4), guests: FairSemaphore::new(half, 2) }
    }
}

impl Backend {
    /// Asks the engine for a snapshot. `None` if the master has no store at the moment.
    pub(super) async fn snapshot(&self) -> Option<Arc<FleetSnapshot>> {
        let (reply, snapshot) = oneshot::channel();
        self.engine.send(Input::Snapshot(reply)).await.ok()?;
        snapshot.await.ok()
    }

    /// Matches a job's target, and checks that the caller may call `function` on each minion.
    pub(super) async fn match_job(
        self: &Arc<Self>,
        caller: &Caller,
        function: String,
        expression: &v1::Target,
    ) -> Result<Matched, RequestError> {
        let (matched, fleet) = self.match_target(caller, expression).await?;
        if caller.guest_name().is_none() {
            return Ok(matched);
        }
        let checked = self.readers.run(caller, Search, move |caller| {
            require_rights(caller, &function, &matched.minions, fleet.data.grains())?;
            Ok(matched)
        });
        checked.await
    }

    /// Also returns the snapshot in which the target was matched.
    pub(super) async fn match_target(
        self: &Arc<Self>,
        caller: &Caller,
        expression: &v1::Target,
    ) -> Result<(Matched, Arc<FleetSnapshot>), RequestError> {
        if expression.encoded_len() > limits::CALL {
            return Err(invalid("a target may hold 1 MiB at most: use a glob"));
        }
        let is_operator = caller.guest_name().is_none();
        let permits = if is_operator { &self.matchers.operators } else { &self.matchers.guests };
        let permit = permits.take(&caller.name).await;
        let snapshot = self.snapshot().await.ok_or_else(unavailable)?;
        let caller = caller.clone();
        let expression = expression.clone();
        let fleet = snapshot.clone();
        let backend = self.clone();
        let selected = self.readers.run_match(move || {
            let _permit = permit;
            let target = Target::parse(&expression, &backend.nodegroups).map_err(invalid)?;
            if target.uses_pillar() && !is_operator {
                return Err(RequestError::Refused(Kind::NotAllowed, "not allowed: only root, the master's user and tokens with full access may target by pillar, as a match gives away a value".into()));
            }
            let is_accepted = |id: &MinionId| fleet.is_accepted(id);
            let matched = select(&target, &caller, fleet.accepted.iter(), is_accepted, fleet.data.grains())?;
            // Freeing a large target takes a while too, so drop it on this thread unless pillars
            // must still be matched.
            Ok(((!matched.undecided.is_empty()).then(|| Arc::new(target)), matched))
        });
        let matched = match selected.await.ok_or_else(unavailable)?? {
            (Some(target), matched) => self.decide_by_pillar(&target, &snapshot, matched).await?,
            (None, matched) => matched,
        };
        Ok((matched, snapshot))
    }

    /// Renders the pillar of each undecided minion. Those whose pillar fails stay undecided.
    async fn decide_by_pillar(
        self: &Arc<Self>,
        target: &Arc<Target>,
        snapshot: &Arc<FleetSnapshot>,
        mut matched: Matched,
    ) -> Result<Matched, RequestError> {
        let deadline = Instant::now() + PILLARS_TIMEOUT;
        let ids: Vec<MinionId> = matched.undecided.keys().cloned().collect();
        let mut decisions = stream::iter(ids)
            .map(|id| async move { (self.matches_by_pillar(target, snapshot, &id).await, id) })
            .buffer_unordered(PILLARS_AT_ONCE);
        let mut open = matched.undecided.len();
        while let Ok(Some((decision, id))) = timeout_at(deadline.into(), decisions.next()).await {
            open -= 1;
            match decision {
                Ok(is_match) => {
                    matched.undecided.remove(&id);
                    matched.minions.extend(is_match.then_some(id));
                }
                Err(cause) => drop(matched.undecided.insert(id, cause)),
            }
        }
        // Some pillars have not even begun to render. So the cause is a target that is too wide,
        // and not a few pillars that are stuck.
        if open > PILLARS_AT_ONCE {
            let message = format!(
                "The minions' pillars were not rendered within {PILLARS_TIMEOUT:?}: narrow the target, as in -C 'web* and I@role:db'.\nSo nothing was sent."
            );
            return Err(RequestError::Refused(Kind::Unavailable, message));
        }
        for cause in matched.undecided.values_mut().filter(|cause| cause.is_empty()) {
            *cause = format!("The pillar was not rendered within {PILLARS_TIMEOUT:?}.");
        }
        matched.minions.sort();
        Ok(matched)
    }

    async fn matches_by_pillar(
        self: &Arc<Self>,
        target: &Arc<Target>,
        snapshot: &Arc<FleetSnapshot>,
        id: &MinionId,
    ) -> Result<bool, String> {
        let grains = pillars::decode(snapshot.data[DataKind::Grains].encoded(id));
        let json = self.pillars.render(id, &grains, &v1::GetPillar::default()).await?;
        let target = target.clone();
        let snapshot = snapshot.clone();
        let id = id.clone();
        let is_match = self.run_blocking(move |_| {
            let pillar =
                brine_sls::data::untyped(serde_json::from_slice(&json).unwrap_or_default());
            let deadline = Instant::now() + MATCH_TIMEOUT;
            target.matches(
                &Timed::new(&snapshot.data.grains().of(&id), deadline).with_pillar(&pillar),
            )
        });
        let is_match = is_match.await.ok_or("The master is stopping.")?;
        is_match.map_err(|error| format!("With its pillar, {error}."))
    }
}

fn unavailable() -> RequestError {
    RequestError::Refused(
        Kind::Unavailable,
        "the master is stopping, or reopening its store: try again".into(),
    )
}
