//! From a Submit to a job: its checks, its minions and its limits.

use brine_proto::duration::millis;
use brine_proto::limits::{self, MIB};
use brine_proto::v1::error::Kind;
use brine_proto::v1::submit::Limit;
use brine_proto::v1::{self, batch::Size};
use brine_proto::{Jid, MinionId, RequestId};
use brine_sls::arguments;
use brine_sls::target::Target;
use prost::Message;

use super::commands::check_duration;
use super::turn::Core;
use super::{Failure, LookedUp, invalid, not_allowed};
use crate::access::Caller;
use crate::store::{JobSpec, Pacing};

const PREVIEW_PAGE: usize = 5000;

/// Both by id.
struct Matched {
    minions: Vec<MinionId>,
    /// Those that a list names in vain.
    unknown: Vec<MinionId>,
}

impl Core {
    pub(super) fn submit(
        &mut self,
        caller: &Caller,
        submit: v1::Submit,
        looked_up: LookedUp,
    ) -> Result<Jid, Failure> {
        let request_id: RequestId = submit.request_id.parse().map_err(invalid)?;
        let (call, target) = (submit.call.unwrap_or_default(), submit.target.unwrap_or_default());
        if let Some(jid) = self.ledger.jid_of(&request_id, &*self.store)? {
            return match self.store.job(jid)? {
                Some((spec, _)) if (&spec.call, &spec.target) != (&call, &target) => {
                    Err(Failure::Refused(
                        Kind::Conflict,
                        format!(
                            "the request id {request_id} belongs to another job, {jid}: use a new id"
                        ),
                    ))
                }
                _ => Ok(jid),
            };
        }
        check_call(&call)?;
        let config = &self.context.config;
        let timeout = arguments::timeout(&call).map(millis);
        let deadline_ms = match submit.limit {
            Some(Limit::DeadlineMs(deadline)) => {
                Some(check_duration("deadline", deadline)?.min(timeout.unwrap_or(u64::MAX)))
            }
            Some(Limit::NoDeadline(true)) => timeout,
            _ => timeout.or(config.job_deadline.map(millis)),
        };
        let delivery_wait_ms = check_duration(
            "delivery wait",
            submit.delivery_wait_ms.unwrap_or(millis(limits::DELIVERY_WAIT)),
        )?;

        let Matched { mut minions, unknown } = self.resolve(caller, &target, &looked_up)?;
        let (function, user) = (call.function.clone(), &*caller.name);
        if let Some(minion) =
            minions.iter().find(|id| !caller.may_call(&function, &self.grains.of(id)))
        {
            tracing::warn!(function, user, %minion, "refused a job");
            return Err(not_allowed(format!(
                "{} does not let {user} call {function} on {minion}, so nothing was sent",
                caller.limits()
            )));
        }
        if submit.subset > 0 {
            fastrand::shuffle(&mut minions);
            minions.sort_by_key(|id| !self.ledger.is_up(id));
            minions.truncate(submit.subset as usize);
        }
        let pacing = submit.batch.map(|batch| pacing(batch, minions.len())).transpose()?;

        self.require_store()?;
        let spec = JobSpec {
            request_id: submit.request_id,
            call,
            target,
            user: user.into(),
            submitted_at_ms: 0,
            delivery_wait_ms,
            deadline_ms,
            max_output: config.max_output,
            pacing,
            module: looked_up.module,
        };
        let jid = self.ledger.submit(spec, &minions, &unknown);
        tracing::info!(%jid, function, user, minions = minions.len(), "new job");
        Ok(jid)
    }

