//! Everything that the CLI prints. All text from a minion passes through here, and is escaped.

mod escaping;
mod formats;
mod grouped;
mod highstate;
mod id_ranges;
pub mod keys;
mod lines;
mod nested;
pub mod progress;
mod results;
mod screen;
mod tally;

use std::io;

use brine_messages::v1::{Count, Minion, Status};
use serde_json::Value as Json;

use crate::args::Out;
pub use escaping::{escape, escape_line};
pub use formats::{json, json_line, print_value};
pub use lines::Lines;
pub use results::Results;
use screen::Colour;
pub use screen::{configure, is_watched, note, print};
pub use tally::Tally;

fn colour_of(status: Status) -> Colour {
    match status {
        Status::Succeeded => Colour::Green,
        status if status.is_open() => Colour::Cyan,
        status if status.is_failure() => Colour::Red,
        _ => Colour::Yellow,
    }
}

/// For example `2 succeeded, 1 failed`.
pub fn counts(counts: &[Count]) -> String {
    counts
        .iter()
        .map(|count| format!("{} {}", count.runs, count.status().name()))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn note_conflicts(minions: &[Minion]) {
    for minion in minions.iter().filter(|minion| !minion.conflict.is_empty()) {
        note(&format!("warning: conflict over {}: {}", minion.id, minion.conflict));
    }
}

/// Cuts a text to `most` characters, the last of which is then an ellipsis.
pub fn shorten(text: &str, max_chars: usize) -> String {
    if text.chars().count() <= max_chars {
        text.into()
    } else {
        text.chars().take(max_chars - 1).chain(['…']).collect()
    }
}

/// Prints a list of items: as a table for people, as a line for each item with `jsonl`, and
/// otherwise as one list. `row` gives an item's cells, and `record` its data.
pub fn listing<T, const N: usize>(
    out: Out,
    items: &[T],
    headings: [&str; N],
    row: impl Fn(&T) -> [String; N],
    record: impl Fn(&T) -> Json,
) -> io::Result<()> {
    match out {
        Out::Json | Out::Yaml | Out::Raw | Out::Quiet => {
            print_value(&items.iter().map(record).collect(), out)
        }
        Out::Jsonl => items.iter().try_for_each(|item| print_value(&record(item), out)),
        Out::Highstate | Out::Nested | Out::Grouped | Out::Txt => {
            let body =
                items.iter().map(|item| row(item).map(|cell| escape_line(&cell).into_owned()));
            let rows: Vec<[String; N]> =
                [headings.map(String::from)].into_iter().chain(body).collect();
            let widths: [usize; N] = std::array::from_fn(|column| {
                rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
            });
            let mut table = String::new();
            for row in &rows {
                let line: String = row
                    .iter()
                    .zip(widths)
                    .map(|(cell, width)| format!("{cell:width$}  "))
                    .collect();
                table.extend([line.trim_end(), "\n"]);
            }
            print(&table)
        }
    }
}
