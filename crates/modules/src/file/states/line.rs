//! The state `file.line`.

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

use super::editing::edit_plan;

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

/// Inserts, replaces or deletes a line of a file. The patterns `match`, `before` and `after` match
/// a line as a regular expression, or as plain text within the line.
#[derive(Deserialize, JsonSchema)]
pub struct Line {
    /// The absolute path of the file to edit.
    name: HostPath,
    /// What to do. `insert` adds the line where `before`, `after` or `location` says, unless it is
    /// there. `ensure` does so too, but replaces a single other line between `after` and `before`.
    /// `replace` changes the first line that matches and its exact copies, or all lines that match
    /// if `content` itself does not. `delete` removes all lines that match.
    mode: Action,
    /// The text of the line. Only `delete` can do without it.
    content: Option<String>,
    /// The pattern of the lines to `replace` or `delete`. Default: `content`, which for `delete`
    /// must be the whole line.
    #[serde(rename = "match")]
    pattern: Option<String>,
    /// For `insert` and `ensure`, the pattern of the line that `content` must follow. Exactly one
    /// line must match.
    after: Option<String>,
    /// For `insert` and `ensure`, the pattern of the line that `content` must precede. Exactly one
    /// line must match.
    before: Option<String>,
    /// For `insert` and `ensure`, `start` or `end`: makes `content` the first or the last line of
    /// the file.
    location: Option<Location>,
    /// Give the line the indent of its neighbour, or of the line that it replaces. Default true.
    #[serde(default = "yes")]
    indent: bool,
    /// Make the file if it is missing. Default false.
    #[serde(default)]
    create: bool,
    /// Succeed with no changes if the file is missing. Default false.
    #[serde(default)]
    quiet: bool,
    #[serde(flatten)]
    owner: Owner,
    /// The file's mode, in octal, such as `'0644'`. By default an existing file keeps its mode.
    file_mode: Option<Mode>,
    /// Keep a copy of the old file beside it, with the time at the end of its name. Default false.
    #[serde(default)]
    backup: bool,
    /// Show a diff of the file in the changes. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
}

/// Where a new line belongs. All numbers are of lines, counted from 0.
struct Position {
    /// The new line goes before this one.
    at: usize,
    /// If one of these lines has the content, nothing is added.
    near: Range<usize>,
    /// The line whose indent the new line gets.
    neighbour: usize,
}

