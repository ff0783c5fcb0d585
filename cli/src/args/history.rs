//! The flags of `brine jobs` and `brine events`.

use brine_messages::duration::moment;
use brine_messages::v1::Status;
use brine_messages::{Jid, MinionId, RequestId};
use brine_proto::client::Since;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use clap_complete::ArgValueCandidates;

use super::Format;
use crate::completion;

#[derive(Subcommand)]
pub enum JobsAction {
    /// List the latest jobs, with the newest last (the default)
    List(ListArgs),
    /// Show a job's runs as they stand now
    Show(JobName),
    /// Show a job's results so far, follow it to its end, and exit as the job would
    Attach {
        #[command(flatten)]
        job: JobName,
        /// Print lines of output as they come, from the start
        #[arg(long)]
        stream: bool,
    },
    /// Cancel a job's runs that have not ended
    Cancel(JobName),
    /// Delete an ended job, with its output and its events
    Delete(JobName),
    /// Print the exact bytes that a run has written
    Output {
        #[command(flatten)]
        job: JobName,
        #[arg(add = ArgValueCandidates::new(completion::minions))]
        minion: MinionId,
        /// Print stderr. cmd.run, cmd.shell and cmd.retcode put both streams in stdout.
        #[arg(long)]
        stderr: bool,
    },
}

#[derive(Args)]
pub struct JobName {
    /// The job's jid, or the request id with which it was submitted
    #[arg(value_name = "JID", value_parser = job_name)]
    pub name: String,
}

pub(super) fn job_name(text: &str) -> Result<String, brine_messages::IdError> {
    match text.parse::<Jid>() {
        Err(error) if text.parse::<RequestId>().is_err() => Err(error),
        _ => Ok(text.into()),
    }
}

#[derive(Args)]
pub struct ListArgs {
    /// How many jobs to list
    #[arg(short = 'n', long, default_value_t = 50, value_parser = super::count)]
    pub limit: u32,
    /// Only jobs older than this one, to get the next page
    #[arg(long, value_name = "JID")]
    pub before: Option<Jid>,
    /// Only jobs with a run on a minion whose id matches this glob
    #[arg(long, value_name = "GLOB", add = ArgValueCandidates::new(completion::minions))]
    pub minion: Option<String>,
    /// Only jobs whose function matches this glob
    #[arg(long, value_name = "GLOB", add = ArgValueCandidates::new(completion::functions))]
    pub function: Option<String>,
    /// Only jobs whose submitter matches this glob, whether or not they used sudo
    #[arg(long, value_name = "GLOB")]
    pub user: Option<String>,
    /// Only jobs with a run that has one of these statuses; with --minion, only that minion's run
    /// counts
    #[arg(long, value_delimiter = ',', value_parser = status())]
    pub status: Vec<Status>,
    /// Only jobs from this time on: 2h (ago), 2026-01-31 or 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<u64>,
    /// Only jobs up to this time, written as for --since
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub until: Option<u64>,
}

fn status() -> impl TypedValueParser<Value = Status> {
    let named = |name: String| Status::named(&name).unwrap_or_default();
    PossibleValuesParser::new(Status::all().map(Status::name)).map(named)
}

#[derive(Args)]
pub struct EventsArgs {
    /// A glob for whole topics, such as 'brine/job/*/ret/*', or a prefix of topics
    #[arg(default_value = "brine/")]
    pub pattern: String,
    /// First replay stored events: those after a sequence number (as --out=jsonl shows; 0 for all),
    /// or from a time on (10m, 2026-01-31)
    #[arg(long, value_name = "SEQUENCE|TIME", value_parser = |text: &str| text.parse().map(Since::Sequence).or_else(|_| moment(text).map(Since::Time)))]
    pub since: Option<Since>,
    /// Exit after this many events
    #[arg(long, value_name = "N", value_parser = super::count)]
    pub count: Option<u32>,
    #[command(flatten)]
    pub format: Format,
}
