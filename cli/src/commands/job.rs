//! `brine TARGET FUNCTION …`

use std::io::Write;

use brine_proto::client::Client;
use brine_proto::duration::millis;
use brine_proto::v1::submit::Limit;
use brine_proto::v1::{Submit, target};
use brine_sls::target::Target;

use super::ctrl_c::CtrlC;
use super::follow;
use crate::args::{Deadline, JobArgs};
use crate::failure::{Exit, Failure};

pub async fn run(client: &mut Client, args: &JobArgs) -> Result<(), Failure> {
    let submit = request(args)?;
    let request_id = submit.request_id.clone();
    let in_doubt = format!(
        "The job may have been submitted, and may still run. To find out: brine jobs show {request_id}"
    );

    let ctrl_c = CtrlC::catch()?;
    ctrl_c.say(in_doubt.clone());
    let job =
        client.submit(submit).await.map_err(Failure::from).map_err(|failure| {
            match failure.exit {
                Exit::MasterAway => {
                    Failure::new(failure.exit, format!("{}\n{in_doubt}", failure.message))
                }
                _ => failure,
            }
        })?;
    if args.detach {
        return Ok(writeln!(std::io::stdout(), "Executed command with job ID: {}", job.jid)?);
    }
    follow::attach(client, &job.jid, args.format, args.stream, ctrl_c).await
}

fn request(args: &JobArgs) -> Result<Submit, Failure> {
    if !args.function.contains('.') {
        return Err(Failure::usage(format!(
            "{:?} is not a function, which has the form module.name\nTo run a command, put cmd.run before it. If \
             the shell expanded your target, put it in quotes: brine '*' test.ping",
            args.function
        )));
    }
    let mut submit = Submit::new(&args.target, &args.function, &args.arguments);
    let target = submit.target.get_or_insert_default();
    target.set_kind(if args.list { target::Kind::List } else { target::Kind::Glob });
    Target::parse(target).map_err(Failure::usage)?;

    submit.delivery_wait_ms = args.delivery_wait.map(millis);
    submit.limit = args.deadline.map(|Deadline(limit)| {
        limit.map_or(Limit::NoDeadline(true), |limit| Limit::DeadlineMs(millis(limit)))
    });
    Ok(submit)
}
