//! A cache of what the master knows about source files. A request about one source also asks about
//! the next ones, so that states with nothing to do need no round trip of their own.

use std::time::{Duration, Instant};

use brine_exec::Result;
use brine_exec::context::MinionContext;
use brine_exec::master::client::{MasterClient, unexpected};
use brine_messages::limits::FILES_AT_ONCE;
use brine_messages::v1::{FileFacts, FileName, FindFiles, worker_request, worker_response};

/// Cached responses are dropped after this long, as files on the master may change.
const MAX_AGE: Duration = Duration::from_secs(2);

pub struct Prefetch {
    /// The sources that states are likely to ask about, in that order.
    expected: Vec<FileName>,
    /// The index in `expected` at which the last request began.
    position: usize,
    /// How many files the next request asks about. It is small while states keep making changes,
    /// as each change clears the cache.
    batch_size: usize,
    responses: Vec<(FileName, worker_response::Body)>,
    /// No cached response is from before this.
    oldest: Instant,
}

impl Default for Prefetch {
    fn default() -> Self {
        Self {
            expected: Vec::new(),
            position: 0,
            batch_size: FILES_AT_ONCE,
            responses: Vec::new(),
            oldest: Instant::now(),
        }
    }
}

impl Prefetch {
    /// Adds sources that states are likely to ask about.
    pub fn expect(&mut self, names: impl Iterator<Item = FileName>) {
        // Long names are left out, so that a request stays within its size limit.
        self.expected.extend(names.filter(|name| name.saltenv.len() + name.path.len() < 1024));
    }

    /// Call it before a retry and before any change, since on the master's host a state may change
    /// `file_roots`.
    pub fn clear(&mut self) {
        self.responses.clear();
        self.batch_size = 1;
    }

    /// The facts about a file on the master, or `None` if there is no such file.
    pub fn find(&mut self, minion: &MinionContext, name: &FileName) -> Result<Option<FileFacts>> {
        if self.oldest.elapsed() > MAX_AGE || self.responses.len() > 4 * FILES_AT_ONCE {
            self.responses.clear();
            self.oldest = Instant::now();
        }
        if self.cached(name).is_none() {
            self.request_batch(minion, name)?;
        }
        match self.cached(name).ok_or_else(unexpected)? {
            worker_response::Body::File(facts) => Ok(Some(facts.clone())),
            worker_response::Body::Error(reason) => Err(reason.as_str().into()),
            _ => Ok(None),
        }
    }

    fn cached(&self, name: &FileName) -> Option<&worker_response::Body> {
        self.responses.iter().find(|(cached, _)| cached == name).map(|(_, response)| response)
    }

    /// Asks about `name`, and about the sources that are expected after it.
    fn request_batch(&mut self, minion: &MinionContext, name: &FileName) -> Result<()> {
        let mut names = vec![name.clone()];
        let mut positions = (self.position..self.expected.len()).chain(0..self.position);
        if let Some(position) = positions.find(|position| self.expected[*position] == *name) {
            self.position = position;
            names.extend(self.expected[position..].iter().take(self.batch_size).skip(1).cloned());
        }
        let request = worker_request::Body::FindFiles(FindFiles { names: names.clone() });
        let worker_response::Body::Findings(found) =
            MasterClient::open(minion)?.request(request)?
        else {
            return Err(unexpected());
        };
        let responses = names.into_iter().zip(found.answers);
        self.responses
            .extend(responses.filter_map(|(name, response)| Some((name, response.body?))));
        self.batch_size = FILES_AT_ONCE.min(4 * self.batch_size);
        Ok(())
    }
}
