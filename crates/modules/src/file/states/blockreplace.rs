//! The state `file.blockreplace`.

use brine_module_api::disk::Text;
use brine_module_api::state::plan::{Plan, Result, State, StateError, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::editing::{Editing, edit_plan};
use super::fragments::Fragments;
use crate::file::provider::markers::{Filled, Markers};

/// Manages the block of lines between two marker lines in an existing file.
#[derive(Deserialize, JsonSchema)]
pub struct BlockReplace {
    /// The absolute path of the file to edit.
    name: HostPath,
    /// Text that marks the line before the block. It may be only a part of that line. Default
    /// `#-- start managed zone --`.
    marker_start: Option<String>,
    /// Text that marks the line after the block. It may be only a part of that line. Default
    /// `#-- end managed zone --`.
    marker_end: Option<String>,
    /// The text of the block. The texts of `source` and `sources` follow it. Default: empty.
    #[serde(default)]
    content: String,
    #[serde(flatten)]
    fragments: Fragments,
    /// If the file has no such markers, add them and the block at its end. Default false.
    #[serde(default)]
    append_if_not_found: bool,
    /// If the file has no such markers, add them and the block at its start. Default false.
    #[serde(default)]
    prepend_if_not_found: bool,
    /// A regular expression. If the file has no such markers, they and the block are added before
    /// the first line that matches.
    insert_before_match: Option<String>,
    /// A regular expression. If the file has no such markers, they and the block are added after
    /// the first line that matches.
    insert_after_match: Option<String>,
    /// Whether to add a line break between the block's text and the end marker. By default one is
    /// added only if the text does not end with one.
    append_newline: Option<bool>,
    #[serde(flatten)]
    editing: Editing,
}

impl BlockReplace {
    fn markers(&self) -> Markers<'_> {
        let start = self.marker_start.as_deref().unwrap_or("#-- start managed zone --");
        let end = self.marker_end.as_deref().unwrap_or("#-- end managed zone --");
        Markers { start: start.trim_end_matches('\n'), end: end.trim_end_matches('\n') }
    }

    /// The line, counted from 0, before which a new block goes.
    fn insertion_point(&self, text: &Text) -> Result<usize> {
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
        let positions = [
            self.append_if_not_found,
            self.prepend_if_not_found,
            self.insert_before_match.is_some(),
            self.insert_after_match.is_some(),
        ];
        if positions.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Err("give only one place for a new block".into());
        }
        if self
            .marker_start
            .iter()
            .chain(&self.marker_end)
            .any(|marker| marker.lines().count() != 1)
        {
            return Err("a marker must be one line".into());
        }
        Ok(())
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let mut text = Text::read_existing(&path)?;
        let mut content =
            (self.content.clone() + &self.fragments.texts(scope)?.concat()).replace("\r\n", "\n");
        if self.append_newline.unwrap_or(!content.ends_with('\n')) {
            content.push('\n');
        }

        let markers = self.markers();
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
            let at = self.insertion_point(&text).map_err(|error| match &warning {
                Some(warning) => {
                    StateError { reason: format!("{} {warning}", error.reason), ..error }
                }
                None => error,
            })?;
            text.insert(at, &markers.around(&content));
        }
        // The next run must find this block again, and leave it as it is.
        let mut next_run = text.clone();
        if !matches!(markers.fill(&mut next_run, &content), Ok(Filled::Block)) || next_run != text {
            return Err("The content holds a marker, so the block could not be found again: choose other markers.".into());
        }
        Ok(edit_plan(self.editing.put(&path, &text))?.warn(warning))
    }
}
