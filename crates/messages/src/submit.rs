//! Making a job's request.

use crate::{RequestId, v1};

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
