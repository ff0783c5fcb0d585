//! The flags that choose how results are displayed.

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
    /// Append to the --out-file, and don't replace it
    #[arg(long, alias = "output-file-append", requires = "out_file", global = true)]
    pub out_file_append: bool,
    /// Indent JSON by this many spaces, or with -1 put it on one line [default: 4]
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
    /// With False, leave out the states that succeeded without changes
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
    /// For people: the results of states in Salt's highstate layout, and other results nested
    #[default]
    Highstate,
    /// For people: Salt's nested layout, also for the results of states
    Nested,
    /// For people: each distinct result once, under all the minions that returned it
    Grouped,
    /// Salt's JSON: an object for each minion, with its return value
    Json,
    /// One line of JSON for each item, with all of its fields
    Jsonl,
    /// The data of `json`, in YAML
    Yaml,
    /// Plain text, with the minion's id before each line
    Txt,
    /// The data of `json`, as Python prints it
    Raw,
    /// Print nothing: only the exit status gives the result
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
    /// Every field of each state
    #[default]
    Full,
    /// One line for each state
    Terse,
    /// One line for each state, but every field of a state that failed
    Mixed,
    /// One line for each state, but every field of a state that failed or has changes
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
