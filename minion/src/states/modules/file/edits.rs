//! The states of `file` that edit by a regular expression.

use std::path::Path;

use brine_sls::regex::{self, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::functions::types::HostPath;
use crate::states::arguments::{Number, Texts, yes};
use crate::states::disk::{Backup, Put, text};
use crate::states::plan::{Plan, Result, State, lack};
use crate::states::scope::Scope;

/// Python's, by name and by bit.
const FLAGS: [(&str, &str, u32, char); 4] = [
    ("IGNORECASE", "I", 2, 'i'),
    ("MULTILINE", "M", 8, 'm'),
    ("DOTALL", "S", 16, 's'),
    ("VERBOSE", "X", 64, 'x'),
];

#[derive(Deserialize, JsonSchema)]
pub struct Editing {
    /// Keep the old file beside it, with this at the end of its name, or `False`. Default `.bak`.
    backup: Option<String>,
    /// Show a diff. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
}

impl Editing {
    pub fn put(&self, path: &Path, text: &str) -> Put {
        let backup = match self.backup.as_deref().unwrap_or(".bak") {
            "" | "False" => Backup::None,
            suffix => Backup::Suffix(suffix.replace('/', "_")),
        };
        Put { backup, shows_changes: self.show_changes, ..Put::text(path, text) }
    }
}

pub fn plan_of<'a>(put: Put) -> Result<Plan<'a>> {
    Ok(Plan::settled("No changes needed to be made").or(
        put.step()?,
        "Changes would be made",
        "Changes were made",
    ))
}

/// So that a line can follow.
pub fn ended(text: &str) -> String {
    format!("{text}{}", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" })
}

/// Replaces what a regular expression matches.
#[derive(Deserialize, JsonSchema)]
pub struct Replace {
    /// An absolute path.
    name: HostPath,
    /// A regular expression, as in Python.
    pattern: String,
    /// What to put in its place. `\1` and `\g<name>` stand for groups.
    repl: String,
    /// How many matches to replace. Default: all.
    count: Option<Number>,
    /// A list of `IGNORECASE`, `MULTILINE`, `DOTALL` and `VERBOSE`, or Python's number. Default `MULTILINE`.
    flags: Option<Texts>,
    /// If nothing matches and the file lacks that line, add `repl` at its end.
    #[serde(default)]
    append_if_not_found: bool,
    /// The same at its start.
    #[serde(default)]
    prepend_if_not_found: bool,
    /// What to add then, if not `repl`.
    not_found_content: Option<String>,
    /// A missing file is no failure.
    #[serde(default)]
    ignore_if_missing: bool,
    /// A backslash in `repl` is only itself.
    #[serde(default)]
    backslash_literal: bool,
    #[serde(flatten)]
    editing: Editing,
}

impl Replace {
    fn regex(&self) -> std::result::Result<Regex, String> {
        let letters = |flag: &String| match flag.parse::<u32>() {
            Ok(bits) => Ok(FLAGS
                .iter()
                .filter(|(_, _, bit, _)| bits & bit != 0)
                .map(|flag| flag.3)
                .collect::<String>()),
            Err(_) => {
                let known = FLAGS
                    .iter()
                    .find(|(long, short, ..)| [*long, *short].contains(&&*flag.to_uppercase()));
                known.map(|flag| flag.3.into()).ok_or_else(|| format!("there is no flag `{flag}`"))
            }
        };
        let flags = self.flags.as_ref().map_or(Ok("m".into()), |flags| {
            flags.0.iter().map(letters).collect::<std::result::Result<String, _>>()
        })?;
        Regex::new(&self.pattern, &flags)
    }
}

impl State for Replace {
    fn check(&self) -> std::result::Result<(), String> {
        if self.append_if_not_found && self.prepend_if_not_found {
            return Err("give only one of append_if_not_found and prepend_if_not_found".into());
        }
        self.regex().map(drop)
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        if self.ignore_if_missing && text::read(&path)?.is_none() {
            return Ok(Plan::settled("No changes needed to be made"));
        }
        let (old, count) = (
            text::read_existing(&path)?,
            self.count.and_then(|count| count.0.try_into().ok()).unwrap_or(0),
        );
        let with = if self.backslash_literal {
            self.repl.replace('\\', "\\\\")
        } else {
            self.repl.clone()
        };
        let (mut new, found) = self.regex()?.replace(&old, &with, count)?;
        let line = self.not_found_content.as_ref().unwrap_or(&self.repl);
        if found == 0
            && (self.append_if_not_found || self.prepend_if_not_found)
            && !Regex::new(&format!("^{}\r?$", regex::escape(line)), "m")?.is_in(&old)?
        {
            new = if self.append_if_not_found {
                format!("{}{line}\n", ended(&old))
            } else {
                format!("{line}\n{old}")
            };
        }
        plan_of(self.editing.put(&path, &new))
    }
}

/// Comments out the lines at whose start a regular expression matches.
#[derive(Deserialize, JsonSchema)]
pub struct Comment {
    /// An absolute path.
    name: HostPath,
    /// For the line as it is without a comment sign.
    regex: String,
    /// The comment sign. Default `#`.
    char: Option<String>,
    /// It is no failure if no line matches, with or without the sign.
    #[serde(default)]
    ignore_missing: bool,
    #[serde(flatten)]
    editing: Editing,
}

impl Comment {
    fn regex(&self) -> std::result::Result<Regex, String> {
        // Flags must stay at the very start.
        let flags = self
            .regex
            .strip_prefix("(?")
            .and_then(|rest| rest.split_once(')'))
            .filter(|(flags, _)| flags.chars().all(|c| "imsx".contains(c)));
        let (flags, pattern) = flags.unwrap_or(("", &self.regex));
        Regex::new(&format!("^(?:{})", pattern.trim_start_matches('^')), flags)
    }

    fn plan_to<'a>(&self, comments: bool) -> Result<Plan<'a>> {
        let (path, regex, sign) = (
            self.name.plain()?,
            self.regex()?,
            self.char.as_deref().filter(|sign| !sign.is_empty()).unwrap_or("#"),
        );
        let (old, mut new, mut is_found) = (text::read_existing(&path)?, String::new(), false);
        for line in old.split_inclusive('\n') {
            let (indent, rest) =
                line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len());
            let bare = rest.strip_prefix(sign).map(|rest| format!("{indent}{rest}"));
            let text = bare.as_deref().unwrap_or(line);
            // An indented line may belong to a block, so only the expression can ask for it.
            let is_loose = bare.is_some() || !comments;
            let matches = regex.is_in(text)? || (is_loose && regex.is_in(text.trim_start())?);
            is_found |= matches;
            new += &match bare {
                None if matches && comments => format!("{sign}{line}"),
                Some(bare) if matches && !comments => bare,
                _ => line.into(),
            };
        }
        if !is_found && !self.ignore_missing {
            return Err(lack(format!("{}: Pattern not found", self.regex)));
        }
        let (word, done) =
            if comments { ("commented", "Commented") } else { ("uncommented", "Uncommented") };
        let settled = if is_found {
            format!("Pattern already {word}")
        } else {
            "Pattern not found and ignore_missing set to True".into()
        };
        Ok(Plan::settled(settled).or(
            self.editing.put(&path, &new).step()?,
            format!("File {} is set to be updated", path.display()),
            format!("{done} lines successfully"),
        ))
    }
}

impl State for Comment {
    fn check(&self) -> std::result::Result<(), String> {
        self.regex().map(drop)
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        self.plan_to(true)
    }
}

/// Takes the comment sign from the lines that match a regular expression.
#[derive(Deserialize, JsonSchema)]
pub struct Uncomment(Comment);

impl State for Uncomment {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        self.0.plan_to(false)
    }
}
