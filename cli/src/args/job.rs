//! The flags of the commands that run a function.

use std::time::Duration;

use brine_messages::duration::{self, millis};
use brine_messages::v1;
use brine_messages::v1::batch::Size;
use brine_messages::v1::submit::Limit;
use brine_messages::v1::target::Kind;
use brine_sls::target::Target;
use clap::{Args, Parser};
use clap_complete::ArgValueCandidates;
use tracing::level_filters::LevelFilter;

use super::{ConfigDir, Format, folder, history};
use crate::completion;
use crate::failure::Failure;

const JOB_HELP: &str = "\
Commands:
  brine demo       Start a throw-away fleet on loopback, and take a short tour
  brine master     Run the master, in the foreground
  brine minion     Run a minion, in the foreground
  brine service    Install or uninstall either as a system service
  brine bootstrap  Install and enrol minions over SSH
  brine key        List, accept and delete minions' keys, and make join tokens
  brine token      Make, list and revoke tokens for the HTTP API and the dashboard
  brine minions    List the minions, and whether each is up
  brine jobs       List, show, attach to and cancel jobs, and read their output
  brine events     Print the master's events, live or from the past
  brine cp         Copy files and folders to minions, or from them
  brine call       Run a function on this host
  brine run        Run one of salt-run's functions
  brine lint       Compile a state tree, and report what is wrong or unsupported
  brine doc        Describe the functions, and how to write your own

Examples:
  brine '*' test.ping
  brine 'web*' cmd.run 'df -h /' runas=deploy timeout=30
  brine -C 'web* and G@os:Debian' -b 10% --failhard service.restart nginx
  brine '*' --out=grouped pkg.version openssl
  brine -t 2h --async '*' cmd.run 'apt-get update'

Completion, without a package: source <(BRINE_COMPLETE=bash brine), or zsh or fish

Exit status:
  0 every run succeeded    1 a run did not    2 no minion matched    64 bad usage
  69 not submitted    75 the master went away    77 not allowed    78 bad config    130 Ctrl-C";

/// Run a function on minions, and learn how it ended on each.
#[derive(Parser)]
#[command(name = "brine", bin_name = "brine", version, after_help = JOB_HELP, arg_required_else_help = true)]
#[command(args_override_self = true, allow_negative_numbers = true)]
pub struct JobArgs {
    /// A glob of minion ids, in quotes: 'web*'
    #[arg(required_unless_present = "retry", add = ArgValueCandidates::new(completion::minions))]
    pub target: Option<String>,
    /// For example test.ping or cmd.run
    #[arg(required_unless_present_any = ["retry", "preview_target"], add = ArgValueCandidates::new(completion::functions))]
    pub function: Option<String>,
    /// The function's arguments, each VALUE or KEY=VALUE
    #[arg(add = ArgValueCandidates::new(completion::keywords))]
    pub arguments: Vec<String>,
    /// Print the job's id once it is stored, and don't wait
    #[arg(long = "async", conflicts_with_all = ["stream", "summary"])]
    pub detach: bool,
    /// Print lines of output as they come, with the minion's id before each
    #[arg(long)]
    pub stream: bool,
    /// Send this earlier job again, to the minions on which it did not succeed
    #[arg(long, value_name = "JID", conflicts_with_all = ["target", "kind"], value_parser = history::job_name)]
    pub retry: Option<String>,
    /// With --retry: also send it to minions on which it may still be running
    #[arg(long, requires = "retry")]
    pub force: bool,
    #[command(flatten)]
    pub config: ConfigDir,
    #[command(flatten)]
    pub sending: Sending,
}

/// The value of `--deadline`. `None` is the word `none`, which sets no limit.
#[derive(Clone, Copy)]
pub struct Deadline(pub Option<Duration>);

fn deadline(text: &str) -> Result<Deadline, duration::DurationError> {
    duration::parse_limit(text).map(Deadline)
}

/// The flags of every command that submits a job.
#[derive(Args)]
pub struct Sending {
    /// How long to wait for a minion that is not linked, before its run is undelivered [default:
    /// 5s]
    #[arg(short = 't', long = "timeout", value_name = "DURATION", value_parser = duration::parse)]
    pub delivery_wait: Option<Duration>,
    /// Kill each run after this long, or `none` [default: the master's job_deadline]
    #[arg(long, value_name = "DURATION", value_parser = deadline)]
    pub deadline: Option<Deadline>,
    #[command(flatten)]
    pub quiet: LogLevel,
    #[command(flatten)]
    pub targeting: Targeting,
    #[command(flatten)]
    pub rolling: Rolling,
    #[command(flatten)]
    pub format: Format,
    /// Print the job's id first
    #[arg(long)]
    pub show_jid: bool,
    /// Print the job's id as a heading; and with --summary, name the minions that failed
    #[arg(short = 'v', long)]
    pub verbose: bool,
    /// End with Salt's summary: how many minions were targeted, returned and failed
    #[arg(long)]
    pub summary: bool,
}

