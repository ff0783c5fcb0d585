//! Classifies the result of one state, for display and for grouping.

use std::fmt;

use brine_messages::states::{NOT_BEGUN, RUNNING};
use serde_json::Value as Json;

/// How one state has ended. It is displayed as the word that the CLI prints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The state succeeded without changes.
    Clean,
    /// The state succeeded with changes.
    Changed,
    /// The state would make changes, but this is a dry run.
    Differs,
    Failed,
    /// The run ended while this state was running.
    CutShort,
    /// The run ended before this state began.
    NotBegun,
    /// The state has no result, and it is not known whether it began.
    Unknown,
}

impl Verdict {
    pub fn of(state: &Json) -> Self {
        match (state["status"].as_str(), state["result"].as_bool()) {
            (Some(RUNNING), _) => Self::CutShort,
            (Some(NOT_BEGUN), _) => Self::NotBegun,
            (Some(_), _) => Self::Unknown,
            (_, Some(false)) => Self::Failed,
            (_, None) => Self::Differs,
            _ if has_changes(state) => Self::Changed,
            _ => Self::Clean,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Clean => "Clean",
            Self::Changed => "Changed",
            Self::Differs => "Differs",
            Self::Failed => "Failed",
            Self::CutShort => "Cut short",
            Self::NotBegun => "Not begun",
            Self::Unknown => "Unknown",
        })
    }
}

pub fn has_changes(state: &Json) -> bool {
    state["changes"].as_object().is_some_and(|changes| !changes.is_empty())
}
