//! `brine TARGET FUNCTION …`: submits a job, and follows it.

use brine_frontend::retry;
use brine_messages::v1::{self, Submit};
use brine_proto::client::Client;

use super::ctrl_c::CtrlC;
use super::follow::{Follower, Transfer};
use crate::args::{JobArgs, Out, Sending};
use crate::display::{self, Tally};
use crate::failure::{Exit, Failure};

pub async fn run(client: &mut Client, args: &JobArgs) -> Result<(), Failure> {
    let sending = &args.sending;
    let submit = match &args.retry {
        Some(name) => match retry_request(client, name, args.force).await? {
            Some(submit) => submit,
            None => return Ok(()),
        },
        None => Submit {
            target: Some(sending.targeting.target(args.target.as_deref().unwrap_or_default())?),
            ..Submit::new("", args.function.as_deref().unwrap_or_default(), &args.arguments)
        },
    };
    if sending.targeting.preview_target {
        return preview(client, &submit.target.unwrap_or_default(), sending.format.out).await;
    }
    if let Some(function) = args.function.as_ref().filter(|function| !function.contains('.')) {
        return Err(Failure::usage(format!(
            "{function:?} is not a function, which has the form module.name\nTo run a command, put cmd.run before it. If \
             the shell expanded your target, put it in quotes: brine '*' test.ping"
        )));
    }
    let ctrl_c = CtrlC::catch()?;
    let jid = send(client, submit, sending, &ctrl_c).await?;
    if args.detach {
        print_jid(&jid)
    } else {
        follower(sending, args.stream, None).attach(client, &jid, &ctrl_c).await
    }
}

pub fn follower<'a>(
    sending: &'a Sending,
    stream: bool,
    transfer: Option<Transfer<'a>>,
) -> Follower<'a> {
    Follower {
        format: &sending.format,
        stream,
        summary: sending.summary.then_some(sending.verbose),
        transfer,
    }
}

pub fn print_jid(jid: &str) -> Result<(), Failure> {
    Ok(display::print(&format!("Executed command with job ID: {jid}\n"))?)
}

/// Submits the job with the options of the command line, and returns its jid.
pub async fn send(
    client: &mut Client,
    mut submit: Submit,
    sending: &Sending,
    ctrl_c: &CtrlC,
) -> Result<String, Failure> {
    sending.apply(&mut submit);
    let in_doubt = format!(
        "The job may have been submitted, and may still run. To find out: brine jobs show {}",
        submit.request_id
    );
    ctrl_c.set_message(in_doubt.clone());
    let job =
        client.submit(submit).await.map_err(Failure::from).map_err(|failure| {
            match failure.exit {
                Exit::MasterAway => {
                    Failure::new(failure.exit, format!("{}\n{in_doubt}", failure.message))
                }
                _ => failure,
            }
        })?;
    if sending.show_jid || sending.verbose {
        Tally::print_jid(&job.jid, sending.verbose, sending.format.out)?;
    }
    Ok(job.jid)
}

/// Prints the minions that a target matches, for `--preview-target`.
pub async fn preview(client: &mut Client, target: &v1::Target, out: Out) -> Result<(), Failure> {
    let preview = client.preview(target).await?;
    if !preview.unknown.is_empty() {
        display::note(&format!(
            "warning: no accepted key has the id {}",
            preview.unknown.join(" or ")
        ));
    }
    for (minion, cause) in std::collections::BTreeMap::from_iter(preview.undecided) {
        display::note(&format!(
            "warning: {minion} may match, and its run would be rejected. {cause}"
        ));
    }
    Ok(display::print_value(&preview.minions.into(), out)?)
}

/// The request for `--retry`: the same job, for the minions on which no attempt has succeeded.
/// `None` if there are no such minions.
async fn retry_request(
    client: &mut Client,
    name: &str,
    force: bool,
) -> Result<Option<Submit>, Failure> {
    let plan = client.plan_retry(name).await?;
    for run in plan.unfinished.iter().filter(|_| !force) {
        display::note(&format!(
            "{} is left out: its run of job {} is {}, and may still be going. --force includes it.",
            run.minion,
            run.jid,
            run.status().name()
        ));
    }
    let submit = retry::submission(&plan, force);
    if submit.is_none() && !plan.unfinished.is_empty() {
        return Err(Failure::new(Exit::NoMatch, "No other minion is left, so nothing was sent."));
    } else if submit.is_none() {
        let job = plan.job.unwrap_or_default();
        let is_alone = job.retry_of.is_empty() && job.retries.is_empty();
        let attempts = if is_alone { "" } else { ", or another attempt at it," };
        display::note(&format!(
            "Job {}{attempts} has succeeded on every minion, so nothing was sent.",
            job.jid
        ));
    }
    Ok(submit)
}
