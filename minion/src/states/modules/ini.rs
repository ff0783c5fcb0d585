//! `ini.options_present`, and the editing of such files.

use std::ops::Range;

use brine_sls::{Keywords, data, python};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::functions::types::HostPath;
use crate::states::disk::{Put, text};
use crate::states::plan::{Plan, Result, State};
use crate::states::scope::Scope;

/// Lines that no edit concerns stay as they are.
pub struct Ini<'a> {
    lines: Vec<String>,
    separator: &'a str,
    /// What stands between a new key and its value.
    joint: String,
}

fn heading(line: &str) -> Option<&str> {
    line.trim().strip_prefix('[')?.split_once(']').map(|(name, _)| name.trim())
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Whether these can be written without becoming something else.
pub fn check_names<'a>(
    mut names: impl Iterator<Item = &'a String>,
    separator: &str,
) -> std::result::Result<(), String> {
    let bad = names.find(|name| {
        name.contains(['\n', '\r', ']'])
            || name.starts_with(['[', '#', ';'])
            || (!separator.is_empty() && name.contains(separator))
    });
    bad.map_or(Ok(()), |name| Err(format!("{name:?} cannot be the name of a section or an option")))
}

impl<'a> Ini<'a> {
    pub fn new(text: &str, separator: &'a str, has_spaces: bool) -> Self {
        let joint = if has_spaces && !separator.trim().is_empty() {
            format!(" {separator} ")
        } else {
            separator.into()
        };
        Self { lines: text.lines().map(String::from).collect(), separator, joint }
    }

    pub fn text(&self) -> String {
        text::of_lines(&self.lines)
    }

    pub fn sections(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter_map(|line| heading(line))
    }

    /// Its lines after the heading. With no name, those before any section.
    fn body(&self, section: Option<&str>) -> Option<Range<usize>> {
        let start = section.map_or(Some(0), |name| {
            self.lines.iter().position(|line| heading(line) == Some(name)).map(|at| at + 1)
        })?;
        Some(
            start
                ..start
                    + self.lines[start..].iter().take_while(|line| heading(line).is_none()).count(),
        )
    }

    /// Each with its value and its lines. A line that is indented further goes on with the value.
    fn options(&self, section: Option<&str>) -> Vec<(String, String, Range<usize>)> {
        let mut options: Vec<(String, String, Range<usize>)> = Vec::new();
        for at in self.body(section).unwrap_or_default() {
            let line = &self.lines[at];
            match (options.last_mut(), line.trim().split_once(self.separator)) {
                _ if line.trim().is_empty() || line.trim_start().starts_with(['#', ';']) => {}
                (Some((_, value, lines)), _)
                    if lines.end == at && indent(line) > indent(&self.lines[lines.start]) =>
                {
                    (*value, lines.end) = (format!("{value}\n{}", line.trim()), at + 1);
                }
                (_, Some((key, value))) => {
                    options.push((key.trim().into(), value.trim().into(), at..at + 1))
                }
                (_, None) => {}
            }
        }
        options
    }

    pub fn remove_section(&mut self, name: &str) -> bool {
        self.body(Some(name))
            .map(|body| self.lines.drain(body.start - 1..body.end).count())
            .is_some()
    }

    /// Returns the changes, by key. If it `is_whole`, other options go.
    pub fn set(&mut self, section: Option<&str>, wanted: &Keywords, is_whole: bool) -> Keywords {
        let mut changes = Keywords::new();
        for (key, before, lines) in self
            .options(section)
            .into_iter()
            .rev()
            .filter(|(key, ..)| is_whole && !wanted.contains_key(key))
        {
            self.lines.drain(lines);
            changes.insert(key, json!({"before": before, "after": null}));
        }
        for (key, value) in wanted {
            if let Some(name) = section.filter(|_| self.body(section).is_none()) {
                self.lines.extend(
                    self.lines.last().filter(|last| !last.is_empty()).map(|_| String::new()),
                );
                self.lines.push(format!("[{name}]"));
            }
            let (options, after) = (
                self.options(section),
                python::text(value)
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
            let old = options.iter().rfind(|(own, ..)| own == key);
            if old.is_some_and(|(_, before, _)| before.trim() == after) {
                continue;
            }
            let end = options
                .last()
                .map_or(self.body(section).unwrap_or_default().start, |(.., lines)| lines.end);
            let margin = old.or(options.last()).map_or("", |(.., lines)| {
                &self.lines[lines.start][..indent(&self.lines[lines.start])]
            });
            let text = format!(
                "{margin}{key}{}{}",
                self.joint,
                after.replace('\n', &format!("\n{margin}    "))
            );
            self.lines.splice(
                old.map_or(end..end, |(.., lines)| lines.clone()),
                text.lines().map(String::from),
            );
            changes.insert(
                key.clone(),
                json!({"before": old.map(|(_, before, _)| before), "after": after}),
            );
        }
        changes
    }
}

/// Sets options in an INI file. A missing file is made.
#[derive(Deserialize, JsonSchema)]
pub struct OptionsPresent {
    /// An absolute path.
    name: HostPath,
    /// A map of options for each section. Options outside any section stand beside them.
    #[serde(default)]
    sections: Keywords,
    /// Default `=`.
    separator: Option<String>,
    /// Write no spaces around it.
    #[serde(default)]
    no_spaces: bool,
    /// Remove the other options of these sections.
    #[serde(default)]
    strict: bool,
}

impl OptionsPresent {
    fn separator(&self) -> &str {
        self.separator.as_deref().filter(|separator| !separator.is_empty()).unwrap_or("=")
    }

    fn parts(&self) -> (Keywords, Keywords) {
        let all = crate::states::arguments::merged(&data::untyped(self.sections.clone().into()));
        all.into_iter().partition(|(_, value)| value.is_object())
    }
}

impl State for OptionsPresent {
    fn check(&self) -> std::result::Result<(), String> {
        let (sections, top) = self.parts();
        check_names(sections.keys(), "")?;
        check_names(
            top.keys()
                .chain(sections.values().filter_map(Json::as_object).flat_map(Keywords::keys)),
            self.separator(),
        )
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (path, (sections, top)) = (self.name.plain()?, self.parts());
        let mut ini =
            Ini::new(&text::read(&path)?.unwrap_or_default(), self.separator(), !self.no_spaces);
        let mut changes = ini.set(None, &top, self.strict && !top.is_empty());
        for (name, options) in
            sections.iter().filter_map(|(name, options)| Some((name, options.as_object()?)))
        {
            changes.extend(
                Some(ini.set(Some(name), options, self.strict))
                    .filter(|own| !own.is_empty())
                    .map(|own| (name.clone(), own.into())),
            );
        }
        let put = Put { mode: 0o666 & !scope.umask, ..Put::text(&path, &ini.text()) };
        let step = if changes.is_empty() { None } else { put.step_as(changes.into())? };
        Ok(Plan::settled("No anomaly detected").or(
            step,
            "Changes would be made",
            "Changes take effect",
        ))
    }
}
