//! `file.line`

use std::collections::HashSet;
use std::ops::Range;

use brine_module_api::arguments::{Mode, yes};
use brine_module_api::disk::{Backup, Owner, Put, Text};
use brine_module_api::state::plan::{Plan, Result, State, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::edits::plan_of;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[serde(alias = "Ensure")]
    Ensure,
    #[serde(alias = "Replace")]
    Replace,
    #[serde(alias = "Delete")]
    Delete,
    #[serde(alias = "Insert")]
    Insert,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Location {
    Start,
    End,
}

/// Inserts, replaces or deletes a line. A pattern is a regular expression, or else text in the line.
#[derive(Deserialize, JsonSchema)]
pub struct Line {
    /// An absolute path.
    name: HostPath,
    /// `ensure` or `insert`, with a place; `replace` for the first line that matches and its copies, or for all if `content` does not match; `delete` for all.
    mode: Action,
    /// The line.
    content: Option<String>,
    /// The pattern for `replace` and `delete`. Default: `content`, which for `delete` must be the whole line.
    #[serde(rename = "match")]
    pattern: Option<String>,
    /// A place: the pattern of the one line that it must follow.
    after: Option<String>,
    /// That of the one line that must follow it.
    before: Option<String>,
    /// A place for `insert`: `start` or `end`.
    location: Option<Location>,
    /// Indent it as its neighbour. Default true.
    #[serde(default = "yes")]
    indent: bool,
    /// Make a missing file.
    #[serde(default)]
    create: bool,
    /// A missing file is no failure.
    #[serde(default)]
    quiet: bool,
    #[serde(flatten)]
    owner: Owner,
    /// The file's mode.
    file_mode: Option<Mode>,
    /// Keep the old file beside it, with the time in its name.
    #[serde(default)]
    backup: bool,
    /// Show a diff. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
}

fn matching(lines: &[&str], pattern: &str) -> Result<Vec<usize>> {
    let (regex, mut found) = (Regex::new(pattern, "s").ok(), Vec::new());
    for (at, line) in lines.iter().enumerate() {
        // As in Salt, a pattern sees the line break.
        let line = format!("{line}\n");
        if line.contains(pattern) || regex.as_ref().map_or(Ok(false), |regex| regex.is_in(&line))? {
            found.push(at);
        }
    }
    Ok(found)
}

impl Line {
    fn content(&self) -> &str {
        self.content.as_deref().unwrap_or_default().trim_end_matches(['\r', '\n'])
    }

    fn pattern(&self) -> &str {
        self.pattern.as_deref().unwrap_or(self.content())
    }

    fn is_it(&self, line: &str) -> bool {
        line.trim() == self.content().trim()
    }

    /// With the indent of its neighbour, and a line break.
    fn like(&self, neighbour: &str, is_indented: bool) -> String {
        let indent =
            &neighbour[..neighbour.len() - neighbour.trim_start_matches([' ', '\t']).len()];
        match self.indent && is_indented {
            true => format!("{indent}{}\n", self.content().trim_start()),
            false => format!("{}\n", self.content()),
        }
    }

    /// Whether content of several lines is anywhere in the file.
    fn has_all_lines(&self, lines: &[&str]) -> bool {
        let own = Vec::from_iter(self.content().lines().map(str::trim));
        let is_own = |lines: &[&str]| lines.iter().map(|line| line.trim()).eq(own.iter().copied());
        own.len() > 1 && lines.windows(own.len()).any(is_own)
    }

    /// Whether the line is beside the gap `at`, but for lines that other states put in this file.
    /// States that ask for the same place would otherwise push each other from it in every run.
    fn is_pushed_from(&self, at: usize, lines: &[&str], scope: &Scope) -> bool {
        let chunks = scope.tasks.iter().map(|task| &task.chunk);
        let of_others: HashSet<&str> = chunks
            .filter(|it| it.function == "line" && it.name == scope.chunk.name)
            .filter_map(|it| it.data.get("content")?.as_str())
            .flat_map(|content| content.lines().map(str::trim))
            .collect();
        let is_managed = |line: &&&str| self.is_it(line) || of_others.contains(line.trim());
        let (above, below) = lines.split_at(at);
        let mut beside = Vec::new();
        if self.before.is_some() || self.location == Some(Location::End) {
            beside.extend(above.iter().rev().take_while(is_managed));
        }
        if self.after.is_some() || self.location == Some(Location::Start) {
            beside.extend(below.iter().take_while(is_managed));
        }
        beside.into_iter().any(|line| self.is_it(line))
    }

    /// The lines that `replace` changes. If the new line does not match, that is all that do, since
    /// each later run would take the next.
    fn replaced(&self, lines: &[&str]) -> Result<Vec<usize>> {
        let mut found = matching(lines, self.pattern())?;
        let Some(first) = found.first().map(|at| lines[*at]) else { return Ok(found) };
        let new = self.like(first, true);
        if !matching(&Vec::from_iter(new.lines()), self.pattern())?.is_empty() {
            found.retain(|at| lines[*at] == first);
        }
        Ok(found)
    }

    /// The lines to replace, and what with. `None` if the line is there.
    fn addition(&self, lines: &[&str], scope: &Scope) -> Result<Option<(Range<usize>, String)>> {
        if self.has_all_lines(lines) {
            return Ok(None);
        }
        let only = |pattern: &Option<String>| -> Result<Option<usize>> {
            let Some(pattern) = pattern else { return Ok(None) };
            match matching(lines, pattern)?
                .into_iter()
                .filter(|at| !self.is_it(lines[*at]))
                .collect::<Vec<_>>()[..]
            {
                [at] => Ok(Some(at)),
                [] => Err(missing_prerequisite(format!("No line matches `{pattern}`."))),
                _ => Err(format!("Several lines match `{pattern}`: make it match one.").into()),
            }
        };
        // Where it goes, the lines among which it counts as there, and its neighbour.
        let (at, near, neighbour) = match (self.location, only(&self.after)?, only(&self.before)?) {
            (Some(Location::Start), ..) => (0, 0..1, 0),
            (Some(Location::End), ..) => (
                lines.len(),
                lines.len().saturating_sub(1)..lines.len(),
                lines.len().saturating_sub(1),
            ),
            (_, Some(after), Some(before)) if before <= after => {
                return Err("The line of `before` does not follow that of `after`.".into());
            }
            (_, Some(after), Some(before)) if self.mode == Action::Insert => {
                (before, after..before, before)
            }
            (_, Some(after), Some(before)) => (after + 1, after..before, after),
            (_, Some(after), None) => (after + 1, after + 1..after + 2, after),
            (_, None, before) => {
                let before = before.unwrap_or(0);
                (before, before.saturating_sub(1)..before, before)
            }
        };
        if near.clone().filter_map(|at| lines.get(at)).any(|line| self.is_it(line))
            || self.is_pushed_from(at, lines, scope)
        {
            return Ok(None);
        }
        let neighbour = lines.get(neighbour).unwrap_or(&"");
        let line = self.like(neighbour, !matches!(self.location, Some(Location::Start)));
        match near.len() {
            2 if self.mode == Action::Ensure => Ok(Some((at..at + 1, line))),
            3.. if self.mode == Action::Ensure => {
                Err("Found more than one line between boundaries \"before\" and \"after\".".into())
            }
            _ => Ok(Some((at..at, line))),
        }
    }
}

impl State for Line {
    fn check(&self) -> std::result::Result<(), String> {
        let has_place = self.before.is_some() || self.after.is_some() || self.location.is_some();
        match self.mode {
            Action::Delete
                if self.pattern.as_ref().or(self.content.as_ref()).is_none_or(String::is_empty) =>
            {
                Err("give match or content".into())
            }
            Action::Delete => Ok(()),
            _ if self.content.is_none() => Err("give content".into()),
            Action::Insert | Action::Ensure if !has_place => {
                Err("give before, after or location".into())
            }
            _ => Ok(()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let mut text = match Text::read(&path)? {
            Some(text) => text,
            None if self.create => Text::default(),
            None if self.quiet => return Ok(Plan::unchanged("No changes needed to be made")),
            None => {
                return Err(missing_prerequisite(format!("{}: file not found", path.display())));
            }
        };
        let lines: Vec<&str> = text.lines().collect();
        let found = || matching(&lines, self.pattern());
        let deletion = |at: usize| (at..at + 1, String::new());
        let mut warning = None;
        let changes: Vec<_> = match self.mode {
            Action::Delete if self.pattern.is_none() => {
                let is_partial = found()?.iter().any(|at| !self.is_it(lines[*at]));
                warning = is_partial.then(|| "Lines that match `content` only in part are kept: give `match` to delete them.".into());
                (0..lines.len()).filter(|at| self.is_it(lines[*at])).map(deletion).collect()
            }
            Action::Delete => found()?.into_iter().map(deletion).collect(),
            Action::Replace if self.has_all_lines(&lines) => Vec::new(),
            Action::Replace => {
                let replaced = self.replaced(&lines)?.into_iter();
                replaced.map(|at| (at..at + 1, self.like(lines[at], true))).collect()
            }
            Action::Insert | Action::Ensure => self.addition(&lines, scope)?.into_iter().collect(),
        };
        text.splice_all(changes);
        let backup = if self.backup {
            Backup::Suffix(chrono::Local::now().format(".%Y-%m-%d-%H-%M-%S").to_string())
        } else {
            Backup::None
        };
        let plan = plan_of(Put {
            access: self.owner.with(self.file_mode)?,
            mode: 0o666 & !scope.umask,
            backup,
            shows_changes: self.show_changes,
            ..Put::edit(&path, &text)
        })?;
        Ok(plan.warn(warning))
    }
}
