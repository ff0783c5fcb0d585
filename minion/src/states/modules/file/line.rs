//! `file.line`

use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::edits::{ended, plan_of};
use crate::functions::types::HostPath;
use crate::states::arguments::{Mode, yes};
use crate::states::disk::{Backup, Owner, Put, text};
use crate::states::plan::{Plan, Result, State, lack};
use crate::states::scope::Scope;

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

#[derive(Clone, Copy, Deserialize, JsonSchema)]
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
    /// `ensure` or `insert`, with a place; `replace` for the first line that matches; `delete` for all.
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

fn matching(lines: &[String], pattern: &str) -> Result<Vec<usize>> {
    let (regex, mut found) = (Regex::new(pattern, "s").ok(), Vec::new());
    for (at, line) in lines.iter().enumerate() {
        if line.contains(pattern) || regex.as_ref().map_or(Ok(false), |regex| regex.is_in(line))? {
            found.push(at);
        }
    }
    Ok(found)
}

impl Line {
    fn content(&self) -> &str {
        self.content.as_deref().unwrap_or_default().trim_end_matches(['\r', '\n'])
    }

    fn is_it(&self, line: &str) -> bool {
        line.trim() == self.content().trim()
    }

    /// With the indent and the line end of its neighbour.
    fn like(&self, neighbour: Option<&String>, is_indented: bool) -> String {
        let neighbour = neighbour.map_or("", String::as_str);
        let newline = if neighbour.ends_with("\r\n") { "\r\n" } else { "\n" };
        match self.indent && is_indented {
            true => [
                &neighbour[..neighbour.len() - neighbour.trim_start_matches([' ', '\t']).len()],
                self.content().trim_start(),
                newline,
            ]
            .concat(),
            false => [self.content(), newline].concat(),
        }
    }

    fn add(&self, lines: &mut Vec<String>) -> Result<()> {
        let (is_it, own) = (
            |line: &String| self.is_it(line),
            Vec::from_iter(self.content().lines().map(str::trim)),
        );
        if own.len() > 1
            && lines
                .windows(own.len())
                .any(|lines| lines.iter().map(|line| line.trim()).eq(own.iter().copied()))
        {
            return Ok(());
        }
        let only = |pattern: &Option<String>| -> Result<Option<usize>> {
            let Some(pattern) = pattern else { return Ok(None) };
            match matching(lines, pattern)?
                .into_iter()
                .filter(|at| !is_it(&lines[*at]))
                .collect::<Vec<_>>()[..]
            {
                [at] => Ok(Some(at)),
                [] => Err(lack(format!("No line matches `{pattern}`."))),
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
        if near.clone().filter_map(|at| lines.get(at)).any(is_it) {
            return Ok(());
        }
        let line = self.like(lines.get(neighbour), !matches!(self.location, Some(Location::Start)));
        match near.len() {
            2 if self.mode == Action::Ensure => lines[at] = line,
            3.. if self.mode == Action::Ensure => {
                return Err(
                    "Found more than one line between boundaries \"before\" and \"after\".".into(),
                );
            }
            _ => {
                lines.iter_mut().take(at).last().into_iter().for_each(|last| *last = ended(last));
                lines.insert(at, line);
            }
        }
        Ok(())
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
        let old = match text::read(&path)? {
            None if self.create => String::new(),
            None if self.quiet => return Ok(Plan::settled("No changes needed to be made")),
            _ => text::read_existing(&path)?,
        };
        let mut lines: Vec<String> = old.split_inclusive('\n').map(String::from).collect();
        let found = || matching(&lines, self.pattern.as_deref().unwrap_or(self.content()));
        let mut warning = None;
        match self.mode {
            Action::Delete if self.pattern.is_none() => {
                let is_partial = found()?.iter().any(|at| !self.is_it(&lines[*at]));
                warning = is_partial.then(|| "Lines that match `content` only in part are kept: give `match` to delete them.".into());
                lines.retain(|line| !self.is_it(line))
            }
            Action::Delete => found()?.into_iter().for_each(|at| lines[at].clear()),
            Action::Replace => found()?
                .into_iter()
                .take(1)
                .for_each(|at| lines[at] = self.like(lines.get(at), true)),
            Action::Insert | Action::Ensure => self.add(&mut lines)?,
        }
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
            ..Put::text(&path, &lines.concat())
        })?;
        Ok(plan.warn(warning))
    }
}
