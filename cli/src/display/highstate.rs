//! Salt's layout for the results of states.

use std::io;

use brine_frontend::verdict::{Verdict, has_changes};
use brine_messages::states::{Key, NOT_BEGUN, Step};
use brine_messages::v1::{Run, Status, Value};
use brine_sls::python;
use serde_json::{Map, Value as Json};

use super::screen::Colour::{self, Cyan, Green, Red, Yellow};
use super::{escape_line, nested, note, print, results};
use crate::args::StateOutput::{self, *};

/// The column at which the text of a field begins.
const INDENT: usize = 14;
const LONGEST_LABEL: usize = "Succeeded".len();

/// The values of `--state-output` and `--state-verbose`.
#[derive(Clone, Copy)]
pub struct Layout {
    pub output: StateOutput,
    pub is_verbose: bool,
}

fn colour_of(verdict: Verdict) -> Colour {
    match verdict {
        Verdict::Clean => Green,
        Verdict::Changed => Cyan,
        Verdict::Differs | Verdict::NotBegun => Yellow,
        Verdict::Failed | Verdict::CutShort | Verdict::Unknown => Red,
    }
}

/// The line that `--stream` prints when a state begins or ends.
pub fn live_line(step: Step) -> Option<String> {
    match step {
        Step::Began { key, number, total } => {
            Some(format!("{}\n", Key::parse(&key).describe(number, total)))
        }
        Step::Ended { key, number, total, result } => Some(format!(
            "{}: {}\n",
            Key::parse(&key).describe(number, total),
            Verdict::of(&result)
        )),
        _ => None,
    }
}

/// The text for one minion, as it is built.
#[derive(Default)]
struct Page(String);

impl Page {
    /// Adds a labelled field. Further lines of its text are indented under the first.
    fn field(&mut self, colour: Colour, label: &str, text: &str) {
        let mut lines = nested::lines(text.trim());
        let first = format!("{label:>12}: {}", escape_line(lines.next().unwrap_or_default()));
        self.line(colour, &first);
        lines.for_each(|line| self.line(colour, &format!("{:INDENT$}{}", "", escape_line(line))));
    }

    fn line(&mut self, colour: Colour, text: &str) {
        self.0.extend([&colour.paint(text), "\n"]);
    }

    fn terse(&mut self, key: &Key, state: &Json) {
        let verdict = Verdict::of(state);
        let Key { module, name, function, .. } = key;
        let mut line =
            format!("  Name: {name} - Function: {module}.{function} - Result: {verdict}");
        if let Some(start) = state["start_time"].as_str() {
            line += &format!(" - Started: {start} - Duration: {} ms", state["duration"]);
        }
        self.line(colour_of(verdict), &escape_line(&line));
    }

    fn full(&mut self, key: &Key, state: &Json) {
        let verdict = Verdict::of(state);
        let colour = colour_of(verdict);
        self.line(colour, "----------");
        self.field(colour, "ID", key.id);
        self.field(colour, "Function", &format!("{}.{}", key.module, key.function));
        if key.name != key.id {
            self.field(colour, "Name", key.name);
        }
        let result = if state["status"].is_null() {
            python::repr(&state["result"])
        } else {
            verdict.to_string()
        };
        self.field(colour, "Result", &result);
        self.field(colour, "Comment", &python::text(&state["comment"]));
        if let Some(version) = state["salt_library"].as_str() {
            self.field(colour, "Served by", &format!("the library of Salt {version}"));
        }
        if let Some(start) = state["start_time"].as_str() {
            self.field(colour, "Started", start);
            self.field(colour, "Duration", &format!("{} ms", state["duration"]));
        }
        self.line(colour, "     Changes:   ");
        if has_changes(state) {
            self.0 += &nested::text(&state["changes"], INDENT);
        }
    }

