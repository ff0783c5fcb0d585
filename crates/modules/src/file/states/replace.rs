//! The state `file.replace`.

use brine_module_api::arguments::{Number, Texts};
use brine_module_api::disk::{self, Links, Text};
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::editing::{Editing, edit_plan};

/// One of the flags of Python's `re` module.
struct Flag {
    name: &'static str,
    bit: u32,
    /// Its inline form. In upper case, this is also its short name.
    letter: &'static str,
}

const FLAGS: [Flag; 4] = [
    Flag { name: "IGNORECASE", bit: 2, letter: "i" },
    Flag { name: "MULTILINE", bit: 8, letter: "m" },
    Flag { name: "DOTALL", bit: 16, letter: "s" },
    Flag { name: "VERBOSE", bit: 64, letter: "x" },
];

/// The letters for one item of `flags`, which is a flag's name or a sum of bits.
fn flag_letters(given: &str) -> std::result::Result<String, String> {
    if let Ok(bits) = given.parse::<u32>() {
        return Ok(FLAGS
            .iter()
            .filter(|flag| bits & flag.bit != 0)
            .map(|flag| flag.letter)
            .collect());
    }
    let name = given.to_uppercase();
    match FLAGS.iter().find(|flag| flag.name == name || flag.letter.to_uppercase() == name) {
        Some(flag) => Ok(flag.letter.into()),
        None => Err(format!("there is no flag `{given}`")),
    }
}

/// Whether the file has these whole lines, one after the other.
fn has_lines(text: &Text, lines: &str) -> bool {
    let lines = format!("\n{lines}\n").replace("\r\n", "\n");
    format!("\n{}\n", text.with_lf()).contains(&lines)
}

/// Replaces the matches of a regular expression in an existing file.
#[derive(Deserialize, JsonSchema)]
pub struct Replace {
    /// The absolute path of the file to edit.
    name: HostPath,
    /// The regular expression to search the whole file for, in Python's syntax.
    pattern: String,
    /// The text that replaces each match. `\1` and `\g<name>` stand for the groups of `pattern`.
    repl: String,
    /// How many matches to replace, from the start of the file. Default 0, which is all.
    count: Option<Number>,
    /// The flags for `pattern`: a list of `IGNORECASE`, `MULTILINE`, `DOTALL` and `VERBOSE`, or the
    /// number that Python has for them. Default `MULTILINE`.
    flags: Option<Texts>,
    /// If nothing matches, add `not_found_content` or `repl` at the end of the file, unless the
    /// file has those lines. Default false.
    #[serde(default)]
    append_if_not_found: bool,
    /// If nothing matches, add `not_found_content` or `repl` at the start of the file, unless the
    /// file has those lines. Default false.
    #[serde(default)]
    prepend_if_not_found: bool,
    /// The text that `append_if_not_found` and `prepend_if_not_found` add. Default: `repl`.
    not_found_content: Option<String>,
    /// Succeed with no changes if the file is missing. Default false.
    #[serde(default)]
    ignore_if_missing: bool,
    /// Take backslashes in `repl` literally, and not as escapes or references to groups. Default
    /// false.
    #[serde(default)]
    backslash_literal: bool,
    #[serde(flatten)]
    editing: Editing,
}

impl Replace {
    fn regex(&self) -> std::result::Result<Regex, String> {
        let flags: String = match &self.flags {
            Some(flags) => flags
                .0
                .iter()
                .map(|flag| flag_letters(flag))
                .collect::<std::result::Result<_, _>>()?,
            None => "m".into(),
        };
        Regex::new(&self.pattern, &flags)
    }

    fn replacement(&self) -> String {
        if self.backslash_literal { self.repl.replace('\\', "\\\\") } else { self.repl.clone() }
    }

    /// The text to add if nothing matches: `not_found_content`, or `repl` with its escapes
    /// expanded.
    fn addition(&self) -> Result<String> {
        if let Some(content) = &self.not_found_content {
            return Ok(content.clone());
        }
        let (line, _) = Regex::new("", "")?.replace("", &self.replacement(), 1).map_err(
            |_| "Nothing matches, so the group in `repl` has no text: give `not_found_content`.",
        )?;
        Ok(line)
    }
}

impl State for Replace {
    fn check(&self) -> std::result::Result<(), String> {
        if self.append_if_not_found && self.prepend_if_not_found {
            return Err("give only one of append_if_not_found and prepend_if_not_found".into());
        }
        self.regex()?.check_replacement(&self.replacement())
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        if self.ignore_if_missing && disk::metadata(&path, Links::Follow)?.is_none() {
            return Ok(Plan::unchanged("No changes needed to be made"));
        }
        let mut text = Text::read_existing(&path)?;
        let count = self.count.and_then(|count| count.0.try_into().ok()).unwrap_or(0);
        let found = text.replace(&self.regex()?, &self.replacement(), count)?;
        // Salt adds `repl` without expanding its escapes, so a file that Salt has edited may have
        // it in that form.
        let as_given = self.not_found_content.as_ref().unwrap_or(&self.repl);
        if found == 0
            && (self.append_if_not_found || self.prepend_if_not_found)
            && !has_lines(&text, as_given)
        {
            match self.addition()? {
                line if has_lines(&text, &line) => {}
                line if self.append_if_not_found => text.extend([line]),
                line => text.insert(0, &line),
            }
        }
        edit_plan(self.editing.put(&path, &text))
    }
}
