//! Prints a job's runs in the chosen format, as they end or all together.

use std::io;

use brine_frontend::records;
use brine_frontend::salt::ReturnValue;
use brine_messages::functions;
use brine_messages::v1::{Run, Status, Value};
use serde_json::{Map, Value as Json};

use super::grouped::Groups;
use super::highstate::Layout;
use super::{Colour, escape_line, nested, note, print, print_value};
use crate::args::{Format, Out};

pub struct Results {
    out: Out,
    /// `--static`: print nothing until all runs have ended.
    together: bool,
    layout: Layout,
    /// The runs that have been added, and are not printed yet.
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

    /// Adds a run whose output `--stream` has already printed, so that the output is not repeated.
    pub fn add_streamed(&mut self, mut run: Run) -> io::Result<()> {
        let is_command = functions::runs_a_command(&run.function);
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
            Out::Jsonl => runs
                .try_for_each(|run| print_value(&records::Run::from(run).into_json(), Out::Jsonl)),
            Out::Nested => runs.try_for_each(print_nested),
            Out::Highstate => {
                runs.try_for_each(|run| match functions::applies_states(&run.function) {
                    true => self.layout.print(run),
                    false => print_nested(run),
                })
            }
            out => {
                let mut shown = Map::new();
                for mut run in runs {
                    let ReturnValue { value, remark } = ReturnValue::of_run(&mut run);
                    if let Some(remark) = remark {
                        note(&format!("{}: {}", run.minion, escape_line(&remark)));
                    }
                    shown.insert(run.minion, value);
                }
                print_value(&shown.into(), out)
            }
        }
    }
}

pub(super) fn print_nested(mut run: Run) -> io::Result<()> {
    let ReturnValue { value, remark } = ReturnValue::of_run(&mut run);
    let (colour, body) = if run.status().is_open() || run.status() == Status::Succeeded {
        (Colour::Cyan, nested::text(&value, 4))
    } else {
        (Colour::Red, nested::failure(&value, 4))
    };
    let mut text = format!("{}:\n{body}", colour.paint(&run.minion));
    if let Some(late) = run.late {
        text += &format!("    late outcome: {}\n", late.status().name());
        text += &nested::text(&ReturnValue::of(late).value, 8);
    }
    print(&text)?;
    if let Some(remark) = remark {
        note(&format!("{}: {}", run.minion, escape_line(&remark)));
    }
    Ok(())
}
