//! Builds a Submit, and reads its target's kind and its batch size from text.

use crate::RequestId;
use crate::v1::batch::Size;
use crate::v1::{self, target};

impl v1::Submit {
    /// A job for the minions that match a glob, with a new request id and arguments as on the
    /// command line.
    pub fn new(glob: &str, function: &str, words: impl IntoIterator<Item: Into<String>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self {
            request_id: RequestId::random().to_string(),
            target: Some(v1::Target { expression: glob.into(), ..Default::default() }),
            call: Some(v1::Call { function: function.into(), words, ..Default::default() }),
            ..Self::default()
        }
    }
}

impl target::Kind {
    /// The name that Salt's `tgt_type` has for it.
    pub fn name(self) -> String {
        self.as_str_name().to_lowercase()
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(|number| Self::try_from(number).ok())
    }

    /// The kind with this name. The error lists the valid names.
    pub fn named(name: &str) -> Result<Self, String> {
        Self::all().find(|kind| kind.name() == name).ok_or_else(|| {
            format!("write one of {}", Self::all().map(Self::name).collect::<Vec<_>>().join(", "))
        })
    }
}

impl Size {
    /// Reads `5` or `10%`.
    pub fn from_text(text: &str) -> Result<Self, &'static str> {
        let size = match text.strip_suffix('%') {
            Some(percent) => percent
                .parse()
                .ok()
                .filter(|percent| *percent > 0.0 && *percent <= 100.0)
                .map(Self::Percent),
            None => text.parse().ok().filter(|runs| *runs > 0).map(Self::Runs),
        };
        size.ok_or("write a whole number from 1 up, or a percentage above 0% and up to 100%")
    }
}
