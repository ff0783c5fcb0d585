//! The editing of INI files.

mod line;
mod options;

use std::ops::Range;

use brine_module_api::disk::Text;
use brine_sls::secrets::is_secret_name;
use brine_sls::{Keywords, python};
use serde_json::json;

use line::{heading, indent, is_blank_or_comment, is_comment, split_comment};
pub use options::OptionsPresent;

/// Lines that no edit concerns stay as they are.
pub struct Ini<'a> {
    text: Text,
    /// Those of `text`, for access by number.
    lines: Vec<String>,
    separator: &'a str,
    /// What stands between a new key and its value.
    joint: String,
}

/// An option in the file.
struct Setting {
    key: String,
    /// With any comment that follows it on its line, which in many formats is a part of it.
    value: String,
    lines: Range<usize>,
    /// It has no separator.
    is_bare: bool,
}

/// In MySQL's sections a comment may follow a value, and no value has a second line.
fn is_of_mysql(section: Option<&str>) -> bool {
    section
        .is_some_and(|name| ["mysqld", "mariadb", "galera"].iter().any(|it| name.starts_with(it)))
}

/// Whether these can be written without becoming something else.
pub fn check_names<'a>(
    mut names: impl Iterator<Item = &'a String>,
    separator: &str,
) -> Result<(), String> {
    let bad = names.find(|name| {
        name.contains(['\n', '\r', ']'])
            || name.starts_with(['[', '#', ';'])
            || (!separator.is_empty() && name.contains(separator))
            || (separator == " " && name.contains('\t'))
    });
    bad.map_or(Ok(()), |name| Err(format!("{name:?} cannot be the name of a section or an option")))
}

impl<'a> Ini<'a> {
    pub fn new(text: Text, separator: &'a str, has_spaces: bool) -> Self {
        let joint = if has_spaces && !separator.trim().is_empty() {
            format!(" {separator} ")
        } else {
            separator.into()
        };
        Self { lines: text.lines().map(String::from).collect(), text, separator, joint }
    }

    pub fn text(&self) -> &Text {
        &self.text
    }

    fn splice(&mut self, lines: Range<usize>, new: &[&str]) {
        self.text.splice(lines.clone(), new);
        self.lines.splice(lines, new.iter().map(|line| String::from(*line)));
    }

    pub fn sections(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter_map(|line| heading(line))
    }

    /// The lines after each heading of that name, which may be there twice. With no name, those before any section.
    fn bodies(&self, section: Option<&str>) -> Vec<Range<usize>> {
        let is_own = |at: &usize| heading(&self.lines[*at]) == section;
        let starts: Vec<usize> = match section {
            Some(_) => (0..self.lines.len()).filter(is_own).map(|at| at + 1).collect(),
            None => vec![0],
        };
        let length = |start| {
            self.lines.iter().skip(start).take_while(|line| heading(line).is_none()).count()
        };
        starts.into_iter().map(|start| start..start + length(start)).collect()
    }

    fn body(&self, section: Option<&str>) -> Option<Range<usize>> {
        self.bodies(section).into_iter().next()
    }

    /// Whether the line `at` goes on with the value of the option before it, also past blank lines
    /// and comments. It must be indented further. If the option `takes_any_line`, that is enough.
    fn continues(
        &self,
        last: &Setting,
        at: usize,
        section: Option<&str>,
        takes_any_line: bool,
    ) -> bool {
        let line = &self.lines[at];
        let is_no_option = line::split(line, self.separator)
            .is_none_or(|(start, _)| start.contains("://"))
            || (self.separator == "=" && line::is_url_or_requirement(line));
        let is_list = last.value.starts_with('\n');
        indent(line) > indent(&self.lines[last.lines.start])
            && self.lines[last.lines.end..at].iter().all(|line| is_blank_or_comment(line))
            && (takes_any_line || (!is_of_mysql(section) && (is_no_option || is_list)))
    }

    fn options(
        &self,
        section: Option<&str>,
        takes_any_line: impl Fn(&str) -> bool,
    ) -> Vec<Setting> {
        let mut options: Vec<Setting> = Vec::new();
        for at in self.bodies(section).into_iter().flatten() {
            let line = self.lines[at].trim();
            if is_blank_or_comment(line) {
                continue;
            }
            if let Some(last) = options.last_mut()
                && self.continues(last, at, section, takes_any_line(&last.key))
            {
                (last.value, last.lines.end) = (format!("{}\n{line}", last.value), at + 1);
                continue;
            }
            let (key, value, is_bare) = match line::split(line, self.separator) {
                Some((key, value)) => (key, value, false),
                // A separator that is white space is not seen before an empty value.
                None if self.separator.trim().is_empty() => (line, "", false),
                None => match line::bare_option(line) {
                    Some(key) => (key, &line[key.len()..], true),
                    None => continue,
                },
            };
            // Changes show an option's old value, which no pillar has any more.
            brine_exec::secrets::learn((is_secret_name(key) && !is_bare).then_some(value));
            let value = if is_bare { value } else { value.trim() };
            options.push(Setting {
                key: key.trim().into(),
                value: value.into(),
                lines: at..at + 1,
                is_bare,
            });
        }
        options
    }

