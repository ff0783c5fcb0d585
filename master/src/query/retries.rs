//! Plans and checks retries. A job and all the jobs that retry it, or retry each other, are
//! *attempts* at the same work. A minion on which any attempt has succeeded is never sent another.

use std::collections::{BTreeMap, BTreeSet};

use brine_ledger::Ledger;
use brine_messages::functions;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{self, Status, target};
use brine_messages::{Jid, MinionId};

use super::jobs::JobReader;
use crate::auth::access::Caller;
use crate::request_error::{RequestError, invalid};

/// The most attempts at one job. It is limited because a retry reads the runs of all attempts.
const MAX_ATTEMPTS: usize = 1000;

/// The minions of a job on which no attempt has succeeded, each with the jid and the status of a
/// run that may still be going, if it has one.
type Unsuccessful = BTreeMap<MinionId, Option<(Jid, Status)>>;

/// A retry that has been checked against the earlier attempts.
pub struct Retry {
    /// The jobs that must list the retry: the job that it repeats, and the first attempt.
    pub listed_by: BTreeSet<Jid>,
    pub call: v1::Call,
    pub target: v1::Target,
}

impl JobReader<'_> {
    pub fn plan_retry(&self, caller: &Caller, name: &str) -> Result<v1::RetryPlan, RequestError> {
        let job = self.get_job(caller, name)?;
        let jid = job.jid.parse().map_err(invalid)?;
        require_repeatable(job.call.as_ref().map_or("", |call| &call.function))?;
        let mut plan = v1::RetryPlan { job: Some(job), ..Default::default() };
        for (minion, unfinished) in self.unsuccessful(jid, &self.attempts(jid)?)? {
            match unfinished {
                None => plan.minions.push(minion.to_string()),
                Some((jid, status)) => plan.unfinished.push(v1::Run {
                    jid: jid.to_string(),
                    minion: minion.to_string(),
                    status: status.into(),
                    ..Default::default()
                }),
            }
        }
        Ok(plan)
    }

    /// Checks a Submit that retries a job. The client's plan may be old, so its minions are
    /// narrowed to those that still need the job. None is added: a retry runs on no minion that its
    /// submitter has not seen.
    pub fn check_retry(
        &self,
        caller: &Caller,
        submit: &v1::Submit,
        ledger: &Ledger,
    ) -> Result<Retry, RequestError> {
        let jid = submit.retry_of.parse().map_err(invalid)?;
        let call = self.call_to_repeat(caller, jid)?;
        if submit.call.as_ref().is_none_or(|given| given.function != call.function) {
            return Err(invalid(format!("a retry of job {jid} must call {}", call.function)));
        }
        let Some(planned) = submit.target.as_ref().filter(|it| it.kind() == target::Kind::List)
        else {
            return Err(invalid("the target of a retry must be a list of ids"));
        };
        let stale =
            |why: &str| RequestError::Refused(Kind::Stale, format!("{why}, so nothing was sent"));
        let attempts = self.attempts(jid)?;
        if attempts.iter().any(|attempt| ledger.has_new_retry(*attempt)) {
            return Err(stale("another retry of this job has just been submitted"));
        }
        if attempts.len() >= MAX_ATTEMPTS {
            return Err(invalid(format!(
                "job {jid} has had {MAX_ATTEMPTS} attempts, which is the most: submit it anew"
            )));
        }
        let planned: BTreeSet<&str> = planned.expression.split(',').collect();
        let unsuccessful = self.unsuccessful(jid, &attempts)?;
        let minions: Vec<&str> = (unsuccessful.iter())
            .filter(|(_, unfinished)| submit.force || unfinished.is_none())
            .map(|(minion, _)| minion.as_str())
            .filter(|minion| planned.contains(minion))
            .collect();
        if minions.is_empty() {
            return Err(stale("on each of these minions the job has succeeded or may be running"));
        }
        let target = v1::Target {
            kind: target::Kind::List.into(),
            expression: minions.join(","),
            ..Default::default()
        };
        let listed_by = attempts.first().copied().into_iter().chain([jid]).collect();
        Ok(Retry { listed_by, call, target })
    }

    /// The call that a retry repeats. It comes from the stored job, as clients are not shown secret
    /// arguments.
    fn call_to_repeat(&self, caller: &Caller, jid: Jid) -> Result<v1::Call, RequestError> {
        let (spec, _) = self.job_for(caller, jid)?;
        require_repeatable(&spec.call.function)?;
        self.secrets.call_with_secrets(caller, jid, &spec)
    }

    /// Every stored job that is linked to this one by retries, and the job itself.
    fn attempts(&self, jid: Jid) -> Result<BTreeSet<Jid>, RequestError> {
        let mut attempts = BTreeSet::new();
        let mut unread = vec![jid];
        while let Some(jid) = unread.pop() {
            if !attempts.contains(&jid)
                && let Some((spec, state)) = self.store.job(jid)?
            {
                attempts.insert(jid);
                let linked = state.retries.iter().chain([&spec.retry_of]);
                unread.extend(linked.filter_map(|jid| jid.parse::<Jid>().ok()));
            }
        }
        Ok(attempts)
    }

    fn unsuccessful(
        &self,
        jid: Jid,
        attempts: &BTreeSet<Jid>,
    ) -> Result<Unsuccessful, RequestError> {
        let minions = self.store.runs(jid, None).map(|row| row.map(|(minion, _)| (minion, None)));
        let mut unsuccessful = minions.collect::<Result<Unsuccessful, _>>()?;
        for attempt in attempts {
            for row in self.store.runs(*attempt, None) {
                let (minion, run) = row?;
                let status = run.latest_status();
                let is_undecided = run.outcome.as_ref().is_some_and(|it| it.target_undecided);
                if status == Status::Succeeded || is_undecided {
                    unsuccessful.remove(&minion);
                } else if status.may_be_running() {
                    unsuccessful.entry(minion).and_modify(|it| *it = Some((*attempt, status)));
                }
            }
        }
        Ok(unsuccessful)
    }
}

fn require_repeatable(function: &str) -> Result<(), RequestError> {
    if functions::WITH_PARCEL.contains(&function) {
        return Err(invalid(
            "the master does not keep a copy's files: run `brine cp` again, with -L and the minions",
        ));
    }
    Ok(())
}
