//! The flags of `brine token`.

use std::time::Duration;

use brine_messages::duration;
use clap::{Args, Subcommand};

use super::Format;

#[derive(Subcommand)]
pub enum TokenAction {
    /// Print a new token. The master keeps only its hash.
    Create(CreateArgs),
    /// List the tokens, without their secrets
    List(Format),
    /// Make a token useless at once
    Revoke {
        /// Its name
        name: String,
    },
}

#[derive(Args)]
#[command(after_help = "\
Give --read-only, --allow or --full. With none of them, a token may do what publisher_acl grants
its name, and is refused if that has no rule for it.

Examples:
  brine token create alice --full
  brine token create grafana --read-only --expires 1y
  brine token create deploy --allow test.ping --allow 'web*: [state.apply, service.*]'")]
pub struct CreateArgs {
    /// The user that its jobs and key changes go on record as
    pub name: String,
    /// How long it is good for
    #[arg(long, alias = "ttl", default_value = "90d", value_name = "DURATION", value_parser = duration::parse)]
    pub expires: Duration,
    /// It may see everything, and change nothing
    #[arg(long, group = "access")]
    pub read_only: bool,
    /// It may do only this, written as an item of publisher_acl. Repeat it for more.
    #[arg(long, group = "access", value_name = "RULE")]
    pub allow: Vec<String>,
    /// It may do anything, whatever publisher_acl says of its name
    #[arg(long, group = "access")]
    pub full: bool,
}