    /// The comment lines inside a value of several lines.
    fn comments_in(&self, option: &Setting) -> String {
        let comments = self.lines[option.lines.clone()].iter().filter(|line| is_comment(line));
        comments.map(|line| format!("{line}\n")).collect()
    }

    fn margin(&self, at: usize) -> &str {
        &self.lines[at][..indent(&self.lines[at])]
    }

    /// The line at which a new option goes, and its margin. With less indent than the line after it,
    /// that line would become a part of its value.
    fn place_for_new(&self, section: Option<&str>, options: &[Setting]) -> (usize, &str) {
        let models = || options.iter().filter(|it| !it.is_bare).map(|it| &it.lines);
        let start = self.body(section).unwrap_or_default().start;
        let end = models().next_back().map_or(start, |lines| lines.end);
        let following = (end..self.lines.len())
            .take_while(|at| heading(&self.lines[*at]).is_none())
            .filter(|at| !is_blank_or_comment(&self.lines[*at]));
        let outermost =
            models().rev().map(|lines| lines.start).min_by_key(|at| self.margin(*at).len());
        let margin = outermost.or(following.clone().next()).map_or("", |at| self.margin(at));
        let nested = following.take_while(|at| self.margin(*at).len() > margin.len());
        (nested.last().map_or(end, |at| at + 1), margin)
    }

    fn written(&self, margin: &str, key: &str, value: &str) -> String {
        let is_joint_unseen = value.is_empty() && self.joint.trim().is_empty();
        let joint = if is_joint_unseen { "" } else { &self.joint };
        format!("{margin}{key}{joint}{}", value.replace('\n', &format!("\n{margin}    ")))
    }

    /// The lines that give `old` another value, with its comments. Where the format may have no
    /// comments after values, such a one moves to the line above, so that it cannot join the value.
    fn rewritten(&self, section: Option<&str>, old: &Setting, value: &str) -> String {
        let (margin, above) = (self.margin(old.lines.start), self.comments_in(old));
        let own = self.written(margin, &old.key, value);
        let (_, comment) = split_comment(old.value.lines().next().unwrap_or_default());
        if comment.is_empty() || !split_comment(value).1.is_empty() {
            above + &own
        } else if is_of_mysql(section) && !value.contains('\n') && !value.is_empty() {
            above + &own + comment
        } else {
            format!("{margin}{}\n{above}{own}", comment.trim_start())
        }
    }

    pub fn remove_section(&mut self, name: &str) -> bool {
        let bodies = self.bodies(Some(name));
        bodies.iter().rev().for_each(|body| self.splice(body.start - 1..body.end, &[]));
        !bodies.is_empty()
    }

    /// Returns the changes, by key. If it `is_whole`, other options go.
    pub fn set(&mut self, section: Option<&str>, wanted: &Keywords, is_whole: bool) -> Keywords {
        let mut changes = Keywords::new();
        // A value of several lines shows that the file's format has continuation lines.
        let takes_any_line = |key: &str| {
            wanted.get(key).map_or(is_whole, |value| python::text(value).trim().contains('\n'))
        };
        let mut unwanted = self.options(section, takes_any_line);
        unwanted.retain(|it| is_whole && !wanted.contains_key(&it.key));
        let cuts =
            Vec::from_iter(unwanted.iter().map(|it| (it.lines.clone(), self.comments_in(it))));
        self.text.splice_all(cuts);
        self.lines = self.text.lines().map(String::from).collect();
        for Setting { key, value, .. } in unwanted {
            changes.insert(key, json!({"before": value, "after": null}));
        }
        for (key, value) in wanted {
            if let Some(name) = section.filter(|_| self.body(section).is_none()) {
                let end = self.lines.len();
                let heading = format!("[{name}]");
                match self.lines.last().is_some_and(|last| !last.is_empty()) {
                    true => self.splice(end..end, &["", &heading]),
                    false => self.splice(end..end, &[&heading]),
                }
            }
            let (options, after) = (
                self.options(section, takes_any_line),
                python::text(value)
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
            let old = options.iter().rfind(|it| it.key == *key);
            let is_same = |old: &Setting| {
                old.value.trim() == after
                    || (is_of_mysql(section)
                        && !old.value.contains('\n')
                        && split_comment(&old.value).0 == after)
            };
            let (lines, text) = match old {
                Some(old) if is_same(old) => continue,
                Some(old) => (old.lines.clone(), self.rewritten(section, old, &after)),
                None => {
                    let (at, margin) = self.place_for_new(section, &options);
                    (at..at, self.written(margin, key, &after))
                }
            };
            self.splice(lines, &Vec::from_iter(text.lines()));
            changes
                .insert(key.clone(), json!({"before": old.map(|old| &old.value), "after": after}));
        }
        changes
    }
}
