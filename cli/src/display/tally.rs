//! The summary of how a job's runs have ended.

use std::collections::BTreeMap;
use std::io;

use brine_messages::v1::Status;

use super::{colour_of, id_ranges, print, screen};
use crate::args::Out;

const RULE: &str = "-------------------------------------------";

/// The ids of the minions, by the status of their runs.
#[derive(Default)]
pub struct Tally(BTreeMap<Status, Vec<String>>);

/// Prints lines that Salt has on stdout, among its results. With `jsonl` they go to stderr, as
/// every line of stdout must be a run.
fn print_beside_results(text: &str, out: Out) -> io::Result<()> {
    if out == Out::Jsonl { screen::print_stderr(text) } else { print(text) }
}

impl Tally {
    pub fn print_jid(jid: &str, as_heading: bool, out: Out) -> io::Result<()> {
        let text = if as_heading {
            format!("Executing job with jid {jid}\n{RULE}\n\n")
        } else {
            format!("jid: {jid}\n")
        };
        print_beside_results(&text, out)
    }

    pub fn add(&mut self, minion: &str, status: Status) {
        self.0.entry(status).or_default().push(minion.into());
    }

    fn with(&self, wanted: impl Fn(Status) -> bool) -> Vec<&str> {
        let lists = self.0.iter().filter(|(status, _)| wanted(**status));
        lists.flat_map(|(_, minions)| minions).map(String::as_str).collect()
    }

    pub fn all_succeeded(&self) -> bool {
        self.0.keys().all(|status| *status == Status::Succeeded)
    }

    /// Prints Salt's summary, for `--summary`.
    pub fn print_as_salt(&self, with_names: bool, out: Out) -> io::Result<()> {
        let is_silent =
            |status| matches!(status, Status::Undelivered | Status::Skipped | Status::Lost);
        let all = self.with(|_| true).len();
        let silent = self.with(is_silent);
        let failed = self.with(|status| status.is_failure() && !is_silent(status));
        let mut text = format!(
            "\n\n{RULE}\nSummary\n{RULE}\n# of minions targeted: {all}\n# of minions returned: {}\n\
             # of minions that did not return: {}\n# of minions with errors: {}\n",
            all - silent.len(),
            silent.len(),
            failed.len()
        );
        for (label, mut minions) in [("not responding", silent), ("with failures", failed)] {
            if with_names && !minions.is_empty() {
                minions.sort();
                text += &format!("Minions {label}: {}\n", minions.join(" "));
            }
        }
        print_beside_results(&format!("{text}{RULE}\n"), out)
    }

    /// Prints the closing summary for a person at a terminal. A job with one run needs none.
    pub fn print_closing(&self, jid: &str, can_retry: bool) -> io::Result<()> {
        let all = self.with(|_| true).len();
        if all == 1 {
            return Ok(());
        }
        let mut text = format!("\nJob {jid} has ended on {all} minions:\n");
        for (status, minions) in &self.0 {
            let count = format!(
                "{:>width$} {:<11}",
                minions.len(),
                status.name(),
                width = all.to_string().len() + 2
            );
            let names = if *status == Status::Succeeded {
                String::new()
            } else {
                id_ranges::fold(minions, 40)
            };
            text += &format!("{}  {names}\n", colour_of(*status).paint_stderr(&count));
        }
        if can_retry && !self.all_succeeded() {
            text += &format!("To send it again where it did not succeed: brine --retry {jid}\n");
        }
        screen::print_stderr(&text)
    }
}