#[derive(Args)]
pub struct LogLevel {
    /// Accepted for scripts that pass `-l quiet` to Salt. It has no effect, as the CLI has no log.
    #[arg(short = 'l', long, hide = true, value_parser = quiet_level)]
    log_level: Option<LevelFilter>,
}

fn quiet_level(name: &str) -> Result<LevelFilter, String> {
    match brine_config::log_level(name)? {
        level if level <= LevelFilter::INFO => Ok(level),
        _ => Err("the CLI has no log to turn up: --stream shows a run's output, and `brine events` what the master does".into()),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Targets")]
pub struct Targeting {
    /// The target is a list of ids with commas between them
    #[arg(short = 'L', long, group = "kind")]
    list: bool,
    /// The target is a regular expression, matched at the start of each id
    #[arg(short = 'E', long, group = "kind")]
    pcre: bool,
    /// The target is a grain and a glob for its value: 'os:Debian'
    #[arg(short = 'G', long, group = "kind")]
    grain: bool,
    /// The target is a grain and a regular expression for its value: 'os:(Debian|Ubuntu)'
    #[arg(short = 'P', long, group = "kind")]
    grain_pcre: bool,
    /// The target is a pillar key and a glob for its value: 'role:db'
    #[arg(short = 'I', long, group = "kind")]
    pillar: bool,
    /// The target is a pillar key and a regular expression for its value
    #[arg(short = 'J', long, group = "kind")]
    pillar_pcre: bool,
    /// The target is an IP address or a subnet
    #[arg(short = 'S', long, group = "kind")]
    ipcidr: bool,
    /// The target is the name of one of the master's nodegroups
    #[arg(short = 'N', long, group = "kind")]
    nodegroup: bool,
    /// The target combines targets with and, or, not and parentheses: 'web* and not L@web1,web2'
    #[arg(short = 'C', long, group = "kind")]
    compound: bool,
    /// The separator between nested keys in a grain or pillar target [default: :]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
    /// Run on only this many of the matching minions, chosen at random, linked ones first
    #[arg(long, value_name = "N", value_parser = super::count, conflicts_with = "preview_target")]
    subset: Option<u32>,
    /// List the minions that match, and send nothing
    #[arg(long)]
    pub preview_target: bool,
}

impl Targeting {
    /// Builds the target from its expression and these flags. Its syntax is checked here, so that a
    /// mistake is reported even with no master running. A target with a nodegroup is left to the
    /// master, which alone knows its nodegroups.
    pub fn target(&self, expression: &str) -> Result<v1::Target, Failure> {
        let kinds = [
            (self.list, Kind::List),
            (self.pcre, Kind::Pcre),
            (self.grain, Kind::Grain),
            (self.grain_pcre, Kind::GrainPcre),
            (self.pillar, Kind::Pillar),
            (self.pillar_pcre, Kind::PillarPcre),
            (self.ipcidr, Kind::Ipcidr),
            (self.nodegroup, Kind::Nodegroup),
            (self.compound, Kind::Compound),
        ];
        let kind = kinds
            .into_iter()
            .find_map(|(is_given, kind)| is_given.then_some(kind))
            .unwrap_or(Kind::Glob);
        let target = v1::Target {
            kind: kind.into(),
            expression: expression.into(),
            delimiter: self.delimiter.clone().unwrap_or_default(),
        };
        if kind != Kind::Nodegroup && !expression.contains("N@") {
            Target::parse(&target, &Default::default()).map_err(Failure::usage)?;
        }
        Ok(target)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Rolling runs")]
pub struct Rolling {
    /// Run on this many minions at once: a number, or a percentage of those that match
    #[arg(short = 'b', long, alias = "batch-size", value_name = "N|N%", value_parser = Size::from_text)]
    batch: Option<Size>,
    /// After a run ends, wait this long before starting the next minion's run
    #[arg(long, value_name = "DURATION", requires = "batch", value_parser = duration::parse_or_zero)]
    batch_wait: Option<Duration>,
    /// Once a run has failed, skip the minions whose runs have not begun
    #[arg(long, requires = "batch", conflicts_with = "max_failures")]
    failhard: bool,
    /// Like --failhard, but only once this many runs have failed
    #[arg(long, value_name = "N", requires = "batch", value_parser = max_failures)]
    max_failures: Option<u32>,
}

fn max_failures(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .ok()
        .filter(|count| *count > 0)
        .ok_or("write the number of failures that stops the batch: 1 is --failhard")
}

impl Sending {
    /// Overrides the fields of `submit` for which flags were given. The other fields stay, so that
    /// a retry keeps the settings of the original job.
    pub fn apply(&self, submit: &mut v1::Submit) {
        let Rolling { batch, batch_wait, failhard, max_failures } = self.rolling;
        let batch = batch.map(|size| v1::Batch {
            size: Some(size),
            wait_ms: batch_wait.map_or(0, millis),
            max_failures: max_failures.unwrap_or(failhard.into()),
        });
        let limit = self.deadline.map(|Deadline(limit)| {
            limit.map_or(Limit::NoDeadline(true), |limit| Limit::DeadlineMs(millis(limit)))
        });
        submit.batch = batch.or(submit.batch);
        submit.limit = limit.or(submit.limit);
        submit.delivery_wait_ms = self.delivery_wait.map(millis).or(submit.delivery_wait_ms);
        submit.subset = self.targeting.subset.unwrap_or(0);
    }
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  brine cp 'web*' nginx.conf /etc/nginx/nginx.conf
  brine cp 'web*' site/ notes.txt /srv/          gives /srv/site and /srv/notes.txt
  brine cp 'web*' site/. /srv/www                gives what site holds
  brine cp --from '*' '/var/log/app/*.log' logs  gives logs/MINION/NAME.log")]
pub struct CpArgs {
    /// A glob of minion ids, in quotes: 'web*'
    #[arg(add = ArgValueCandidates::new(completion::minions))]
    pub target: String,
    /// The files and folders to copy, which are on this host, or with --from on the minions; then
    /// the destination folder, or the new name of a single file
    #[arg(required = true, value_name = "SOURCE… DEST", value_hint = clap::ValueHint::AnyPath)]
    pub paths: Vec<std::path::PathBuf>,
    /// Collect the sources from the minions, into DEST/MINION/
    #[arg(long)]
    pub from: bool,
    /// Print the job's id once the master has the files, and don't wait
    #[arg(long = "async", conflicts_with_all = ["from", "summary"])]
    pub detach: bool,
    #[command(flatten)]
    pub sending: Sending,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct CallArgs {
    /// For example test.ping or cmd.run
    #[arg(required_unless_present = "grains", add = ArgValueCandidates::new(completion::functions))]
    pub function: Option<String>,
    /// The function's arguments, each VALUE or KEY=VALUE
    #[arg(add = ArgValueCandidates::new(completion::keywords))]
    pub arguments: Vec<String>,
    /// Use no master: files come from this host's file_roots
    #[arg(long)]
    pub local: bool,
    /// Take states and files from this folder. Implies --local.
    #[arg(long, value_name = "DIR", value_parser = folder)]
    pub file_root: Vec<String>,
    /// Take pillar from this folder. Implies --local.
    #[arg(long, value_name = "DIR", value_parser = folder)]
    pub pillar_root: Vec<String>,
    /// Exit with the exit status of the command that was run
    #[arg(long)]
    pub retcode_passthrough: bool,
    /// Print this host's grains, as the function grains.items does
    #[arg(short = 'g', long, conflicts_with = "function")]
    pub grains: bool,
    /// Kill the run after this long
    #[arg(long, value_name = "DURATION", value_parser = deadline)]
    pub deadline: Option<Deadline>,
    /// Print lines of output as they come
    #[arg(long)]
    pub stream: bool,
    #[command(flatten)]
    pub quiet: LogLevel,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct RunArgs {
    /// The runner: jobs.list_jobs, list_job, lookup_jid or active; manage.up, down or status; or
    /// state.event
    #[arg(add = ArgValueCandidates::new(completion::runners))]
    pub function: String,
    /// The runner's arguments, each VALUE or KEY=VALUE
    pub arguments: Vec<String>,
    /// How long manage.* waits for a linked minion to answer [default: 5s]
    #[arg(short = 't', long, value_name = "DURATION", value_parser = duration::parse)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub quiet: LogLevel,
    #[command(flatten)]
    pub format: Format,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::JOB_HELP;
    use crate::args::CommandArgs;

    #[test]
    fn the_help_lists_every_command() {
        for command in CommandArgs::command().get_subcommands().filter(|it| !it.is_hide_set()) {
            let name = command.get_name();
            assert!(JOB_HELP.contains(&format!("\n  brine {name} ")), "{name}");
        }
    }
}
