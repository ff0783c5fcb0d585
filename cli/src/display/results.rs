//! A job's runs, in the chosen format.

use std::io;

use brine_proto::states;
use brine_proto::v1::{Outcome, Run, Status, Value};
use serde_json::{Map, Value as Json};

use super::grouped::Groups;
use super::highstate::Layout;
use super::{Colour, escape_line, nested, note, print, print_value, records};
use crate::args::{Format, Out};

pub struct Results {
    out: Out,
    /// `--static`
    together: bool,
    layout: Layout,
    held: Vec<Run>,
    groups: Groups,
}

impl Results {
    pub fn new(format: &Format) -> Self {
        Self {
            out: format.out,
            together: format.together,
            layout: Layout { output: format.state_output, is_verbose: format.state_verbose },
            held: Vec::new(),
            groups: Groups::default(),
        }
    }

    pub fn add(&mut self, run: Run) -> io::Result<()> {
        match self.out {
            Out::Quiet => {}
            Out::Grouped => self.groups.add(run),
            _ => self.held.push(run),
        }
        if self.together { Ok(()) } else { self.print() }
    }

    /// For a run whose output has been shown line by line, and is not shown again.
    pub fn add_streamed(&mut self, mut run: Run) -> io::Result<()> {
        let is_command = run.function.starts_with("cmd.");
        let Some(outcome) = &mut run.outcome else { return Ok(()) };
        let is_output = |value: &mut Value| {
            value.output_references() > 0
                || (is_command && !matches!(value.clone().into_json(), Json::Number(_)))
        };
        outcome.value.take_if(is_output);
        if outcome.value.is_none() && outcome.status() == Status::Succeeded {
            Ok(())
        } else {
            self.add(run)
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.held.sort_by(|a, b| a.minion.cmp(&b.minion));
        self.groups.print()?;
        self.print()
    }

    fn print(&mut self) -> io::Result<()> {
        let mut runs = self.held.drain(..);
        match self.out {
            _ if runs.len() == 0 => Ok(()),
            Out::Jsonl => runs.try_for_each(|run| print_value(&records::run(run), Out::Jsonl)),
            Out::Nested => runs.try_for_each(print_nested),
            Out::Highstate => {
                runs.try_for_each(|run| match states::are_applied_by(&run.function) {
                    true => self.layout.print(run),
                    false => print_nested(run),
                })
            }
            out => {
                let mut shown = Map::new();
                for mut run in runs {
                    let Shown { value, remark } = Shown::of_run(&mut run);
                    remark.inspect(|remark| {
                        note(&format!("{}: {}", run.minion, escape_line(remark)))
                    });
                    shown.insert(run.minion, value);
                }
                print_value(&shown.into(), out)
            }
        }
    }
}

/// What Salt would have as the run's return value.
pub fn value_of(mut run: Run) -> Json {
    Shown::of_run(&mut run).value
}

/// What stands under a minion's id, where Salt has only a return value.
struct Shown {
    value: Json,
    /// The status and reason, if the run did not succeed and the value doesn't say so.
    remark: Option<String>,
}

impl Shown {
    fn of_run(run: &mut Run) -> Self {
        let open = match run.current_state.as_str() {
            "" => run.status().name().into(),
            state => format!("{}: {state}", run.status().name()),
        };
        if let Some(lost) = run.outcome.as_mut().filter(|_| !run.current_state.is_empty()) {
            lost.reason +=
                &format!(" The last state known to have begun is {}.", run.current_state);
        }
        run.outcome.take().map_or(Self { value: open.into(), remark: None }, Self::of)
    }

    fn of(mut outcome: Outcome) -> Self {
        let verdict = format!("{}: {}", outcome.status().name(), outcome.reason);
        let (value, remark) = match (outcome.value.take().map(Value::into_json), outcome.status()) {
            (value, Status::Succeeded) => (value.unwrap_or_default(), None),
            (None, _) => (verdict.into(), None),
            (Some(Json::Object(nothing)), _) if nothing.is_empty() => (verdict.into(), None),
            // Output that was cut short must not pass for a whole return value.
            (Some(Json::String(text)), status) if status != Status::Failed => {
                (format!("{verdict}\n{text}").trim_end().into(), None)
            }
            (Some(value), _) => (value, Some(verdict)),
        };
        Self { value, remark }
    }
}

pub(super) fn print_nested(mut run: Run) -> io::Result<()> {
    let Shown { value, remark } = Shown::of_run(&mut run);
    let (colour, body) = if run.status().is_open() || run.status() == Status::Succeeded {
        (Colour::Cyan, nested::text(&value, 4))
    } else {
        (Colour::Red, nested::failure(&value, 4))
    };
    let mut text = format!("{}:\n{body}", colour.paint(&run.minion));
    if let Some(late) = run.late {
        text += &format!("    late outcome: {}\n", late.status().name());
        text += &nested::text(&Shown::of(late).value, 8);
    }
    print(&text)?;
    remark.inspect(|remark| note(&format!("{}: {}", run.minion, escape_line(remark))));
    Ok(())
}
