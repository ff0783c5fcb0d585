//! Finds the minions that a client's target matches.
//!
//! Compiling a target and matching it against a fleet can take seconds, and all jobs pass through
//! the engine's one thread. So the engine only hands out a [`Snapshot`], and the work is done on
//! other threads. The exception is a short glob or list, which costs less than the snapshot.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_messages::v1::error::Kind;
use brine_messages::v1::{self, target};
use brine_messages::{MinionId, limits};
use brine_sls::pattern::PatternError;
use brine_sls::target::{Subject, Target};
use futures_util::{StreamExt, stream};
use prost::Message;
use serde_json::Value as Json;
use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::Backend;
use super::permits::FairSemaphore;
use crate::access::Caller;
use crate::compressed::CompressedRecords;
use crate::engine::Input;
use crate::grains::Grains;

/// The longest glob or list that the engine matches itself.
const SHORT_TARGET: usize = 64;
/// The timeout for matching one target against all minions.
pub const MATCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout for rendering all pillars of one target. It is less than a client waits for its
/// reply.
const PILLARS_TIMEOUT: Duration = Duration::from_secs(45);
/// Pillars that are rendered at once for one target.
const PILLARS_AT_ONCE: usize = 8;

/// What the engine knew of the minions after a commit.
pub struct Snapshot {
    /// The minions with an accepted key, sorted by id.
    pub accepted: Vec<MinionId>,
    pub grains: Grains,
    pub mine: CompressedRecords,
}

/// The result of matching a target. Each part is ordered by id.
#[derive(Default)]
pub struct Matched {
    pub minions: Vec<MinionId>,
    /// Ids in a `-L` list that have no accepted key.
    pub unknown: Vec<MinionId>,
    /// Minions whose match depends on a pillar that does not render, each with the cause.
    pub undecided: BTreeMap<MinionId, String>,
}

/// The start of the reason with which an undecided minion's run is rejected. A retry leaves such a
/// minion out, as the job may never have been meant for it. Stored runs have no other mark of this,
/// so the text must not change.
pub const UNDECIDED: &str = "The master cannot tell whether the target matches this minion, so it got nothing, and a retry leaves it out.";

pub type Refusal = (Kind, String);

/// Limits the threads that match targets. Guests have permits of their own, so they cannot take the
/// operators'.
pub struct Matchers {
    operators: FairSemaphore,
    guests: FairSemaphore,
}

impl Default for Matchers {
    fn default() -> Self {
        Self { operators: FairSemaphore::new(8, 4), guests: FairSemaphore::new(8, 2) }
    }
}

/// A minion for which matching fails after a deadline.
pub struct Timed<'a, S> {
    minion: &'a S,
    pillar: &'a Json,
    deadline: Instant,
}

impl<'a, S> Timed<'a, S> {
    pub fn new(minion: &'a S, deadline: Instant) -> Self {
        Self { minion, pillar: &Json::Null, deadline }
    }
}

impl<S: Subject> Subject for Timed<'_, S> {
    fn id(&self) -> &MinionId {
        self.minion.id()
    }

    fn grains(&self) -> &Json {
        self.minion.grains()
    }

    fn grain(&self, name: &str) -> Option<Cow<'_, Json>> {
        self.minion.grain(name)
    }

    fn pillar(&self) -> &Json {
        self.pillar
    }

    fn may_go_on(&self) -> Result<(), PatternError> {
        if Instant::now() < self.deadline {
            return Ok(());
        }
        let message = format!(
            "the target was not matched within the limit of {MATCH_TIMEOUT:?}: make it simpler"
        );
        Err(PatternError { place: 0, message })
    }
}

fn invalid(cause: impl ToString) -> Refusal {
    (Kind::Invalid, cause.to_string())
}

fn unmatchable(minion: &MinionId, error: PatternError) -> Refusal {
    invalid(format!("at {minion}, {error}"))
}

/// Whether the engine can match the target without holding up other work.
pub fn is_short(target: &v1::Target) -> bool {
    matches!(target.kind(), target::Kind::Glob | target::Kind::List)
        && target.encoded_len() <= SHORT_TARGET
}

