//! Prints a value in each of the `--out` formats.

use std::io;

use brine_sls::{python, yaml};
use serde::Serialize;
use serde_json::Value as Json;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

use super::escaping::{escape_json, escape_line};
use super::{nested, print, screen};
use crate::args::Out;

/// Formats JSON on one line, with a space after each comma and colon, as Python does.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

fn json_with(value: &Json, formatter: impl Formatter) -> String {
    let mut bytes = Vec::new();
    let _ = value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter));
    escape_json(&String::from_utf8_lossy(&bytes)).into_owned()
}

/// Formats JSON as Salt does. A negative indent gives one line.
pub fn json(value: &Json, indent: i8) -> String {
    match usize::try_from(indent) {
        Ok(indent) => json_with(value, PrettyFormatter::with_indent(&vec![b' '; indent])),
        Err(_) => json_with(value, Spaced),
    }
}

pub fn json_line(value: &Json) -> String {
    escape_json(&value.to_string()).into_owned()
}

fn txt(value: &Json) -> String {
    let Json::Object(entries) = value else {
        return format!("{}\n", escape_line(&python::text(value)));
    };
    let mut text = String::new();
    for (key, value) in entries {
        for line in nested::lines(&python::text(value)) {
            text.extend([&*escape_line(key), ": ", &escape_line(line), "\n"]);
        }
    }
    text
}

pub fn print_value(value: &Json, out: Out) -> io::Result<()> {
    print(&match out {
        Out::Highstate | Out::Nested | Out::Grouped => nested::text(value, 0),
        Out::Json => json(value, screen::json_indent()) + "\n",
        Out::Jsonl => json_line(value) + "\n",
        Out::Yaml => yaml::emit(value),
        Out::Txt => txt(value),
        Out::Raw => format!("{}\n", escape_line(&python::repr(value))),
        Out::Quiet => String::new(),
    })
}
