//! Turns a Submit into a job: checks the call and the caller's rights, and chooses the minions and
//! the time limits.

use brine_config::MasterConfig;
use brine_ledger::Ledger;
use brine_ledger::records::{JobSpec, Pacing};
use brine_messages::duration::millis;
use brine_messages::limits::{self, MIB};
use brine_messages::v1::batch::Size;
use brine_messages::v1::error::Kind;
use brine_messages::v1::submit::Limit;
use brine_messages::{Fingerprint, Jid, RequestId, v1};
use brine_sls::arguments;
use brine_store::StoreArchive;
use prost::Message;

use super::health::StoreHealth;
use super::state::State;
use crate::auth::access::Caller;
use crate::auth::secrets::Secrets;
use crate::channels::input::Prepared;
use crate::minions::matching::Matched;
use crate::query::jobs::JobReader;
use crate::query::retries::Retry;
use crate::query::targets::{TargetResolver, require_rights};
use crate::request_error::{RequestError, check_duration, invalid};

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
fn is_same_request(
    secrets: &Secrets,
    caller: &Caller,
    submit: &v1::Submit,
    spec: &JobSpec,
) -> bool {
    // The master chooses a retry's arguments and minions, so those are not compared.
    let is_retry = !submit.retry_of.is_empty();
    submit.retry_of == spec.retry_of
        && (is_retry
            || (submit.call.as_ref().is_some_and(|call| secrets.is_same_call(caller, spec, call))
                && submit.target.as_ref() == Some(&spec.target)
                && spec.options_hash.is_none_or(|hash| hash == options_hash(submit))))
}

/// Adds jobs to the ledger, and can change nothing else.
pub struct Submitter<'a> {
    config: &'a MasterConfig,
    ledger: &'a mut Ledger,
    targets: TargetResolver<'a>,
    jobs: JobReader<'a>,
    health: &'a StoreHealth,
}

impl<'a> Submitter<'a> {
    pub fn new(
        config: &'a MasterConfig,
        state: &'a mut State,
        jobs: JobReader<'a>,
        health: &'a StoreHealth,
    ) -> Self {
        let State { ledger, keys, data, .. } = state;
        let targets =
            TargetResolver { keys, grains: data.grains(), nodegroups: &config.nodegroups };
        Self { config, ledger, targets, jobs, health }
    }

    /// Returns the new job's jid. A request that comes again gets the jid that it got before.
    pub fn submit(
        &mut self,
        caller: &Caller,
        submit: v1::Submit,
        prepared: Prepared,
    ) -> Result<Jid, RequestError> {
        let request_id: RequestId = submit.request_id.parse().map_err(invalid)?;
        if let Some(jid) = self.ledger.jid_of(&request_id, &StoreArchive(self.jobs.store))? {
            return match self.jobs.store.job(jid)? {
                Some((spec, _)) if !is_same_request(self.jobs.secrets, caller, &submit, &spec) => {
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
            false => self.jobs.check_retry(caller, &submit, self.ledger)?,
        };
        check_call(&call)?;
        self.jobs.secrets.require_real_values(&call)?;
        let config = self.config;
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

        let matched = self.targets.resolve(caller, &target, prepared.matched)?;
        if !submit.preview_digest.is_empty() && submit.preview_digest != matched.digest() {
            let message = "the target matches other minions than in its preview, so nothing was sent: preview it again";
            return Err(RequestError::Refused(Kind::Stale, message.into()));
        }
        let Matched { mut minions, unknown, undecided } = matched;
        let function = call.function.clone();
        let user = &*caller.name;
        if !prepared.is_allowed {
            require_rights(caller, &function, &minions, self.targets.grains)?;
        }
        if submit.subset > 0 {
            fastrand::shuffle(&mut minions);
            minions.sort_by_key(|id| !self.ledger.is_up(id));
            minions.truncate(submit.subset as usize);
        }
        let pacing = submit.batch.map(|batch| pacing(batch, minions.len())).transpose()?;

        self.health.require_writable()?;
        let spec = JobSpec {
            request_id: submit.request_id,
            call: self.jobs.secrets.seal_call(call),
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
            self.ledger.reject_undecided(jid, &minion, &cause);
        }
        for earlier in listed_by {
            self.ledger.note_retry(earlier, jid, &StoreArchive(self.jobs.store))?;
        }
        tracing::info!(%jid, function, user, minions = minions.len(), "new job");
        Ok(jid)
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
