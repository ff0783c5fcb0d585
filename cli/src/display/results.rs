//! A job's runs, in the chosen format.

use std::io::{self, BufWriter, Write};

use brine_proto::v1::{Outcome, Run, Status, Value};
use serde_json::{Map, Value as Json};

use super::{escape_line, nested, note, print_json, records};
use crate::args::{Format, Out};

pub struct Results {
    format: Format,
    /// For `--static`.
    held: Vec<Run>,
}

impl Results {
    pub fn new(format: Format) -> Self {
        Self { format, held: Vec::new() }
    }

    pub fn add(&mut self, run: Run) -> io::Result<()> {
        self.held.push(run);
        if self.format.together { Ok(()) } else { self.print() }
    }

    /// For a run whose output has been shown line by line, and is not shown again.
    pub fn add_streamed(&mut self, mut run: Run) -> io::Result<()> {
        let Some(outcome) = &mut run.outcome else { return Ok(()) };
        let is_output = |value: &mut Value| {
            value.output_references() > 0 || !matches!(value.clone().into_json(), Json::Number(_))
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
        if self.held.is_empty() { Ok(()) } else { self.print() }
    }

    fn print(&mut self) -> io::Result<()> {
        let mut runs = self.held.drain(..);
        match self.format.out {
            Out::Jsonl => runs.try_for_each(|run| print_json(&records::run(run), Out::Jsonl)),
            Out::Nested => runs.try_for_each(print_nested),
            Out::Json => {
                let mut shown = Map::new();
                for run in runs {
                    let Shown { value, remark } =
                        run.outcome.map_or_else(|| Shown::open(run.status), Shown::of);
                    remark.inspect(|remark| {
                        note(&format!("{}: {}", run.minion, escape_line(remark)))
                    });
                    shown.insert(run.minion, value);
                }
                print_json(&shown.into(), Out::Json)
            }
        }
    }
}

/// What stands under a minion's id, where Salt has only a return value.
struct Shown {
    value: Json,
    /// The status and reason, if the run did not succeed and the value doesn't say so.
    remark: Option<String>,
}

impl Shown {
    fn open(status: i32) -> Self {
        Self { value: Status::try_from(status).unwrap_or_default().name().into(), remark: None }
    }

    fn of(mut outcome: Outcome) -> Self {
        let verdict = format!("{}: {}", outcome.status().name(), outcome.reason);
        let (value, remark) = match (outcome.value.take().map(Value::into_json), outcome.status()) {
            (value, Status::Succeeded) => (value.unwrap_or_default(), None),
            (None, _) => (verdict.into(), None),
            // Output that was cut short must not pass for a whole return value.
            (Some(Json::String(text)), status) if status != Status::Failed => {
                (format!("{verdict}\n{text}").trim_end().into(), None)
            }
            (Some(value), _) => (value, Some(verdict)),
        };
        Self { value, remark }
    }
}

fn print_nested(run: Run) -> io::Result<()> {
    let Shown { value, remark } = run.outcome.map_or_else(|| Shown::open(run.status), Shown::of);
    let mut stdout = BufWriter::new(io::stdout());
    writeln!(stdout, "{}:", run.minion)?;
    nested::write(&mut stdout, &value, 4, "")?;
    if let Some(late) = run.late {
        writeln!(stdout, "    late outcome: {}", late.status().name())?;
        nested::write(&mut stdout, &Shown::of(late).value, 8, "")?;
    }
    stdout.flush()?;
    remark.inspect(|remark| note(&format!("{}: {}", run.minion, escape_line(remark))));
    Ok(())
}
