//! How results are shown.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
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
    /// Write results to this file, and not to stdout
    #[arg(long, alias = "output-file", value_name = "FILE", global = true)]
    pub out_file: Option<PathBuf>,
    /// Add to that file, and don't replace it
    #[arg(long, alias = "output-file-append", requires = "out_file", global = true)]
    pub out_file_append: bool,
    /// Indent JSON by this much, or with -1 put it on one line [default: 4]
    #[arg(
        long,
        alias = "output-indent",
        value_name = "N",
        allow_negative_numbers = true,
        global = true
    )]
    #[arg(value_parser = clap::value_parser!(i8).range(-1..=16))]
    pub out_indent: Option<i8>,
    /// How much to show of each state
    #[arg(
        long,
        alias = "state_output",
        value_name = "MODE",
        value_enum,
        default_value_t,
        global = true
    )]
    pub state_output: StateOutput,
    /// With False, leave out the states that had nothing to do
    #[arg(
        long,
        alias = "state_verbose",
        value_name = "BOOL",
        default_value = "True",
        global = true
    )]
    #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub state_verbose: bool,
    /// Use no colour, as with NO_COLOR
    #[arg(long, alias = "no-colour", global = true)]
    pub no_color: bool,
    /// Use colour even in a pipe
    #[arg(long, alias = "force-colour", conflicts_with = "no_color", global = true)]
    pub force_color: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Out {
    /// For people: states in Salt's layout for them, and all else nested
    #[default]
    Highstate,
    /// For people, with states nested too
    Nested,
    /// The same, with each result once, under all the minions that gave it
    Grouped,
    /// Salt's shape: an object for each minion, with its return value
    Json,
    /// One line of JSON for each item, with all that is known of it
    Jsonl,
    /// Salt's shape, in YAML
    Yaml,
    /// Each line after its minion's id
    Txt,
    /// Salt's shape, as Python prints it
    Raw,
    /// Nothing: only the exit status tells
    Quiet,
}

impl Out {
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Highstate | Self::Nested | Self::Grouped)
    }
}

/// The forms with `_id` show a state's id in place of its name.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum StateOutput {
    /// All of each
    #[default]
    Full,
    /// One line for each
    Terse,
    /// One line, unless it has failed
    Mixed,
    /// One line, unless it has failed or has changes
    Changes,
    #[value(hide = true)]
    FullId,
    #[value(hide = true)]
    TerseId,
    #[value(hide = true)]
    MixedId,
    #[value(hide = true)]
    ChangesId,
}
