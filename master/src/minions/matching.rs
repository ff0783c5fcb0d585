//! Matches a target against the minions' ids and grains, within a time limit.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use brine_messages::v1::{self, target};
use brine_messages::{Fingerprint, MinionId};
use brine_sls::pattern::PatternError;
use brine_sls::target::{Subject, Target};
use prost::Message;
use serde_json::Value as Json;

use super::data::MinionData;
use super::grains::Grains;
use crate::auth::access::Caller;
use crate::request_error::{RequestError, invalid};

/// The longest glob or list that the engine matches itself.
const SHORT_TARGET: usize = 64;

/// The timeout for matching one target against all minions.
pub const MATCH_TIMEOUT: Duration = Duration::from_secs(10);

/// What the engine knew of the minions after a commit.
pub struct FleetSnapshot {
    /// The minions with an accepted key, sorted by id.
    pub accepted: Vec<MinionId>,
    pub data: MinionData,
}

impl FleetSnapshot {
    pub fn is_accepted(&self, id: &MinionId) -> bool {
        self.accepted.binary_search(id).is_ok()
    }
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

impl Matched {
    /// A hash of the matched ids, by which a Submit shows that it means the minions of its preview.
    pub fn digest(&self) -> String {
        let ids: Vec<&str> = self.minions.iter().map(MinionId::as_str).collect();
        Fingerprint::of(ids.join(",").as_bytes()).hex()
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

    pub fn with_pillar(self, pillar: &'a Json) -> Self {
        Self { pillar, ..self }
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

    fn check_deadline(&self) -> Result<(), PatternError> {
        if Instant::now() < self.deadline {
            return Ok(());
        }
        let message = format!(
            "the target was not matched within the limit of {MATCH_TIMEOUT:?}: make it simpler"
        );
        Err(PatternError { place: 0, message })
    }
}

fn unmatchable(minion: &MinionId, error: PatternError) -> RequestError {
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
    grains: Grains,
) -> Result<Matched, RequestError> {
    let mut matched = Matched::default();
    if let Target::List(ids) = target {
        let (minions, unknown) = ids.iter().cloned().partition(is_accepted);
        return Ok(Matched { minions, unknown, ..matched });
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