    pub(super) fn preview(
        &self,
        caller: &Caller,
        preview: v1::PreviewTarget,
        looked_up: &LookedUp,
    ) -> Result<v1::Preview, Failure> {
        let Matched { minions, unknown } =
            self.resolve(caller, &preview.target.unwrap_or_default(), looked_up)?;
        if let Some(minion) = minions.iter().find(|id| !caller.may_see(&self.grains.of(id))) {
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
        })
    }

    fn resolve(
        &self,
        caller: &Caller,
        expression: &v1::Target,
        looked_up: &LookedUp,
    ) -> Result<Matched, Failure> {
        if expression.encoded_len() > limits::CALL {
            return Err(invalid("a target may hold 1 MiB at most: use a glob"));
        }
        let target = Target::parse(expression, &self.context.config.nodegroups).map_err(invalid)?;
        let by_pillar = match &looked_up.by_pillar {
            _ if !target.uses_pillar() => None,
            Some(Ok(matched)) => Some(matched),
            Some(Err(reason)) => return Err(Failure::Refused(Kind::Unavailable, format!("{reason}\nSo nothing was sent."))),
            None => return Err(not_allowed("only root, the master's user and tokens with full access may target by pillar, as a match gives away a value".into())),
        };
        // Otherwise a guest could find out the grains of others, letter by letter.
        let matches = |id: &MinionId| match self.grains.of(id) {
            _ if by_pillar.is_some() && self.keys.is_accepted(id) => {
                Ok(by_pillar.is_some_and(|matched| matched.contains(id)))
            }
            minion if caller.may_see(&minion) => target.matches(&minion),
            _ => target.matches(id),
        };
        let matching =
            |ids: &mut dyn Iterator<Item = &MinionId>| -> Result<Vec<MinionId>, Failure> {
                let matched =
                    ids.filter_map(|id| matches(id).map(|it| it.then(|| id.clone())).transpose());
                matched.collect::<Result<_, _>>().map_err(invalid)
            };
        let accepted =
            self.keys.after(None).filter(|(_, record)| record.state() == v1::KeyState::Accepted);
        let minions = match &target {
            Target::List(ids) => {
                ids.iter().filter(|id| self.keys.is_accepted(id)).cloned().collect()
            }
            _ => matching(&mut accepted.map(|(id, _)| id))?,
        };
        let unknown =
            matching(&mut target.listed().into_iter().filter(|id| !self.keys.is_accepted(id)))?;
        if !minions.is_empty() {
            return Ok(Matched { minions, unknown });
        }
        let hint = if !unknown.is_empty() {
            let ids: Vec<&str> = unknown.iter().take(20).map(MinionId::as_str).collect();
            format!(" No accepted key has the id {}.", ids.join(" or "))
        } else if expression.kind() != v1::target::Kind::Glob {
            String::new()
        } else if expression.expression.contains(' ')
            || expression.expression.get(1..2) == Some("@")
        {
            " For a compound target, add -C.".into()
        } else if expression.expression.contains(',') {
            " For a list of ids, add -L.".into()
        } else {
            String::new()
        };
        let message = "No minions matched the target. No command was sent, no jid was assigned.";
        Err(Failure::Refused(Kind::NoMatch, format!("{message}{hint}")))
    }
}

fn pacing(batch: v1::Batch, minions: usize) -> Result<Pacing, Failure> {
    let size = match batch.size {
        Some(Size::Runs(runs @ 1..)) => runs,
        Some(Size::Percent(percent)) if percent > 0.0 && percent <= 100.0 => {
            ((minions as f64 * percent / 100.0) as u32).max(1)
        }
        _ => {
            return Err(invalid(
                "a batch's size must be at least 1, or a percentage above 0 and up to 100",
            ));
        }
    };
    check_duration("batch's wait", batch.wait_ms.max(1))?;
    Ok(Pacing { size, wait_ms: batch.wait_ms, max_failures: batch.max_failures })
}

fn check_call(call: &v1::Call) -> Result<(), Failure> {
    let name = &call.function;
    if !(1..=128).contains(&name.len())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    {
        let shown: String = name.chars().take(80).collect();
        return Err(invalid(format!(
            "{shown:?} is not a function's name: to run a command, put cmd.run before it"
        )));
    }
    if call.encoded_len() > limits::CALL {
        return Err(invalid(format!(
            "a job's arguments may hold {} MiB at most",
            limits::CALL / MIB
        )));
    }
    let mut values =
        call.args.iter().chain(call.kwargs.iter().filter_map(|entry| entry.value.as_ref()));
    if values.any(|value| value.nesting() > limits::NESTING) {
        return Err(invalid(format!("an argument may be nested {} deep at most", limits::NESTING)));
    }
    Ok(())
}
