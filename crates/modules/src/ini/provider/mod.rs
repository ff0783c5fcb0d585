//! Reads and edits INI files, in the dialects of Python, MySQL, dnf and others.

pub mod line;

use std::ops::Range;

use brine_module_api::disk::Text;
use brine_sls::secrets::is_secret_name;
use brine_sls::{Keywords, python};
use serde_json::json;

use line::{heading, indent, is_blank_or_comment, is_comment, split_comment};

/// The text of an INI file. Lines that no edit concerns stay as they are.
pub struct Ini<'a> {
    text: Text,
    /// A copy of the lines of `text`, for access by number.
    lines: Vec<String>,
    separator: &'a str,
    /// The separator as it is written between a key and its value, with any spaces.
    joint: String,
}

/// An option in the file.
struct Setting {
    key: String,
    /// Includes any comment that follows on the same line, since many dialects take that as part of
    /// the value.
    value: String,
    lines: Range<usize>,
    /// The option is only a name, with no separator.
    is_bare: bool,
}

impl Setting {
    fn has_value(&self, section: Option<&str>, value: &str) -> bool {
        let may_have_comment = is_mysql_section(section) && !self.value.contains('\n');
        self.value.trim() == value || (may_have_comment && split_comment(&self.value).0 == value)
    }
}

/// A value as the file will give it back: each line trimmed, and no blank lines.
fn as_read_back(value: &str) -> String {
    let lines = value.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

/// In MySQL's sections a comment may follow a value, and no value has a second line.
fn is_mysql_section(section: Option<&str>) -> bool {
    section.is_some_and(|name| {
        ["mysqld", "mariadb", "galera"].iter().any(|start| name.starts_with(start))
    })
}

/// Fails for a name of a section or an option that would be read back as something else.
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

    /// The range of lines after each heading of this section, which may occur several times. With
    /// no section, the lines before the first heading.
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

    /// Whether the line `at` continues the value of the option `last`. Blank lines and comments may
    /// lie between them. The line must be indented further than the option. With `takes_any_line`
    /// that is enough. Otherwise the line must not look like an option, or the value must be a list
    /// that starts on its second line.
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
            && (takes_any_line || (!is_mysql_section(section) && (is_no_option || is_list)))
    }

    /// Parses a section's options. `takes_any_line` tells, by key, whether every line that is
    /// indented further belongs to an option's value.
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
                last.value = format!("{}\n{line}", last.value);
                last.lines.end = at + 1;
                continue;
            }
            let (key, value, is_bare) = match line::split(line, self.separator) {
                Some((key, value)) => (key, value, false),
                // A separator that is white space has been trimmed away if the value is empty.
                None if self.separator.trim().is_empty() => (line, "", false),
                None => match line::bare_option(line) {
                    Some(key) => (key, &line[key.len()..], true),
                    None => continue,
                },
            };
            // The changes show an option's old value. If it is a secret, no pillar has it any more,
            // so register it for blanking here.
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

    /// The white space at the start of the line `at`.
    fn margin(&self, at: usize) -> &str {
        &self.lines[at][..indent(&self.lines[at])]
    }

    /// The line at which a new option goes, and its margin. It goes after any lines that are
    /// indented further, which would otherwise become part of its value.
    fn position_for_new(&self, section: Option<&str>, options: &[Setting]) -> (usize, &str) {
        let models = || options.iter().filter(|option| !option.is_bare).map(|option| &option.lines);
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

    fn format_option(&self, margin: &str, key: &str, value: &str) -> String {
        let is_joint_unseen = value.is_empty() && self.joint.trim().is_empty();
        let joint = if is_joint_unseen { "" } else { &self.joint };
        format!("{margin}{key}{joint}{}", value.replace('\n', &format!("\n{margin}    ")))
    }

    /// The lines that give `old` a new value, and keep its comments. Outside MySQL's sections a
    /// trailing comment moves to the line above, as the dialect may take it for part of the value.
    fn rewritten(&self, section: Option<&str>, old: &Setting, value: &str) -> String {
        let margin = self.margin(old.lines.start);
        let above = self.comments_in(old);
        let own = self.format_option(margin, &old.key, value);
        let (_, comment) = split_comment(old.value.lines().next().unwrap_or_default());
        if comment.is_empty() || !split_comment(value).1.is_empty() {
            above + &own
        } else if is_mysql_section(section) && !value.contains('\n') && !value.is_empty() {
            above + &own + comment
        } else {
            format!("{margin}{}\n{above}{own}", comment.trim_start())
        }
    }

    /// Returns whether the file had the section.
    pub fn remove_section(&mut self, name: &str) -> bool {
        let bodies = self.bodies(Some(name));
        bodies.iter().rev().for_each(|body| self.splice(body.start - 1..body.end, &[]));
        !bodies.is_empty()
    }

    /// Adds a section's heading at the end of the file, after a blank line.
    fn add_section(&mut self, name: &str) {
        let end = self.lines.len();
        let heading = format!("[{name}]");
        if self.lines.last().is_some_and(|last| !last.is_empty()) {
            self.splice(end..end, &["", &heading]);
        } else {
            self.splice(end..end, &[&heading]);
        }
    }

    /// Removes options, but keeps the comments inside their values.
    fn remove_options(&mut self, options: &[Setting]) {
        let cuts = Vec::from_iter(
            options.iter().map(|option| (option.lines.clone(), self.comments_in(option))),
        );
        self.text.splice_all(cuts);
        self.lines = self.text.lines().map(String::from).collect();
    }

    /// Sets options in a section, or with `None` before the first section. With `removes_others`,
    /// the section's other options are removed. Returns Salt's `before` and `after` for each key
    /// that has changed.
    pub fn set(
        &mut self,
        section: Option<&str>,
        wanted: &Keywords,
        removes_others: bool,
    ) -> Keywords {
        let mut changes = Keywords::new();
        // A wanted value of several lines shows that the file's dialect has continuation lines.
        let takes_any_line = |key: &str| {
            wanted
                .get(key)
                .map_or(removes_others, |value| python::text(value).trim().contains('\n'))
        };
        let mut unwanted = self.options(section, takes_any_line);
        unwanted.retain(|option| removes_others && !wanted.contains_key(&option.key));
        self.remove_options(&unwanted);
        for Setting { key, value, .. } in unwanted {
            changes.insert(key, json!({"before": value, "after": null}));
        }
        for (key, value) in wanted {
            if let Some(name) = section
                && self.body(section).is_none()
            {
                self.add_section(name);
            }
            let options = self.options(section, takes_any_line);
            let after = as_read_back(&python::text(value));
            let old = options.iter().rfind(|option| option.key == *key);
            let (lines, text) = match old {
                Some(old) if old.has_value(section, &after) => continue,
                Some(old) => (old.lines.clone(), self.rewritten(section, old, &after)),
                None => {
                    let (at, margin) = self.position_for_new(section, &options);
                    (at..at, self.format_option(margin, key, &after))
                }
            };
            self.splice(lines, &Vec::from_iter(text.lines()));
            changes
                .insert(key.clone(), json!({"before": old.map(|old| &old.value), "after": after}));
        }
        changes
    }
}
