//! The states of `file` that add several lines.

use brine_module_api::arguments::{Texts, yes};
use brine_module_api::disk::source::{Source, Sources, Template};
use brine_module_api::disk::{Access, Put, Text};
use brine_module_api::state::plan::{Plan, Result, State, StateError, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::edits::{Editing, plan_of};
use super::markers::{Filled, Markers};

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
        let mut text = Text::read(&path)?.unwrap_or_default();
        let had = lines_of(&text.with_lf());
        let mut added = 0;
        for piece in
            self.text.clone().map_or_else(|| self.pieces.texts(scope), |texts| Ok(texts.0))?
        {
            let wanted = lines_of(&piece);
            if !wanted.is_empty() && !had.windows(wanted.len()).any(|lines| lines == wanted) {
                text.extend(piece.lines());
                added += piece.lines().count();
            }
        }
        let put = Put {
            mode: 0o666 & !scope.umask,
            makedirs: self.makedirs.then_some(Access::default()),
            shows_changes: self.show_changes,
            ..Put::edit(&path, &text)
        };
        let name = path.display();
        Ok(Plan::unchanged(format!("File {name} is in correct state")).or(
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
    /// Text in the line before the block. Default `#-- start managed zone --`.
    marker_start: Option<String>,
    /// Text in the line after it. Default `#-- end managed zone --`.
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
    fn place(&self, text: &Text) -> Result<usize> {
        if self.append_if_not_found || self.prepend_if_not_found {
            return Ok(if self.append_if_not_found { text.lines().count() } else { 0 });
        }
        if let Some(pattern) =
            self.insert_before_match.as_ref().or(self.insert_after_match.as_ref())
        {
            let regex = Regex::new(pattern, "")?;
            for (at, line) in text.lines().enumerate() {
                if regex.is_in(&format!("{line}\n"))? {
                    return Ok(at + usize::from(self.insert_after_match.is_some()));
                }
            }
        }
        Err(missing_prerequisite("Cannot edit marked block. Markers were not found in file."))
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
        let mut text = Text::read_existing(&path)?;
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

        let markers = Markers { start, end };
        let filled = markers.fill(&mut text, &content)?;
        let warning = match filled {
            Filled::Similar(line) => Some(format!(
                "Line {line} of {} had more words after marker_start, so its block was taken for \
                 another state's and left alone. If it is this state's, write the markers in full.",
                path.display()
            )),
            Filled::Block | Filled::Nothing => None,
        };
        if filled != Filled::Block {
            let place = self.place(&text).map_err(|fault| match &warning {
                Some(warning) => {
                    StateError { reason: format!("{} {warning}", fault.reason), ..fault }
                }
                None => fault,
            })?;
            text.insert(place, &markers.around(&content));
        }
        let mut next_run = text.clone();
        if !matches!(markers.fill(&mut next_run, &content), Ok(Filled::Block)) || next_run != text {
            return Err("The content holds a marker, so the block could not be found again: choose other markers.".into());
        }
        Ok(plan_of(self.editing.put(&path, &text))?.warn(warning))
    }
}
