//! The flags and subcommands.

mod services;

use std::path::PathBuf;
use std::time::Duration;

use brine_proto::{Jid, MinionId, RequestId, duration};
use clap::{Args, Parser, Subcommand, ValueEnum};

pub use services::*;

const JOB_HELP: &str = "\
Commands:
  brine demo       Start a throw-away fleet on loopback, and take a short tour
  brine master     Run the master, in the foreground
  brine minion     Run a minion, in the foreground
  brine service    Install or uninstall either as a system service
  brine bootstrap  Install and enrol minions over SSH
  brine key        List, accept and delete minions' keys, and make join tokens
  brine minions    List the minions, and whether each is up
  brine jobs       List, show, attach to and cancel jobs, and read their output
  brine events     Print the master's events as they happen

Examples:
  brine '*' test.ping
  brine 'web*' cmd.run 'df -h /' runas=deploy timeout=30
  brine -L db1,db2 --stream cmd.run './backup.sh'
  brine -t 2h --async '*' cmd.run 'apt-get update'

Exit status:
  0 every run succeeded    1 a run did not    2 no minion matched    64 bad usage
  69 not submitted    75 the master went away    77 not allowed    78 bad config    130 Ctrl-C";

/// Run a function on minions, and learn how it ended on each.
#[derive(Parser)]
#[command(name = "brine", bin_name = "brine", version, after_help = JOB_HELP, arg_required_else_help = true)]
#[command(args_override_self = true, allow_negative_numbers = true)]
pub struct JobArgs {
    /// A glob of minion ids, in quotes: 'web*'
    pub target: String,
    /// For example test.ping or cmd.run
    pub function: String,
    /// The function's arguments, each VALUE or KEY=VALUE
    pub arguments: Vec<String>,
    /// The target is a list of ids with commas between them
    #[arg(short = 'L', long)]
    pub list: bool,
    /// How long an absent minion may take to turn up [default: 5s]
    #[arg(short = 't', long = "timeout", value_name = "DURATION", value_parser = duration::parse)]
    pub delivery_wait: Option<Duration>,
    /// Kill each run after this long, or `none` [default: the master's job_deadline]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| duration::parse_limit(text).map(Deadline))]
    pub deadline: Option<Deadline>,
    /// Print the job's id once it is stored, and don't wait
    #[arg(long = "async", conflicts_with = "stream")]
    pub detach: bool,
    /// Print lines of output as they come, each after its minion's id
    #[arg(long)]
    pub stream: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub config: ConfigDir,
}

#[derive(Clone, Copy)]
pub struct Deadline(pub Option<Duration>);

#[derive(Args)]
pub struct ConfigDir {
    /// The folder with the files `master` and `minion`
    #[arg(short = 'c', long = "config-dir", value_name = "DIR", global = true)]
    #[arg(env = "BRINE_CONFIG_DIR", default_value = brine_config::DEFAULT_DIR)]
    pub dir: PathBuf,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// How to show results
    #[arg(
        long,
        alias = "output",
        value_name = "FORMAT",
        value_enum,
        default_value_t,
        global = true
    )]
    pub out: Out,
    /// Show a job's results together, once all are in
    #[arg(short = 's', long = "static", global = true)]
    pub together: bool,
    /// Accepted for scripts that were written for Salt. The output has no colour.
    #[arg(long, alias = "no-colour", hide = true, global = true)]
    no_color: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Out {
    /// For people
    #[default]
    Nested,
    /// Salt's shape: an object for each minion, with its return value
    Json,
    /// One line of JSON for each item, with all that is known of it
    Jsonl,
}