/// The numbers of the lines that contain `pattern` as plain text, or match it as a regex.
fn matching(lines: &[&str], pattern: &str) -> Result<Vec<usize>> {
    let regex = Regex::new(pattern, "s").ok();
    let mut found = Vec::new();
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

    fn is_content(&self, line: &str) -> bool {
        line.trim() == self.content().trim()
    }

    /// The content with a line break, and with the indent of `neighbour` if it is to be indented.
    fn new_line(&self, neighbour: &str, is_indented: bool) -> String {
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

    /// Whether only lines of other `file.line` states of this file lie between the content and the
    /// position `at`. States that ask for one position would otherwise displace each other in every
    /// run.
    fn is_pushed_from(&self, at: usize, lines: &[&str], scope: &Scope) -> bool {
        let chunks = scope.tasks.iter().map(|task| &task.chunk);
        let of_others: HashSet<&str> = chunks
            .filter(|chunk| chunk.function == "line" && chunk.name == scope.chunk.name)
            .filter_map(|chunk| chunk.data.get("content")?.as_str())
            .flat_map(|content| content.lines().map(str::trim))
            .collect();
        let is_managed = |line: &&&str| self.is_content(line) || of_others.contains(line.trim());
        let (above, below) = lines.split_at(at);
        let mut beside = Vec::new();
        if self.before.is_some() || self.location == Some(Location::End) {
            beside.extend(above.iter().rev().take_while(is_managed));
        }
        if self.after.is_some() || self.location == Some(Location::Start) {
            beside.extend(below.iter().take_while(is_managed));
        }
        beside.into_iter().any(|line| self.is_content(line))
    }

    /// The lines that `replace` changes: the first match and its copies. If the new line does not
    /// match the pattern, all matches are changed, since each later run would change the next one.
    fn replaced(&self, lines: &[&str]) -> Result<Vec<usize>> {
        let mut found = matching(lines, self.pattern())?;
        let Some(first) = found.first().map(|at| lines[*at]) else { return Ok(found) };
        let new = self.new_line(first, true);
        if !matching(&Vec::from_iter(new.lines()), self.pattern())?.is_empty() {
            found.retain(|at| lines[*at] == first);
        }
        Ok(found)
    }

    /// The one line that the pattern of `before` or `after` matches, apart from the content itself.
    fn anchor(&self, lines: &[&str], pattern: Option<&str>) -> Result<Option<usize>> {
        let Some(pattern) = pattern else { return Ok(None) };
        let mut found = matching(lines, pattern)?;
        found.retain(|at| !self.is_content(lines[*at]));
        match found[..] {
            [at] => Ok(Some(at)),
            [] => Err(missing_prerequisite(format!("No line matches `{pattern}`."))),
            _ => Err(format!("Several lines match `{pattern}`: make it match one.").into()),
        }
    }

    fn position(&self, lines: &[&str]) -> Result<Position> {
        let after = self.anchor(lines, self.after.as_deref())?;
        let before = self.anchor(lines, self.before.as_deref())?;
        Ok(match (self.location, after, before) {
            (Some(Location::Start), ..) => Position { at: 0, near: 0..1, neighbour: 0 },
            (Some(Location::End), ..) => {
                let last = lines.len().saturating_sub(1);
                Position { at: lines.len(), near: last..lines.len(), neighbour: last }
            }
            (_, Some(after), Some(before)) if before <= after => {
                return Err("The line of `before` does not follow that of `after`.".into());
            }
            (_, Some(after), Some(before)) if self.mode == Action::Insert => {
                Position { at: before, near: after..before, neighbour: before }
            }
            (_, Some(after), Some(before)) => {
                Position { at: after + 1, near: after..before, neighbour: after }
            }
            (_, Some(after), None) => {
                Position { at: after + 1, near: after + 1..after + 2, neighbour: after }
            }
            (_, None, before) => {
                let before = before.unwrap_or(0);
                Position { at: before, near: before.saturating_sub(1)..before, neighbour: before }
            }
        })
    }

    /// For `insert` and `ensure`: the lines to replace, and their new text. `None` if the content
    /// is there already.
    fn addition(&self, lines: &[&str], scope: &Scope) -> Result<Option<(Range<usize>, String)>> {
        if self.has_all_lines(lines) {
            return Ok(None);
        }
        let Position { at, near, neighbour } = self.position(lines)?;
        if near.clone().filter_map(|at| lines.get(at)).any(|line| self.is_content(line))
            || self.is_pushed_from(at, lines, scope)
        {
            return Ok(None);
        }
        let neighbour = lines.get(neighbour).unwrap_or(&"");
        let line = self.new_line(neighbour, !matches!(self.location, Some(Location::Start)));
        // With both anchors, `near` has the line of `after` and the lines between the two.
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
        let has_position = self.before.is_some() || self.after.is_some() || self.location.is_some();
        match self.mode {
            Action::Delete
                if self.pattern.as_ref().or(self.content.as_ref()).is_none_or(String::is_empty) =>
            {
                Err("give match or content".into())
            }
            Action::Delete => Ok(()),
            _ if self.content.is_none() => Err("give content".into()),
            Action::Insert | Action::Ensure if !has_position => {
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
                let is_partial = found()?.iter().any(|at| !self.is_content(lines[*at]));
                warning = is_partial.then(|| "Lines that match `content` only in part are kept: give `match` to delete them.".into());
                (0..lines.len()).filter(|at| self.is_content(lines[*at])).map(deletion).collect()
            }
            Action::Delete => found()?.into_iter().map(deletion).collect(),
            Action::Replace if self.has_all_lines(&lines) => Vec::new(),
            Action::Replace => {
                let replaced = self.replaced(&lines)?.into_iter();
                replaced.map(|at| (at..at + 1, self.new_line(lines[at], true))).collect()
            }
            Action::Insert | Action::Ensure => self.addition(&lines, scope)?.into_iter().collect(),
        };
        text.splice_all(changes);
        let backup = if self.backup {
            Backup::Suffix(chrono::Local::now().format(".%Y-%m-%d-%H-%M-%S").to_string())
        } else {
            Backup::None
        };
        let plan = edit_plan(Put {
            access: self.owner.with(self.file_mode)?,
            mode: 0o666 & !scope.umask,
            backup,
            shows_changes: self.show_changes,
            ..Put::edit(&path, &text)
        })?;
        Ok(plan.warn(warning))
    }
}
