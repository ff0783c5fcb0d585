//! Follows a job by cursor until every run has ended.

use std::collections::{HashMap, HashSet};

use brine_proto::client::Client;
use brine_proto::v1::{Run, Status};

use super::ctrl_c::CtrlC;
use crate::args::{Format, Out};
use crate::display::{Lines, Results};
use crate::failure::{Exit, Failure};

/// Ends as the job does. Leaving early never stops the job.
pub async fn attach(
    client: &mut Client,
    jid: &str,
    format: Format,
    stream: bool,
    ctrl_c: CtrlC,
) -> Result<(), Failure> {
    let advice = format!(
        "  to follow it:  brine jobs attach {jid}\n  to stop it:    brine jobs cancel {jid}"
    );
    ctrl_c.say(format!("Detached. Job {jid} goes on.\n{advice}"));
    follow(client, jid, format, stream).await.map_err(|failure| match failure.exit {
        // The job is stored, so the code for "not submitted" would be a lie.
        Exit::MasterAway | Exit::NoMaster => Failure::new(
            Exit::MasterAway,
            format!("{}\nJob {jid} may still run.\n{advice}", failure.message),
        ),
        _ => failure,
    })
}

async fn follow(
    client: &mut Client,
    jid: &str,
    format: Format,
    stream: bool,
) -> Result<(), Failure> {
    let mut results = Results::new(format);
    let mut streams: HashMap<String, (u64, Lines)> = HashMap::new();
    let (mut ended, mut all_succeeded, mut cursor) = (HashSet::new(), true, 0);
    loop {
        let progress = client.follow(jid, cursor, stream).await?;
        cursor = progress.cursor;
        for mut run in progress.runs {
            if ended.contains(&run.minion) {
                continue;
            }
            if stream {
                // Stdout is kept for JSON, if that is what it holds.
                let fresh = || (0, Lines::new(&run.minion, format.out != Out::Nested));
                let (position, lines) = streams.entry(run.minion.clone()).or_insert_with(fresh);
                catch_up(client, &run, position, lines).await?;
            }
            if run.outcome.is_some() {
                streams.remove(&run.minion).map_or(Ok(()), |(_, lines)| lines.finish())?;
                all_succeeded &= run.status() == Status::Succeeded;
                ended.insert(run.minion.clone());
                if stream && format.out == Out::Nested && run.output_end > 0 {
                    results.add_streamed(run)?;
                } else {
                    client.fill_output(&mut run).await?;
                    results.add(run)?;
                }
            }
        }
        if progress.done {
            results.finish()?;
            return if all_succeeded { Ok(()) } else { Err(Failure::new(Exit::Failed, "")) };
        }
    }
}

async fn catch_up(
    client: &mut Client,
    run: &Run,
    position: &mut u64,
    lines: &mut Lines,
) -> Result<(), Failure> {
    while *position < run.output_end {
        let page = client.output(&run.jid, &run.minion, *position).await?;
        page.chunks.iter().try_for_each(|chunk| lines.push(chunk))?;
        *position = page.next;
    }
    Ok(())
}
