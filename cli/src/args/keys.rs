//! The flags of `brine key`.

use std::time::Duration;

use brine_messages::duration;
use clap::{Args, Subcommand};

use super::Format;

#[derive(Args)]
pub struct KeyArgs {
    #[command(subcommand)]
    pub token: Option<TokenCommand>,
    #[command(flatten)]
    pub action: KeyAction,
    /// Don't ask for confirmation
    #[arg(short = 'y', long)]
    pub yes: bool,
    /// Let -r and -R reject accepted keys too
    #[arg(long)]
    pub include_accepted: bool,
    /// Let -a and -A accept rejected keys too
    #[arg(long)]
    pub include_rejected: bool,
    /// Let -a and -A accept a denied key, which replaces the existing key with that id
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
    /// Delete the keys that match, and drop their minions' links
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
    /// Print a join token. A minion that has it is accepted, and pins this master's key.
    Token {
        /// How many minions may use the token
        #[arg(long, default_value_t = 1, value_name = "N", value_parser = super::count)]
        uses: u32,
        /// How long the token is valid
        #[arg(long, alias = "ttl", default_value = "1h", value_name = "DURATION", value_parser = duration::parse)]
        expires: Duration,
    },
}
