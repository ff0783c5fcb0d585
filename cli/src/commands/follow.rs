//! Follows a job by cursor until every run has ended.

use std::collections::{HashMap, HashSet};

use brine_messages::duration::millis;
use brine_messages::functions;
use brine_messages::v1::{self, Run};
use brine_proto::client::Client;

use super::ctrl_c::CtrlC;
use super::transfer::Collection;
use crate::args::Format;
use crate::display::progress::{self, Bar};
use crate::display::{self, Lines, Results, Tally};
use crate::failure::{Exit, Failure};

/// How to follow a job.
pub struct Follower<'a> {
    pub format: &'a Format,
    pub stream: bool,
    /// `Some` with `--summary`. The value says whether the summary names the minions that failed.
    pub summary: Option<bool>,
    pub transfer: Option<Transfer<'a>>,
}

/// The extra work of following a job of `brine cp`.
#[derive(Clone, Copy)]
pub enum Transfer<'a> {
    /// Each minion downloads a parcel of this many bytes, which the progress bar shows.
    ToMinions(u64),
    /// Each minion uploads files, which are saved on this host when its run ends.
    FromMinions(&'a Collection),
}

impl Follower<'_> {
    /// Prints the job's results until all runs have ended, and fails unless all succeeded.
    /// Returning early never stops the job.
    pub async fn attach(
        &self,
        client: &mut Client,
        jid: &str,
        ctrl_c: &CtrlC,
    ) -> Result<(), Failure> {
        let advice = format!(
            "  to follow it:  brine jobs attach {jid}\n  to stop it:    brine jobs cancel {jid}"
        );
        ctrl_c.set_message(match self.transfer {
            Some(Transfer::FromMinions(_)) => {
                format!("Stopped. Job {jid} goes on, and nothing more is saved here.\n{advice}")
            }
            _ => format!("Detached. Job {jid} goes on.\n{advice}"),
        });
        let tally = self.follow(client, jid).await.map_err(|failure| match failure.exit {
            // The job is already stored, so the exit status must not be the one for "not
            // submitted".
            Exit::MasterAway | Exit::NoMaster => Failure::new(
                Exit::MasterAway,
                format!("{}\nJob {jid} may still run.\n{advice}", failure.message),
            ),
            _ => failure,
        })?;
        match self.summary {
            Some(with_names) => tally.print_as_salt(with_names, self.format.out)?,
            None if self.is_watched() => tally.print_closing(jid, self.transfer.is_none())?,
            None => {}
        }
        if tally.all_succeeded() { Ok(()) } else { Err(Failure::new(Exit::Failed, "")) }
    }

    fn is_watched(&self) -> bool {
        self.format.out != crate::args::Out::Quiet && display::is_watched()
    }

    async fn follow(&self, client: &mut Client, jid: &str) -> Result<Tally, Failure> {
        let mut results = Results::new(self.format);
        let mut tally = Tally::default();
        let mut bar = Bar::new();
        let mut streams: HashMap<String, (u64, Lines)> = HashMap::new();
        let mut ended = HashSet::new();
        let mut cursor = 0;
        let is_watched = self.is_watched();
        let is_for_people = self.format.out.is_for_people();
        let parcel_size =
            if let Some(Transfer::ToMinions(size)) = self.transfer { Some(size) } else { None };
        loop {
            let progress = if is_watched {
                let wait_ms = millis(progress::PERIOD);
                client
                    .progress(v1::Follow {
                        jid: jid.into(),
                        cursor,
                        wait_ms,
                        open_runs: self.stream,
                        overview: true,
                        limit: 0,
                    })
                    .await?
            } else {
                client.follow(jid, cursor, self.stream).await?
            };
            cursor = progress.cursor;
            if let Some(overview) = &progress.overview {
                bar.show_job(overview, parcel_size);
            }
            for mut run in progress.runs {
                if ended.contains(&run.minion) {
                    continue;
                }
                if self.stream {
                    // With a format for programs, stdout holds only data, so streamed lines go to
                    // stderr.
                    let fresh = || (0, Lines::new(&run.minion, !is_for_people));
                    let (position, lines) = streams.entry(run.minion.clone()).or_insert_with(fresh);
                    catch_up(client, &run, position, lines).await?;
                }
                if run.outcome.is_none() {
                    continue;
                }
                if let Some((_, lines)) = streams.remove(&run.minion) {
                    lines.finish()?;
                }
                if let Some(Transfer::FromMinions(collection)) = self.transfer {
                    collection.save(client, &mut run).await;
                }
                tally.add(&run.minion, run.status());
                ended.insert(run.minion.clone());
                let has_states = functions::applies_states(&run.function);
                if self.stream && is_for_people && run.output_end > 0 && !has_states {
                    results.add_streamed(run)?;
                } else {
                    client.fill_output(&mut run).await?;
                    results.add(run)?;
                }
            }
            if progress.done {
                drop(bar);
                results.finish()?;
                return Ok(tally);
            }
        }
    }
}

/// Prints a run's stored output from `position` on, and advances `position`.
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