/// Matches the target as far as that needs no pillar. A minion whose match depends on its pillar is
/// left `undecided`.
pub fn select<'a>(
    target: &Target,
    caller: &Caller,
    accepted: impl Iterator<Item = &'a MinionId>,
    is_accepted: impl Fn(&MinionId) -> bool,
    grains: &Grains,
) -> Result<Matched, Refusal> {
    let mut matched = Matched::default();
    if let Target::List(ids) = target {
        (matched.minions, matched.unknown) = ids.iter().cloned().partition(is_accepted);
        return Ok(matched);
    }
    let deadline = Instant::now() + MATCH_TIMEOUT;
    let is_by_id = matches!(target, Target::Id(_));
    for id in accepted {
        let minion = grains.of(id);
        // A minion that the caller may not see is matched by its id alone. Otherwise a guest could
        // find out its grains, letter by letter.
        let is_match = match !is_by_id && caller.may_see(&minion) {
            true => target.matches_without_pillar(&Timed::new(&minion, deadline)),
            false => target.matches_without_pillar(&Timed::new(id, deadline)),
        };
        match is_match.map_err(|error| unmatchable(id, error))? {
            Some(true) => matched.minions.push(id.clone()),
            Some(false) => {}
            None => drop(matched.undecided.insert(id.clone(), String::new())),
        }
    }
    for id in target.listed().into_iter().filter(|id| !is_accepted(id)) {
        if target.matches(&Timed::new(id, deadline)).map_err(|error| unmatchable(id, error))? {
            matched.unknown.push(id.clone());
        }
    }
    Ok(matched)
}

impl Snapshot {
    pub fn is_accepted(&self, id: &MinionId) -> bool {
        self.accepted.binary_search(id).is_ok()
    }
}

impl Backend {
    /// Asks the engine for a snapshot. `None` if the master has no store at the moment.
    pub(super) async fn snapshot(&self) -> Option<Arc<Snapshot>> {
        let (reply, snapshot) = oneshot::channel();
        self.engine.send(Input::Snapshot(reply)).await.ok()?;
        snapshot.await.ok()
    }

    pub(super) async fn match_target(
        self: &Arc<Self>,
        caller: &Caller,
        expression: &v1::Target,
    ) -> Result<Matched, Refusal> {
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
        let selected = self.run_blocking(move |backend| {
            let _permit = permit;
            let target = Target::parse(&expression, &backend.nodegroups).map_err(invalid)?;
            if target.uses_pillar() && !is_operator {
                return Err((Kind::NotAllowed, "not allowed: only root, the master's user and tokens with full access may target by pillar, as a match gives away a value".into()));
            }
            let is_accepted = |id: &MinionId| fleet.is_accepted(id);
            let matched = select(&target, &caller, fleet.accepted.iter(), is_accepted, &fleet.grains)?;
            // Freeing a large target takes a while too, so drop it on this thread unless pillars
            // must still be matched.
            Ok(((!matched.undecided.is_empty()).then(|| Arc::new(target)), matched))
        });
        match selected.await.ok_or_else(unavailable)?? {
            (Some(target), matched) => self.decide_by_pillar(&target, &snapshot, matched).await,
            (None, matched) => Ok(matched),
        }
    }

    /// Renders the pillar of each undecided minion. Those whose pillar fails stay undecided.
    async fn decide_by_pillar(
        self: &Arc<Self>,
        target: &Arc<Target>,
        snapshot: &Arc<Snapshot>,
        mut matched: Matched,
    ) -> Result<Matched, Refusal> {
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
        // Some pillars have not even begun to render. So the target is too wide, and it is not that
        // a few pillars are stuck.
        if open > PILLARS_AT_ONCE {
            let message = format!(
                "The minions' pillars were not rendered within {PILLARS_TIMEOUT:?}: narrow the target, as in -C 'web* and I@role:db'.\nSo nothing was sent."
            );
            return Err((Kind::Unavailable, message));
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
        snapshot: &Arc<Snapshot>,
        id: &MinionId,
    ) -> Result<bool, String> {
        let grains = crate::pillars::decode(snapshot.grains.0.encoded(id));
        let json = self.pillars.render(id, &grains, &v1::GetPillar::default()).await?;
        let target = target.clone();
        let snapshot = snapshot.clone();
        let id = id.clone();
        let is_match = self.run_blocking(move |_| {
            let pillar =
                brine_sls::data::untyped(serde_json::from_slice(&json).unwrap_or_default());
            let deadline = Instant::now() + MATCH_TIMEOUT;
            target.matches(&Timed { minion: &snapshot.grains.of(&id), pillar: &pillar, deadline })
        });
        let is_match = is_match.await.ok_or("The master is stopping.")?;
        is_match.map_err(|error| format!("With its pillar, {error}."))
    }
}

fn unavailable() -> Refusal {
    (Kind::Unavailable, "the master is stopping, or reopening its store: try again".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matching_ends_at_its_deadline() {
        let id: MinionId = "web1".parse().unwrap();
        let target =
            Target::of(target::Kind::Compound, "db* or web*", &Default::default()).unwrap();
        assert!(target.matches(&Timed::new(&id, Instant::now() + MATCH_TIMEOUT)).unwrap());
        let error = target.matches(&Timed::new(&id, Instant::now())).unwrap_err();
        assert!(error.message.contains("limit of 10s"), "{error}");
    }
}
