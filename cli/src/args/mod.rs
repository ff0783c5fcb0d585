//! The flags and subcommands, declared for clap. Their `///` comments are the `--help` texts.

mod format;
mod history;
mod job;
mod keys;
mod services;
mod tokens;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use clap_complete::ArgValueCandidates;

use crate::completion;
pub use format::*;
pub use history::*;
pub use job::*;
pub use keys::*;
pub use services::*;
pub use tokens::*;

#[derive(Args)]
pub struct ConfigDir {
    /// The folder that holds the config files `master` and `minion`
    #[arg(
        short = 'c',
        long = "config-dir",
        value_name = "DIR",
        global = true,
        help_heading = "Options"
    )]
    #[arg(env = "BRINE_CONFIG_DIR", default_value = brine_config::DEFAULT_DIR)]
    pub dir: PathBuf,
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
#[allow(clippy::large_enum_variant)]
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
    /// Make, list and revoke tokens for the HTTP API and the dashboard
    #[command(subcommand)]
    Token(TokenAction),
    /// List the minions, and whether each is up
    Minions(Format),
    /// List, show, attach to and cancel jobs, and read their output
    Jobs {
        #[command(subcommand)]
        action: Option<JobsAction>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the master's events, live or from the past
    Events(EventsArgs),
    /// Copy files and folders to minions, or from them
    Cp(CpArgs),
    /// Run a function on this host
    Call(CallArgs),
    /// Run one of salt-run's functions
    Run(RunArgs),
    /// Compile a state tree without running anything, and report what is wrong or unsupported
    Lint(LintArgs),
    /// Describe functions and states, and their arguments
    Doc {
        /// Names of functions, states or modules, or globs. With none, all are listed.
        #[arg(add = ArgValueCandidates::new(completion::functions))]
        names: Vec<String>,
    },
}

impl Command {
    /// The output flags, if this command has them.
    pub fn format(&self) -> Option<&Format> {
        match self {
            Self::Key(KeyArgs { format, .. })
            | Self::Minions(format)
            | Self::Token(TokenAction::List(format))
            | Self::Jobs { format, .. }
            | Self::Events(EventsArgs { format, .. })
            | Self::Cp(CpArgs { sending: Sending { format, .. }, .. })
            | Self::Call(CallArgs { format, .. })
            | Self::Run(RunArgs { format, .. }) => Some(format),
            _ => None,
        }
    }
}

/// Parses the name of an existing folder into an absolute path.
fn folder(text: &str) -> Result<String, &'static str> {
    let path = std::path::absolute(text).ok().filter(|path| path.is_dir());
    path.and_then(|path| path.into_os_string().into_string().ok()).ok_or("there is no such folder")
}

#[derive(Args)]
pub struct LintArgs {
    /// A state tree, Salt's config folder, or a folder with both
    #[arg(value_parser = folder)]
    pub tree: String,
    /// Compile only these SLS files, and not every one in the tree
    pub sls: Vec<String>,
    /// The id of the minion to compile for [default: minion]
    #[arg(long)]
    pub id: Option<brine_messages::MinionId>,
    /// A YAML file of grains, which override this host's
    #[arg(long = "grains-file", value_name = "FILE")]
    pub grains: Option<PathBuf>,
    /// A pillar SLS file, which overrides the pillar from --pillar-root
    #[arg(long = "pillar-file", value_name = "FILE")]
    pub pillar: Option<PathBuf>,
    /// The folder of the pillar tree
    #[arg(long, value_name = "DIR", value_parser = folder)]
    pub pillar_root: Option<String>,
}

fn count(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("write a whole number from 1 up")
}
