//! The states of `file` that edit by a regular expression.

use std::path::Path;

use brine_module_api::arguments::{Number, Texts, yes};
use brine_module_api::disk::{self, Backup, Links, Put, Text};
use brine_module_api::state::plan::{Plan, Result, State, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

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
    pub fn put(&self, path: &Path, text: &Text) -> Put {
        let backup = match self.backup.as_deref().unwrap_or(".bak") {
            "" | "False" => Backup::None,
            suffix => Backup::Suffix(suffix.replace('/', "_")),
        };
        Put { backup, shows_changes: self.show_changes, ..Put::edit(path, text) }
    }
}

pub fn plan_of<'a>(put: Put) -> Result<Plan<'a>> {
    Ok(Plan::unchanged("No changes needed to be made").or(
        put.step()?,
        "Changes would be made",
        "Changes were made",
    ))
}

/// Whether the file has these whole lines, one after the other.
fn has_lines(text: &Text, lines: &str) -> bool {
    let lines = format!("\n{lines}\n").replace("\r\n", "\n");
    format!("\n{}\n", text.with_lf()).contains(&lines)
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

    fn replacement(&self) -> String {
        if self.backslash_literal { self.repl.replace('\\', "\\\\") } else { self.repl.clone() }
    }

    /// What to add if nothing matches: what a match would have been replaced by.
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
        if self.ignore_if_missing && disk::look(&path, Links::Follow)?.is_none() {
            return Ok(Plan::unchanged("No changes needed to be made"));
        }
        let mut text = Text::read_existing(&path)?;
        let count = self.count.and_then(|count| count.0.try_into().ok()).unwrap_or(0);
        let found = text.replace(&self.regex()?, &self.replacement(), count)?;
        // Salt adds `repl` with its backslashes, so it may be there in that form.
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
        plan_of(self.editing.put(&path, &text))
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

/// `None` if the line is no comment. Its indent stays.
fn without_sign(line: &str, sign: &str) -> Option<String> {
    let (indent, rest) = line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len());
    rest.strip_prefix(sign).map(|rest| format!("{indent}{rest}"))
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
        let mut text = Text::read_existing(&path)?;
        // An indented line may belong to a block, so only the expression can ask to comment it out.
        let matches = |line: &str, is_loose: bool| {
            let line = format!("{line}\n");
            Ok::<_, String>(regex.is_in(&line)? || (is_loose && regex.is_in(line.trim_start())?))
        };
        let mut is_found = false;
        let mut changes = Vec::new();
        for (at, line) in text.lines().enumerate() {
            let bare = without_sign(line, sign);
            if !matches(bare.as_deref().unwrap_or(line), bare.is_some() || !comments)? {
                continue;
            }
            is_found = true;
            let new = match bare {
                None if comments => format!("{sign}{line}"),
                Some(mut bare) if !comments => {
                    // Or the next run would take the next sign of `##`.
                    while let Some(barer) = without_sign(&bare, sign)
                        && matches(&barer, true)?
                    {
                        bare = barer;
                    }
                    bare
                }
                _ => continue,
            };
            changes.push((at..at + 1, new + "\n"));
        }
        text.splice_all(changes);
        if !is_found && !self.ignore_missing {
            return Err(missing_prerequisite(format!("{}: Pattern not found", self.regex)));
        }
        let (word, done) =
            if comments { ("commented", "Commented") } else { ("uncommented", "Uncommented") };
        let unchanged = if is_found {
            format!("Pattern already {word}")
        } else {
            "Pattern not found and ignore_missing set to True".into()
        };
        Ok(Plan::unchanged(unchanged).or(
            self.editing.put(&path, &text).step()?,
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
