//! What the operator sees. No text from a minion is printed without passing through here.

mod escaping;
pub mod keys;
mod lines;
mod nested;
pub mod records;
mod results;

use std::io::{self, Write};

use brine_proto::v1::Minion;
use serde_json::Value as Json;

use crate::args::Out;
pub use escaping::{escape, escape_line, json_line, print_json};
pub use lines::Lines;
pub use results::Results;

/// Writes to stderr, and doesn't mind if nobody is there.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", escape(text));
}

pub fn note_conflicts(minions: &[Minion]) {
    for minion in minions.iter().filter(|minion| !minion.conflict.is_empty()) {
        note(&format!("warning: conflict over {}: {}", minion.id, minion.conflict));
    }
}

pub fn shorten(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        text.into()
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}

/// A table for people, one array for `json`, or a line an item for `jsonl`.
pub fn listing<T, const N: usize>(
    out: Out,
    items: &[T],
    headings: [&str; N],
    row: impl Fn(&T) -> [String; N],
    record: impl Fn(&T) -> Json,
) -> io::Result<()> {
    match out {
        Out::Json => print_json(&items.iter().map(record).collect(), out),
        Out::Jsonl => items.iter().try_for_each(|item| print_json(&record(item), out)),
        Out::Nested => {
            let body =
                items.iter().map(|item| row(item).map(|cell| escape_line(&cell).into_owned()));
            let rows: Vec<[String; N]> =
                [headings.map(String::from)].into_iter().chain(body).collect();
            let widths: [usize; N] = std::array::from_fn(|column| {
                rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
            });
            let mut stdout = io::BufWriter::new(io::stdout());
            for row in &rows {
                let line: String = row
                    .iter()
                    .zip(widths)
                    .map(|(cell, width)| format!("{cell:width$}  "))
                    .collect();
                writeln!(stdout, "{}", line.trim_end())?;
            }
            stdout.flush()
        }
    }
}