    fn summary(&mut self, minion: &str, states: &Map<String, Json>) {
        let count = |is: &dyn Fn(&Json) -> bool| states.values().filter(|state| is(state)).count();
        let not_begun = count(&|state| state["status"] == NOT_BEGUN);
        let failed = count(&|state| state["result"] == false && state["status"] != NOT_BEGUN);
        let succeeded = count(&|state| state["result"] != false);
        let warned = count(&|state| state["warnings"].is_array());
        let width = LONGEST_LABEL + 2 + succeeded.max(failed).max(not_begun).to_string().len();
        let row =
            |label: &str, count: usize| format!("{label}: {count:>0$}", width - label.len() - 2);
        let kinds = [
            ("unchanged", count(&|state| state["result"].is_null())),
            ("changed", count(&has_changes)),
        ];
        let kinds: Vec<String> = kinds
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(kind, count)| format!("{kind}={count}"))
            .collect();
        let kinds =
            if kinds.is_empty() { String::new() } else { format!(" ({})", kinds.join(", ")) };

        self.line(Cyan, &format!("\nSummary for {minion}\n{}", "-".repeat(width)));
        self.line(Green, &(row("Succeeded", succeeded) + &kinds));
        self.line(if failed > 0 { Red } else { Cyan }, &row("Failed", failed));
        for (label, count) in [("Not begun", not_begun), ("Warnings", warned)] {
            if count > 0 {
                self.line(Yellow, &row(label, count));
            }
        }
        let total = states.len().saturating_sub(not_begun);
        self.line(
            Cyan,
            &format!("{}\nTotal states run: {total:>1$}", "-".repeat(width), width - 7),
        );
        let ms: f64 = states
            .values()
            .filter_map(|state| state["duration"].as_f64())
            .fold(0.0, |sum, ms| sum + ms);
        let (time, unit) = if ms > 999.0 { (ms / 1000.0, "s") } else { (ms, "ms") };
        self.line(Cyan, &format!("Total run time: {time:>0$.3} {unit}", width - 5));
    }
}

impl Layout {
    pub fn print(self, mut run: Run) -> io::Result<()> {
        let Some(outcome) = run.late.as_mut().or(run.outcome.as_mut()) else {
            return results::print_nested(run);
        };
        let status = outcome.status();
        let reason = outcome.reason.clone();
        let mut page = Page::default();
        page.line(
            if status == Status::Succeeded { Green } else { Red },
            &format!("{}:", run.minion),
        );
        let is_explained = match outcome.value.take().map(Value::into_json) {
            Some(Json::Array(errors)) => {
                page.line(Red, "    Data failed to compile:");
                for error in errors {
                    page.line(Red, "----------");
                    nested::lines(&python::text(&error))
                        .for_each(|line| page.line(Red, &format!("    {}", escape_line(line))));
                }
                true
            }
            Some(Json::Object(states)) if !states.is_empty() || status == Status::Succeeded => {
                states.iter().for_each(|(key, state)| self.show(key, state, &mut page));
                page.summary(&run.minion, &states);
                status == Status::Succeeded
            }
            _ => return results::print_nested(run),
        };
        print(&page.0)?;
        if run.late.is_some() {
            note(&format!("{}: this is the late outcome of a run that was lost", run.minion));
        }
        if !is_explained {
            note(&format!("{}: {}: {}", run.minion, status.name(), escape_line(&reason)));
        }
        Ok(())
    }

    fn show(self, key: &str, state: &Json, page: &mut Page) {
        let mut key = Key::parse(key);
        let verdict = Verdict::of(state);
        if verdict == Verdict::Clean && !self.is_verbose && state["warnings"].is_null() {
            return;
        }
        if matches!(self.output, FullId | TerseId | MixedId | ChangesId) {
            key.name = key.id;
        }
        let is_terse = match self.output {
            _ if verdict == Verdict::NotBegun => true,
            Full | FullId => false,
            Terse | TerseId => true,
            Mixed | MixedId => state["result"] != false,
            Changes | ChangesId => verdict == Verdict::Clean,
        };
        if is_terse {
            page.terse(&key, state)
        } else {
            page.full(&key, state)
        }
        if let Some(warnings) = state["warnings"].as_array() {
            page.field(
                Yellow,
                "Warnings",
                &warnings.iter().map(python::text).collect::<Vec<_>>().join("\n"),
            );
        }
    }
}
