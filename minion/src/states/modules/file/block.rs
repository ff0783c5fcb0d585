//! The states of `file` that add several lines.

use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::edits::{Editing, ended, plan_of};
use crate::functions::types::HostPath;
use crate::states::arguments::{Texts, yes};
use crate::states::disk::source::{Source, Sources, Template};
use crate::states::disk::{Access, Put, text};
use crate::states::plan::{Plan, Result, State, lack};
use crate::states::scope::Scope;

#[derive(Deserialize, JsonSchema)]
struct Pieces {
    #[serde(flatten)]
    source: Source,
    /// Several files of the master's or the host's, one after the other.
    #[serde(default)]
    sources: Sources,
    #[serde(flatten)]
    template: Template,
}

impl Pieces {
    /// As in Salt, they are templates unless `template` is `False`.
    fn texts(&self, scope: &Scope) -> Result<Vec<String>> {
        let read = |source: &Source| {
            let found = source.find(scope)?;
            let text = found.text(scope)?;
            if self.template.is_wanted(true) {
                self.template.render(scope, Some(&found), &text, json!({}))
            } else {
                Ok(text)
            }
        };
        let listed = self.sources.0.iter().map(|(url, _)| read(&Source::strict(url)));
        self.source.is_given().then(|| read(&self.source)).into_iter().chain(listed).collect()
    }
}

/// Adds text to the end of a file, unless it is there. A missing file is made.
#[derive(Deserialize, JsonSchema)]
pub struct Append {
    /// An absolute path.
    name: HostPath,
    /// Text, or a list of texts, each of which is looked for on its own.
    text: Option<Texts>,
    #[serde(flatten)]
    pieces: Pieces,
    /// Count text as there if only its white space differs. Default true.
    #[serde(default = "yes")]
    ignore_whitespace: bool,
    /// Make the folders on the way.
    #[serde(default)]
    makedirs: bool,
    /// Show a diff. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
}

impl State for Append {
    fn check(&self) -> std::result::Result<(), String> {
        let has_source = self.pieces.source.is_given() || !self.pieces.sources.0.is_empty();
        if self.text.is_some() == has_source {
            Err("give either text or a source".into())
        } else {
            Ok(())
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let lines_of = |text: &str| -> Vec<String> {
            let line = |line: &str| {
                if self.ignore_whitespace {
                    Vec::from_iter(line.split_whitespace()).join(" ")
                } else {
                    String::from(line)
                }
            };
            text.lines()
                .map(line)
                .filter(|line| !self.ignore_whitespace || !line.is_empty())
                .collect()
        };
        let (mut new, mut added) = (text::read(&path)?.unwrap_or_default(), 0);
        let had = lines_of(&new);
        for piece in
            self.text.clone().map_or_else(|| self.pieces.texts(scope), |texts| Ok(texts.0))?
        {
            let wanted = lines_of(&piece);
            if !wanted.is_empty() && !had.windows(wanted.len()).any(|lines| lines == wanted) {
                (new, added) =
                    (ended(&new) + &text::of_lines(piece.lines()), added + piece.lines().count());
            }
        }
        let put = Put {
            mode: 0o666 & !scope.umask,
            makedirs: self.makedirs.then_some(Access::default()),
            shows_changes: self.show_changes,
            ..Put::text(&path, &new)
        };
        let name = path.display();
        Ok(Plan::settled(format!("File {name} is in correct state")).or(
            put.step()?,
            format!("File {name} is set to be updated"),
            format!("Appended {added} lines"),
        ))
    }
}

/// Manages the lines between two markers.
#[derive(Deserialize, JsonSchema)]
pub struct BlockReplace {
    /// An absolute path.
    name: HostPath,
    /// Default `#-- start managed zone --`.
    marker_start: Option<String>,
    /// Default `#-- end managed zone --`.
    marker_end: Option<String>,
    /// The lines. Those of the sources follow.
    #[serde(default)]
    content: String,
    #[serde(flatten)]
    pieces: Pieces,
    /// If there are no markers, add the block at the end.
    #[serde(default)]
    append_if_not_found: bool,
    /// Or at the start.
    #[serde(default)]
    prepend_if_not_found: bool,
    /// Or before the first line that matches this regular expression.
    insert_before_match: Option<String>,
    /// Or after it.
    insert_after_match: Option<String>,
    /// Whether to add a line break to the content. Default: if it has none.
    append_newline: Option<bool>,
    #[serde(flatten)]
    editing: Editing,
}

impl BlockReplace {
    /// Where a new block goes, in lines.
    fn place(&self, lines: &[&str]) -> Result<usize> {
        if self.append_if_not_found || self.prepend_if_not_found {
            return Ok(if self.append_if_not_found { lines.len() } else { 0 });
        }
        if let Some(pattern) =
            self.insert_before_match.as_ref().or(self.insert_after_match.as_ref())
        {
            let regex = Regex::new(pattern, "")?;
            for (at, line) in lines.iter().enumerate() {
                if regex.is_in(line)? {
                    return Ok(at + usize::from(self.insert_after_match.is_some()));
                }
            }
        }
        Err(lack("Cannot edit marked block. Markers were not found in file."))
    }
}

impl State for BlockReplace {
    fn check(&self) -> std::result::Result<(), String> {
        let places = [
            self.append_if_not_found,
            self.prepend_if_not_found,
            self.insert_before_match.is_some(),
            self.insert_after_match.is_some(),
        ];
        match places.into_iter().filter(|is_given| *is_given).count() {
            0 | 1
                if [&self.marker_start, &self.marker_end]
                    .into_iter()
                    .flatten()
                    .all(|marker| marker.lines().count() == 1) =>
            {
                Ok(())
            }
            0 | 1 => Err("a marker must be one line".into()),
            _ => Err("give only one place for a new block".into()),
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let old = text::read_existing(&path)?;
        let lines: Vec<&str> = old.split_inclusive('\n').collect();
        let newline =
            if lines.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        let start = self
            .marker_start
            .as_deref()
            .unwrap_or("#-- start managed zone --")
            .trim_end_matches('\n');
        let end =
            self.marker_end.as_deref().unwrap_or("#-- end managed zone --").trim_end_matches('\n');
        let mut content =
            (self.content.clone() + &self.pieces.texts(scope)?.concat()).replace("\r\n", "\n");
        if self.append_newline.unwrap_or(!content.ends_with('\n')) {
            content.push('\n');
        }
        let content = content.replace('\n', newline);

        let (mut new, mut is_inside, mut is_found) = (String::new(), false, false);
        for line in &lines {
            match (is_inside, line.find(end)) {
                (true, Some(at)) => {
                    new.extend([&content, line[at..].trim_end_matches(['\r', '\n']), newline]);
                    (is_inside, is_found) = (false, true);
                }
                (true, None) => {}
                (false, _) => {
                    new += line;
                    is_inside = line.contains(start);
                }
            }
        }
        if is_inside {
            return Err("Unterminated marked block. End of file reached before marker_end.".into());
        }
        if !is_found {
            let (before, after) = lines.split_at(self.place(&lines)?);
            new =
                [&ended(&before.concat()), start, newline, &content, end, newline, &after.concat()]
                    .concat();
        }
        plan_of(self.editing.put(&path, &new))
    }
}
