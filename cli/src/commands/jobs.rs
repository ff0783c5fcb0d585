//! `brine jobs`

use std::io::{self, IsTerminal, Write};

use brine_proto::client::Client;
use brine_proto::duration::show_time;
use brine_proto::v1::{Job, Status, Stream};
use brine_proto::{MinionId, output};

use super::ctrl_c::CtrlC;
use super::follow;
use crate::args::{DEFAULT_JOBS_LISTED, Format, JobsAction, Out};
use crate::display::{self, Results, records};
use crate::failure::Failure;

pub async fn run(
    client: &mut Client,
    action: Option<JobsAction>,
    format: Format,
) -> Result<(), Failure> {
    match action.unwrap_or(JobsAction::List { limit: DEFAULT_JOBS_LISTED }) {
        JobsAction::List { limit } => list(client, limit as usize, format.out).await,
        JobsAction::Show(job) => show(client, &job.name, format).await,
        JobsAction::Attach { job, stream } => {
            let jid = client.job(&job.name).await?.jid;
            follow::attach(client, &jid, format, stream, CtrlC::catch()?).await
        }
        JobsAction::Cancel(job) => cancel(client, &job.name, format.out).await,
        JobsAction::Output { job, minion, stderr } => {
            print_output(
                client,
                &job.name,
                &minion,
                if stderr { Stream::Stderr } else { Stream::Stdout },
            )
            .await
        }
    }
}

fn counts(job: &Job) -> String {
    let counts = job.counts.iter().map(|count| format!("{} {}", count.runs, count.status().name()));
    counts.collect::<Vec<_>>().join(", ")
}

fn target(job: &Job) -> &str {
    job.target.as_ref().map_or("", |target| &target.expression)
}

/// The function and its arguments on one line, without the values that may be secrets.
fn call_line(job: &Job) -> String {
    let Some(call) = &job.call else { return String::new() };
    let typed = call.args.iter().map(|value| value.clone().into_json().to_string());
    let words = brine_sls::arguments::split(call).map(|(key, text)| {
        let text = shlex::try_quote(text).unwrap_or(text.into());
        match key {
            Some(key @ ("env" | "stdin")) => format!("{key}=…"),
            Some(key) => format!("{key}={text}"),
            None => text.into(),
        }
    });
    let named = call.kwargs.iter().map(|entry| format!("{}=…", entry.key));
    [call.function.clone()]
        .into_iter()
        .chain(typed)
        .chain(words)
        .chain(named)
        .collect::<Vec<_>>()
        .join(" ")
}

async fn list(client: &mut Client, limit: usize, out: Out) -> Result<(), Failure> {
    let mut jobs = client.jobs(limit + 1).await?;
    let has_older = jobs.len() > limit;
    jobs.truncate(limit);
    jobs.reverse();
    let row = |job: &Job| {
        let (target, call) =
            (display::shorten(target(job), 30), display::shorten(&call_line(job), 60));
        [
            job.jid.clone(),
            show_time(job.submitted_at_ms),
            job.user.clone(),
            target,
            counts(job),
            call,
        ]
    };
    display::listing(
        out,
        &jobs,
        ["JID", "SUBMITTED", "USER", "TARGET", "RUNS", "FUNCTION"],
        row,
        records::job,
    )?;
    if has_older {
        display::note("Older jobs are not shown: raise --limit to see them.");
    }
    Ok(())
}

async fn show(client: &mut Client, name: &str, format: Format) -> Result<(), Failure> {
    let job = client.job(name).await?;
    if format.out == Out::Nested {
        let cancelled = if job.cancelled_by.is_empty() {
            String::new()
        } else {
            format!("; cancelled by {}", job.cancelled_by)
        };
        let lines = [
            format!("Job:       {}", job.jid),
            format!("Function:  {}", call_line(&job)),
            format!("Target:    {}", target(&job)),
            format!("Submitted: {} by {}{cancelled}", show_time(job.submitted_at_ms), job.user),
            format!("Runs:      {}", counts(&job)),
        ];
        writeln!(
            io::stdout(),
            "{}\n",
            lines.map(|line| display::escape_line(&line).into_owned()).join("\n")
        )?;
    }
    let (mut results, mut after) = (Results::new(format), String::new());
    loop {
        let page = client.runs(&job.jid, &after).await?;
        for mut run in page.runs {
            after.clone_from(&run.minion);
            client.fill_output(&mut run).await?;
            results.add(run)?;
        }
        if !page.more {
            return Ok(results.finish()?);
        }
    }
}

async fn cancel(client: &mut Client, name: &str, out: Out) -> Result<(), Failure> {
    let jid = client.job(name).await?.jid;
    let job = client.cancel(&jid).await?;
    if out != Out::Nested {
        return Ok(display::print_json(&records::job(&job), out)?);
    }
    let message = match job.count(Status::is_open) {
        _ if job.cancelled_by.is_empty() => {
            format!("Job {jid} had already ended: {}.", counts(&job))
        }
        0 => format!("Job {jid} is cancelled: {}.", counts(&job)),
        _ => format!(
            "Job {jid} is being cancelled: {}.\nTo see its runs end: brine jobs attach {jid}",
            counts(&job)
        ),
    };
    Ok(writeln!(io::stdout(), "{message}")?)
}

async fn print_output(
    client: &mut Client,
    name: &str,
    minion: &MinionId,
    stream: Stream,
) -> Result<(), Failure> {
    let jid = client.job(name).await?.jid;
    let (mut stdout, mut position) = (io::stdout(), 0);
    let on_terminal = stdout.is_terminal();
    loop {
        let page = client.output(&jid, minion.as_str(), position).await?;
        for chunk in &page.chunks {
            if chunk.gap > 0 {
                stdout.flush()?;
                display::note(&output::gap_note(chunk.gap));
            } else if chunk.stream() == stream && on_terminal {
                stdout
                    .write_all(display::escape(&String::from_utf8_lossy(&chunk.data)).as_bytes())?;
            } else if chunk.stream() == stream {
                stdout.write_all(&chunk.data)?;
            }
        }
        position = page.next;
        if !page.more {
            return Ok(stdout.flush()?);
        }
    }
}
