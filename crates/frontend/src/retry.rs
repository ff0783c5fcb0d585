//! Builds the request that repeats a job on the minions where no attempt has succeeded.

use brine_messages::RequestId;
use brine_messages::v1::submit::Limit;
use brine_messages::v1::{Call, RetryPlan, Submit, Target, target};

/// The sorted ids of the minions that a retry goes to. `force` includes those on which the job may
/// still be running.
pub fn minions(plan: &RetryPlan, force: bool) -> Vec<&str> {
    let forced = plan.unfinished.iter().filter(|_| force).map(|run| &run.minion);
    let mut minions: Vec<&str> = plan.minions.iter().chain(forced).map(String::as_str).collect();
    minions.sort_unstable();
    minions
}

/// The request for a retry, with the original job's delivery wait, deadline and batch. `None` if
/// there is no minion to send it to.
pub fn submission(plan: &RetryPlan, force: bool) -> Option<Submit> {
    let job = plan.job.as_ref()?;
    let minions = minions(plan, force);
    let function = job.call.as_ref()?.function.clone();
    (!minions.is_empty()).then(|| Submit {
        request_id: RequestId::random().to_string(),
        retry_of: job.jid.clone(),
        force,
        target: Some(Target {
            kind: target::Kind::List.into(),
            expression: minions.join(","),
            ..Default::default()
        }),
        call: Some(Call { function, ..Default::default() }),
        delivery_wait_ms: Some(job.delivery_wait_ms),
        limit: Some(job.deadline_ms.map_or(Limit::NoDeadline(true), Limit::DeadlineMs)),
        batch: job.batch,
        ..Default::default()
    })
}
