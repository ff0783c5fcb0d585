//! Asks the master about the sources that come next along with the one that is wanted now, so that
//! states with nothing to do need no round trip of their own.

use std::time::{Duration, Instant};

use brine_exec::Result;
use brine_exec::context::MinionContext;
use brine_exec::master::client::{MasterClient, unexpected};
use brine_messages::limits::FILES_AT_ONCE;
use brine_messages::v1::{FileFacts, FileName, FindFiles, worker_request, worker_response};

/// An older answer is asked for again.
const FRESH: Duration = Duration::from_secs(2);

pub struct Prefetch {
    /// In the order in which they are likely to be wanted.
    expected: Vec<FileName>,
    /// Where the last ask began among those.
    place: usize,
    /// How many to ask about. It is small while states keep making changes.
    reach: usize,
    known: Vec<(FileName, worker_response::Body)>,
    /// No answer among those is from before this.
    asked_at: Instant,
}

impl Default for Prefetch {
    fn default() -> Self {
        let (expected, place, known) = Default::default();
        Self { expected, place, known, reach: FILES_AT_ONCE, asked_at: Instant::now() }
    }
}

impl Prefetch {
    pub fn expect(&mut self, names: impl Iterator<Item = FileName>) {
        // So that an ask stays within its limit.
        self.expected.extend(names.filter(|name| name.saltenv.len() + name.path.len() < 1024));
    }

    /// For when a state does something, as this host may be the master's, or tries again.
    pub fn forget(&mut self) {
        (self.known, self.reach) = (Vec::new(), 1);
    }

    pub fn find(&mut self, minion: &MinionContext, name: &FileName) -> Result<Option<FileFacts>> {
        if self.asked_at.elapsed() > FRESH || self.known.len() > 4 * FILES_AT_ONCE {
            (self.known, self.asked_at) = (Vec::new(), Instant::now());
        }
        if self.told(name).is_none() {
            self.ask(minion, name)?;
        }
        match self.told(name).ok_or_else(unexpected)? {
            worker_response::Body::File(facts) => Ok(Some(facts.clone())),
            worker_response::Body::Error(reason) => Err(reason.as_str().into()),
            _ => Ok(None),
        }
    }

    fn told(&self, name: &FileName) -> Option<&worker_response::Body> {
        self.known.iter().find(|(known, _)| known == name).map(|(_, told)| told)
    }

    fn ask(&mut self, minion: &MinionContext, name: &FileName) -> Result<()> {
        let mut names = vec![name.clone()];
        let mut places = (self.place..self.expected.len()).chain(0..self.place);
        if let Some(place) = places.find(|place| self.expected[*place] == *name) {
            self.place = place;
            names.extend(self.expected[place..].iter().take(self.reach).skip(1).cloned());
        }
        let ask = worker_request::Body::FindFiles(FindFiles { names: names.clone() });
        let worker_response::Body::Findings(found) = MasterClient::open(minion)?.ask(ask)? else {
            return Err(unexpected());
        };
        let answers = names.into_iter().zip(found.answers);
        self.known.extend(answers.filter_map(|(name, told)| Some((name, told.body?))));
        self.reach = FILES_AT_ONCE.min(4 * self.reach);
        Ok(())
    }
}