#[derive(Parser)]
#[command(name = "brine", bin_name = "brine", version, args_override_self = true)]
pub struct CommandArgs {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub config: ConfigDir,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a throw-away fleet on loopback, and take a short tour
    Demo {
        /// After the tour, keep the fleet up until Ctrl-C
        #[arg(long)]
        keep: bool,
    },
    /// Run the master, in the foreground
    Master(MasterArgs),
    /// Run a minion, in the foreground
    Minion(MinionArgs),
    /// Install or uninstall the master or a minion as a system service
    #[command(subcommand)]
    Service(ServiceAction),
    /// Install and enrol minions over SSH
    Bootstrap(BootstrapArgs),
    /// List, accept and delete minions' keys, and make join tokens
    Key(KeyArgs),
    /// List the minions, and whether each is up
    Minions(Format),
    /// List, show, attach to and cancel jobs, and read their output
    Jobs {
        #[command(subcommand)]
        action: Option<JobsAction>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the master's events as they happen
    Events(Format),
}

pub const DEFAULT_JOBS_LISTED: u32 = 50;

#[derive(Subcommand)]
pub enum JobsAction {
    /// List the latest jobs, with the newest last (the default)
    List {
        /// How many
        #[arg(short = 'n', long, default_value_t = DEFAULT_JOBS_LISTED, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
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
    /// Stop a job's open runs
    Cancel(JobName),
    /// Print the exact bytes that a run has written
    Output {
        #[command(flatten)]
        job: JobName,
        minion: MinionId,
        /// Print stderr. cmd.run, cmd.shell and cmd.retcode put both streams in stdout.
        #[arg(long)]
        stderr: bool,
    },
}

#[derive(Args)]
pub struct JobName {
    /// A jid, or a request id
    #[arg(value_name = "JID", value_parser = job_name)]
    pub name: String,
}

fn job_name(text: &str) -> Result<String, brine_proto::IdError> {
    match text.parse::<Jid>() {
        Err(error) if text.parse::<RequestId>().is_err() => Err(error),
        _ => Ok(text.into()),
    }
}

#[derive(Args)]
pub struct KeyArgs {
    #[command(subcommand)]
    pub token: Option<TokenCommand>,
    #[command(flatten)]
    pub action: KeyAction,
    /// Don't ask first
    #[arg(short = 'y', long)]
    pub yes: bool,
    /// Let -r and -R reject accepted keys too
    #[arg(long)]
    pub include_accepted: bool,
    /// Let -a and -A accept rejected keys too
    #[arg(long)]
    pub include_rejected: bool,
    /// Let -a and -A accept a denied key, in place of the key that has its id
    #[arg(long)]
    pub include_denied: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args, Default, PartialEq)]
#[group(multiple = false)]
pub struct KeyAction {
    /// List all keys (the default)
    #[arg(short = 'L', long)]
    pub list_all: bool,
    /// List the keys in one state: accepted, denied, unaccepted or rejected
    #[arg(short = 'l', long, value_name = "STATE")]
    pub list: Option<String>,
    /// Accept the pending keys that match
    #[arg(short = 'a', long, value_name = "GLOB")]
    pub accept: Option<String>,
    /// Accept all pending keys
    #[arg(short = 'A', long)]
    pub accept_all: bool,
    /// Reject the pending keys that match
    #[arg(short = 'r', long, value_name = "GLOB")]
    pub reject: Option<String>,
    /// Reject all pending keys
    #[arg(short = 'R', long)]
    pub reject_all: bool,
    /// Delete the keys that match, and drop their links
    #[arg(short = 'd', long, value_name = "GLOB")]
    pub delete: Option<String>,
    /// Delete all keys
    #[arg(short = 'D', long)]
    pub delete_all: bool,
    /// Print the fingerprints of the keys that match. The master's own is master.pub.
    #[arg(short = 'f', long, value_name = "GLOB")]
    pub finger: Option<String>,
    /// Print all fingerprints, the master's too
    #[arg(short = 'F', long)]
    pub finger_all: bool,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Print a join token, with which a minion is accepted and pins this master in one step
    Token {
        /// How many minions may use it
        #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        uses: u32,
        /// How long it is good for
        #[arg(long, alias = "ttl", default_value = "1h", value_name = "DURATION", value_parser = duration::parse)]
        expires: Duration,
    },
}
