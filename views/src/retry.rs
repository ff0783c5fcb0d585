//! The same job again, for the minions on which it has not succeeded.

use brine_proto::RequestId;
use brine_proto::client::{Client, ClientError};
use brine_proto::v1::submit::Limit;
use brine_proto::v1::{Run, Status, Submit, Target, error, target};

pub struct Retry {
    /// Of the job that is repeated.
    pub jid: String,
    /// `None` if no minion is left.
    pub submit: Option<Submit>,
    /// The runs that may still be going. `force` includes them.
    pub left_out: Vec<Run>,
}

/// Sends nothing.
pub async fn plan(client: &mut Client, name: &str, force: bool) -> Result<Retry, ClientError> {
    let job = client.job(name).await?;
    if job.call.as_ref().is_some_and(|call| ["cp.receive", "cp.collect"].contains(&&*call.function))
    {
        return Err(ClientError::refused(
            error::Kind::Invalid,
            "the master does not keep a copy's files: run `brine cp` again, with -L and the minions",
        ));
    }
    let (mut wanted, mut left_out, mut after) = (Vec::new(), Vec::new(), Some(String::new()));
    while let Some(last) = after {
        let page = client.runs(&job.jid, &last).await?;
        after = page.runs.last().filter(|_| page.more).map(|run| run.minion.clone());
        for run in page.runs.into_iter().filter(|run| run.latest_status() != Status::Succeeded) {
            if force || !run.may_be_running() {
                wanted.push(run.minion)
            } else {
                left_out.push(run)
            }
        }
    }
    let submit = (!wanted.is_empty()).then(|| Submit {
        request_id: RequestId::random().to_string(),
        target: Some(Target {
            kind: target::Kind::List.into(),
            expression: wanted.join(","),
            ..Default::default()
        }),
        call: job.call,
        delivery_wait_ms: Some(job.delivery_wait_ms),
        limit: Some(job.deadline_ms.map_or(Limit::NoDeadline(true), Limit::DeadlineMs)),
        batch: job.batch,
        subset: 0,
    });
    Ok(Retry { jid: job.jid, submit, left_out })
}
