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
    /// Revoke a token, with immediate effect
    Revoke {
        /// The token's name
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
    /// The token's name, which is recorded as the user of its jobs and key changes
    pub name: String,
    /// How long the token is valid
    #[arg(long, alias = "ttl", default_value = "90d", value_name = "DURATION", value_parser = duration::parse)]
    pub expires: Duration,
    /// Let the token read everything, and change nothing
    #[arg(long, group = "access")]
    pub read_only: bool,
    /// Let the token do only this, written as an item of publisher_acl. Repeat the flag for more
    /// rules.
    #[arg(long, group = "access", value_name = "RULE")]
    pub allow: Vec<String>,
    /// Let the token do anything, whatever publisher_acl says of its name
    #[arg(long, group = "access")]
    pub full: bool,
}
