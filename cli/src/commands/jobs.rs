//! `brine jobs`: lists, shows, follows, cancels and deletes stored jobs, and prints their output.

use std::io::{self, IsTerminal, Write};

use brine_frontend::records;
use brine_messages::duration::show_time;
use brine_messages::v1::{Count, Job, JobFilter, ListJobs, Status, Stream};
use brine_messages::{MinionId, output};
use brine_proto::client::Client;

use super::ctrl_c::CtrlC;
use super::follow::Follower;
use crate::args::{Format, JobsAction, ListArgs, Out};
use crate::display::{self, Results};
use crate::failure::Failure;

pub async fn run(
    client: &mut Client,
    action: Option<JobsAction>,
    format: &Format,
) -> Result<(), Failure> {
    let action = action
        .ok_or_else(|| Failure::usage("name what to do: `brine jobs --help` lists the actions"))?;
    match action {
        JobsAction::List(args) => list(client, args, format.out).await,
        JobsAction::Show(job) => show(client, &job.name, format).await,
        JobsAction::Attach { job, stream } => {
            let jid = client.job(&job.name).await?.jid;
            Follower { format, stream, summary: None, transfer: None }
                .attach(client, &jid, &CtrlC::catch()?)
                .await
        }
        JobsAction::Cancel(job) => cancel(client, &job.name, format.out).await,
        JobsAction::Delete(job) => {
            let jid = client.delete_job(&job.name).await?;
            if format.out.is_for_people() {
                display::print(&format!("Job {jid} is deleted.\n"))?;
            } else {
                display::print_value(&serde_json::json!({"jid": jid}), format.out)?;
            }
            Ok(())
        }
        JobsAction::Output { .. } if format.out_file.is_some() => {
            Err(Failure::usage("`jobs output` has no --out-file: redirect it with >"))
        }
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

/// The job's runs by status, in words. In a list that is filtered by minion, only that minion's
/// runs count.
fn counts(job: &Job) -> String {
    if !job.minion_counts.is_empty() {
        return display::counts(&job.minion_counts);
    }
    let latest = display::counts(&Count::latest(&job.counts, &job.late_counts));
    match job.late_counts.iter().map(|count| count.runs).sum() {
        0_u32 => latest,
        late => format!("{latest} ({late} late)"),
    }
}

fn target(job: &Job) -> &str {
    job.target.as_ref().map_or("", |target| &target.expression)
}

/// The function and its arguments on one line.
fn call_line(job: &Job) -> String {
    let Some(call) = &job.call else { return String::new() };
    let typed = call.args.iter().map(|value| value.clone().into_json().to_string());
    let words = brine_sls::arguments::split(call).map(|(key, text)| {
        let quoted = shlex::try_quote(text).ok().filter(|_| text != brine_sls::secrets::OMITTED);
        let text = quoted.unwrap_or(text.into());
        match key {
            Some(key) => format!("{key}={text}"),
            None => text.into(),
        }
    });
    let named = call.kwargs.iter().filter(|entry| entry.key != "parcel").map(|entry| {
        let value = entry.value.clone().unwrap_or_default().into_json();
        match value == brine_sls::secrets::OMITTED {
            true => format!("{}=…", entry.key),
            false => format!("{}={value}", entry.key),
        }
    });
    [call.function.clone()]
        .into_iter()
        .chain(typed)
        .chain(words)
        .chain(named)
        .collect::<Vec<_>>()
        .join(" ")
}

async fn list(client: &mut Client, args: ListArgs, out: Out) -> Result<(), Failure> {
    if args.since.zip(args.until).is_some_and(|(since, until)| since > until) {
        return Err(Failure::usage("--since is later than --until: swap them"));
    }
    let filter = JobFilter {
        minion: args.minion.unwrap_or_default(),
        function: args.function.unwrap_or_default(),
        user: args.user.unwrap_or_default(),
        statuses: args.status.into_iter().map(i32::from).collect(),
        since_at_ms: args.since,
        until_at_ms: args.until,
    };
    let limit = args.limit as usize;
    let before = args.before.map(|jid| jid.to_string()).unwrap_or_default();
    let mut jobs = client.find_jobs(&filter, &before, limit + 1).await?;
    let has_older = jobs.len() > limit;
    jobs.truncate(limit);
    jobs.reverse();
    let row = |job: &Job| {
        let target = display::shorten(target(job), 30);
        let call = display::shorten(&call_line(job), 60);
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
    if client.list_jobs(ListJobs { limit: 1, ..Default::default() }).await?.partial {
        display::note("Only your own jobs are shown, as publisher_acl does not give you '@jobs'.");
    }
    if has_older {
        display::note(&format!(
            "There are older jobs: add --before {} for the next page.",
            jobs[0].jid
        ));
    }
    Ok(())
}

async fn show(client: &mut Client, name: &str, format: &Format) -> Result<(), Failure> {
    let job = client.job(name).await?;
    if format.out.is_for_people() {
        let cancelled = if job.cancelled_by.is_empty() {
            String::new()
        } else {
            format!("; cancelled by {}", job.cancelled_by)
        };
        let mut lines = vec![
            format!("Job:       {}", job.jid),
            format!("Function:  {}", call_line(&job)),
            format!("Target:    {}", target(&job)),
            format!("Submitted: {} by {}{cancelled}", show_time(job.submitted_at_ms), job.user),
            format!("Runs:      {}", counts(&job)),
        ];
        if !job.retry_of.is_empty() {
            lines.push(format!("Retry of:  {}", job.retry_of));
        }
        if !job.retries.is_empty() {
            lines.push(format!("Retries:   {}", job.retries.join(", ")));
        }
        let lines: Vec<_> = lines.iter().map(|line| display::escape_line(line)).collect();
        display::print(&(lines.join("\n") + "\n\n"))?;
    }
    let mut results = Results::new(format);
    let mut after = String::new();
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
    if !out.is_for_people() {
        return Ok(display::print_value(&records::job(&job), out)?);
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
    Ok(display::print(&(message + "\n"))?)
}

async fn print_output(
    client: &mut Client,
    name: &str,
    minion: &MinionId,
    stream: Stream,
) -> Result<(), Failure> {
    let jid = client.job(name).await?.jid;
    let mut stdout = io::stdout();
    let mut position = 0;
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
