//! The state `file.append`.

use brine_module_api::arguments::{Texts, yes};
use brine_module_api::disk::{Access, Put, Text};
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;

use super::fragments::Fragments;

/// Adds text to the end of a file, unless the file already has that text. A missing file is made.
#[derive(Deserialize, JsonSchema)]
pub struct Append {
    /// The absolute path of the file to append to.
    name: HostPath,
    /// The text to append, or a list of texts, each of which is looked for on its own. Give either
    /// this, or `source` or `sources`.
    text: Option<Texts>,
    #[serde(flatten)]
    fragments: Fragments,
    /// Count the text as present if the file's lines differ from it only in white space and blank
    /// lines. Default true.
    #[serde(default = "yes")]
    ignore_whitespace: bool,
    /// Make the file's missing parent folders. Default false.
    #[serde(default)]
    makedirs: bool,
    /// Show a diff of the file in the changes. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
}

impl Append {
    /// The lines of a text, in the form in which they are compared.
    fn comparable_lines(&self, text: &str) -> Vec<String> {
        if !self.ignore_whitespace {
            return text.lines().map(String::from).collect();
        }
        let lines = text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
        lines.filter(|line| !line.is_empty()).collect()
    }
}

impl State for Append {
    fn check(&self) -> std::result::Result<(), String> {
        if self.text.is_some() == self.fragments.is_given() {
            Err("give either text or a source".into())
        } else {
            Ok(())
        }
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let mut text = Text::read(&path)?.unwrap_or_default();
        let present = self.comparable_lines(&text.with_lf());
        let fragments = match &self.text {
            Some(texts) => texts.0.clone(),
            None => self.fragments.texts(scope)?,
        };
        let mut added = 0;
        for fragment in fragments {
            let wanted = self.comparable_lines(&fragment);
            if !wanted.is_empty() && !present.windows(wanted.len()).any(|lines| lines == wanted) {
                text.extend(fragment.lines());
                added += fragment.lines().count();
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
