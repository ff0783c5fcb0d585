//! Turns a Submit into a job: checks the call and the caller's rights, and chooses the minions and
//! the time limits.

use brine_ledger::records::{JobSpec, Pacing};
use brine_messages::duration::millis;
use brine_messages::limits::{self, MIB};
use brine_messages::v1::batch::Size;
use brine_messages::v1::error::Kind;
use brine_messages::v1::submit::Limit;
use brine_messages::{Fingerprint, Jid, MinionId, RequestId, v1};
use brine_sls::arguments;
use brine_sls::target::Target;
use brine_store::StoreArchive;
use prost::Message;

use super::commands::check_duration;
use super::cycle::Core;
use super::retries::Retry;
use super::{Prepared, RequestError, invalid, not_allowed};
use crate::access::Caller;
use crate::grains::Grains;
use crate::net::targeting::{self, Matched, Refusal, Snapshot, UNDECIDED};

const PREVIEW_PAGE: usize = 5000;
/// The most undecided minions that a preview names.
const PREVIEW_REJECTIONS: usize = 1000;

impl Matched {
    fn digest(&self) -> String {
        let ids: Vec<&str> = self.minions.iter().map(MinionId::as_str).collect();
        Fingerprint::of(ids.join(",").as_bytes()).hex()
    }
}

fn options_hash(submit: &v1::Submit) -> u64 {
    let options = v1::Submit {
        delivery_wait_ms: submit.delivery_wait_ms,
        limit: submit.limit,
        batch: submit.batch,
        subset: submit.subset,
        ..Default::default()
    };
    Fingerprint::of(&options.encode_to_vec()).short()
}

/// Whether a request with the id of a stored job asks for that job again.
fn is_same_request(core: &Core, caller: &Caller, submit: &v1::Submit, spec: &JobSpec) -> bool {
    // The master chooses a retry's arguments and minions, so those are not compared.
    let is_retry = !submit.retry_of.is_empty();
    submit.retry_of == spec.retry_of
        && (is_retry
            || (submit.call.as_ref().is_some_and(|call| core.is_same_call(caller, spec, call))
                && submit.target.as_ref() == Some(&spec.target)
                && spec.options_hash.is_none_or(|hash| hash == options_hash(submit))))
}

impl Core {
    pub(super) fn submit(
        &mut self,
        caller: &Caller,
        submit: v1::Submit,
        prepared: Prepared,
    ) -> Result<Jid, RequestError> {
        let request_id: RequestId = submit.request_id.parse().map_err(invalid)?;
        if let Some(jid) = self.ledger.jid_of(&request_id, &StoreArchive(&*self.store))? {
            return match self.store.job(jid)? {
                Some((spec, _)) if !is_same_request(self, caller, &submit, &spec) => {
                    Err(RequestError::Refused(
                        Kind::Conflict,
                        format!(
                            "the request id {request_id} belongs to another job, {jid}: use a new id"
                        ),
                    ))
                }
                _ => Ok(jid),
            };
        }
        let options_hash = Some(options_hash(&submit));
        let Retry { listed_by, call, target } = match submit.retry_of.is_empty() {
            true => Retry {
                listed_by: Default::default(),
                call: submit.call.unwrap_or_default(),
                target: submit.target.unwrap_or_default(),
            },
            false => self.check_retry(caller, &submit)?,
        };
        check_call(&call)?;
        super::secrets::require_real_values(&call)?;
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

        let matched = self.resolve(caller, &target, prepared.matched)?;
        if !submit.preview_digest.is_empty() && submit.preview_digest != matched.digest() {
            let message = "the target matches other minions than in its preview, so nothing was sent: preview it again";
            return Err(RequestError::Refused(Kind::Stale, message.into()));
        }
        let Matched { mut minions, unknown, undecided } = matched;
        let function = call.function.clone();
        let user = &*caller.name;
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
            call: self.seal_call(call),
            target,
            user: user.into(),
            submitted_at_ms: 0,
            delivery_wait_ms,
            deadline_ms,
            max_output: config.max_output,
            pacing,
            module: prepared.module,
            options_hash,
            retry_of: submit.retry_of,
        };
        let jid = self.ledger.submit(spec, &minions, &unknown);
        for (minion, cause) in undecided {
            self.ledger.reject(jid, &minion, format!("{UNDECIDED} {cause:.1500}"));
        }
        for earlier in listed_by {
            self.ledger.note_retry(earlier, jid, &StoreArchive(&*self.store))?;
        }
        tracing::info!(%jid, function, user, minions = minions.len(), "new job");
        Ok(jid)
    }

    pub(super) fn preview(
        &self,
        caller: &Caller,
        preview: v1::PreviewTarget,
        prepared: Prepared,
    ) -> Result<v1::Preview, RequestError> {
        let matched =
            self.resolve(caller, &preview.target.unwrap_or_default(), prepared.matched)?;
        let digest = matched.digest();
        let Matched { minions, unknown, undecided } = matched;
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
            digest,
            undecided: (undecided.iter().filter(|_| !more).take(PREVIEW_REJECTIONS))
                .map(|(minion, cause)| (minion.to_string(), format!("{cause:.300}")))
                .collect(),
        })
    }

    fn accepted(&self) -> impl Iterator<Item = &MinionId> {
        let keys = self.keys.after(None);
        keys.filter(|(_, record)| record.state() == v1::KeyState::Accepted).map(|(id, _)| id)
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot {
            accepted: self.accepted().cloned().collect(),
            grains: Grains(self.grains.0.snapshot()),
            mine: self.mine.snapshot(),
        }
    }

    /// The minions that a target matches, or an error if there are none. `matched` is the result
    /// from a snapshot. It is `None` for a short target, or one that the engine made, which is
    /// matched here.
    fn resolve(
        &self,
        caller: &Caller,
        expression: &v1::Target,
        matched: Option<Result<Matched, Refusal>>,
    ) -> Result<Matched, RequestError> {
        let is_accepted = |id: &MinionId| self.keys.is_accepted(id);
        let matched = match matched {
            Some(matched) => matched,
            None => {
                let target =
                    Target::parse(expression, &self.context.config.nodegroups).map_err(invalid)?;
                targeting::select(&target, caller, self.accepted(), is_accepted, &self.grains)
            }
        };
        let mut matched =
            matched.map_err(|(kind, message)| RequestError::Refused(kind, message))?;
        // A key may have been removed since the snapshot.
        let removed: Vec<MinionId> =
            matched.minions.extract_if(.., |id| !is_accepted(id)).collect();
        if expression.kind() == v1::target::Kind::List {
            matched.unknown.extend(removed);
        }
        matched.undecided.retain(|id, _| is_accepted(id));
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
        Err(RequestError::Refused(Kind::NoMatch, format!("{message}{hint}")))
    }
}

fn pacing(batch: v1::Batch, minions: usize) -> Result<Pacing, RequestError> {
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

fn check_call(call: &v1::Call) -> Result<(), RequestError> {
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
