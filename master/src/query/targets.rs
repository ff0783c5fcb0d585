//! Resolves a client's target to the minions with accepted keys, for a job or a preview.

use brine_ledger::keys::Keys;
use brine_messages::v1::error::Kind;
use brine_messages::{MinionId, v1};
use brine_sls::target::{Nodegroups, Target};

use crate::auth::access::Caller;
use crate::minions::grains::Grains;
use crate::minions::matching::{Matched, select};
use crate::request_error::{RequestError, invalid, not_allowed};

const PREVIEW_PAGE: usize = 5000;

/// The most undecided minions that a preview names.
const PREVIEW_REJECTIONS: usize = 1000;

/// Chooses a job's minions, on the engine's thread.
pub struct TargetResolver<'a> {
    pub keys: &'a Keys,
    pub grains: Grains<'a>,
    pub nodegroups: &'a Nodegroups,
}

impl TargetResolver<'_> {
    /// The minions that a target matches, or an error if there are none. `matched` is the result
    /// from a snapshot. It is `None` for a short target, or one that the engine made, which is
    /// matched here.
    pub fn resolve(
        &self,
        caller: &Caller,
        expression: &v1::Target,
        matched: Option<Result<Matched, RequestError>>,
    ) -> Result<Matched, RequestError> {
        let is_accepted = |id: &MinionId| self.keys.is_accepted(id);
        let matched = match matched {
            Some(matched) => matched,
            None => {
                let target = Target::parse(expression, self.nodegroups).map_err(invalid)?;
                select(&target, caller, self.keys.accepted(), is_accepted, self.grains)
            }
        };
        let mut matched = matched?;
        // A key may have been removed since the snapshot.
        let removed: Vec<MinionId> =
            matched.minions.extract_if(.., |id| !is_accepted(id)).collect();
        if expression.kind() == v1::target::Kind::List {
            matched.unknown.extend(removed);
        }
        matched.undecided.retain(|id, _| is_accepted(id));
        require_match(caller, expression, matched)
    }
}

/// Refuses a job unless the caller may call its function on all of its minions.
pub fn require_rights(
    caller: &Caller,
    function: &str,
    minions: &[MinionId],
    grains: Grains,
) -> Result<(), RequestError> {
    let Some(minion) = minions.iter().find(|id| !caller.may_call(function, &grains.of(id))) else {
        return Ok(());
    };
    let user = &*caller.name;
    tracing::warn!(function, user, %minion, "refused a job");
    Err(not_allowed(format!(
        "{} does not let {user} call {function} on {minion}, so nothing was sent",
        caller.limits()
    )))
}

/// One page of the minions that a target has matched in a snapshot.
pub fn preview(
    caller: &Caller,
    preview: v1::PreviewTarget,
    matched: Matched,
    grains: Grains,
) -> Result<v1::Preview, RequestError> {
    let matched = require_match(caller, &preview.target.unwrap_or_default(), matched)?;
    let digest = matched.digest();
    let Matched { minions, unknown, undecided } = matched;
    if let Some(minion) = minions.iter().find(|id| !caller.may_see(&grains.of(id))) {
        return Err(not_allowed(format!(
            "{} does not let {} target {minion}",
            caller.limits(),
            caller.name
        )));
    }
    let rest = &minions[minions.partition_point(|id| id.as_str() <= preview.after.as_str())..];
    let more = rest.len() > PREVIEW_PAGE;
    Ok(v1::Preview {
        minions: rest.iter().take(PREVIEW_PAGE).map(MinionId::to_string).collect(),
        unknown: unknown.iter().filter(|_| !more).map(MinionId::to_string).collect(),
        more,
        digest,
        undecided: (undecided.iter().filter(|_| !more).take(PREVIEW_REJECTIONS))
            .map(|(minion, cause)| (minion.to_string(), format!("{cause:.300}")))
            .collect(),
    })
}

/// Fails if the target has matched no minion, with a hint at the likely mistake.
fn require_match(
    caller: &Caller,
    expression: &v1::Target,
    matched: Matched,
) -> Result<Matched, RequestError> {
    if !matched.minions.is_empty() || !matched.undecided.is_empty() {
        return Ok(matched);
    }
    let unknown = matched.unknown;
    let hint = if !unknown.is_empty() {
        let ids: Vec<&str> = unknown.iter().take(20).map(MinionId::as_str).collect();
        format!(" No accepted key has the id {}.", ids.join(" or "))
    } else if !caller.sees_all() && expression.kind() != v1::target::Kind::Glob {
        format!(" Minions that {} hides from {} may match.", caller.limits(), caller.name)
    } else if expression.kind() != v1::target::Kind::Glob {
        String::new()
    } else if expression.expression.contains(' ') || expression.expression.get(1..2) == Some("@") {
        " For a compound target, add -C.".into()
    } else if expression.expression.contains(',') {
        " For a list of ids, add -L.".into()
    } else {
        String::new()
    };
    let message = "No minions matched the target. No command was sent, no jid was assigned.";
    Err(RequestError::Refused(Kind::NoMatch, format!("{message}{hint}")))
}
