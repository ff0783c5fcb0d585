//! The messages that masters on one database pass to each other in their commits: probes of links,
//! and output to publish.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use brine_ledger::records::{ChangeFeed, Changes, EventPage, PeerMessages, SharedOutput};
use brine_ledger::{Effect, Notice};
use brine_messages::limits::KIB;
use brine_messages::v1::RunOutput;
use brine_messages::{Jid, MinionId};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;

use super::cycle::Core;
use super::effects::SequencedEffect;
use super::events::EventLog;

/// A piece of output up to this size is sent along in the commit, which saves each master with
/// subscribers a read.
const SHORT_OUTPUT: u64 = 2 * KIB as u64;

#[derive(Default)]
pub struct Peers {
    /// The jobs that other masters have changed since the last cycle. `pages` and `shared_output`
    /// are their events and output, which this master has yet to publish.
    pub changed_jobs: BTreeSet<Jid>,
    pages: Vec<EventPage>,
    shared_output: VecDeque<SharedOutput>,

    /// Connections whose key has a link on another master, waiting for a probe's answer. Each waits
    /// a few seconds at most.
    waiting: Vec<(MinionId, oneshot::Sender<()>)>,
    unsent_probes: Vec<String>,
    /// This master's links that another master has asked it to probe.
    probed: HashMap<MinionId, oneshot::Receiver<()>>,
}

impl Peers {
    /// The receiver fires if the minion answers a heartbeat of the master that holds its link.
    pub fn probe(&mut self, minion: &MinionId) -> oneshot::Receiver<()> {
        let (answered, answer) = oneshot::channel();
        self.waiting.push((minion.clone(), answered));
        self.unsent_probes.push(minion.to_string());
        answer
    }

    pub fn take_unpublished(&mut self) -> (Vec<EventPage>, VecDeque<SharedOutput>) {
        (std::mem::take(&mut self.pages), std::mem::take(&mut self.shared_output))
    }

    pub fn take_messages(&mut self, effects: &[SequencedEffect]) -> PeerMessages {
        let mut peer_messages = PeerMessages {
            probes: std::mem::take(&mut self.unsent_probes),
            ..PeerMessages::default()
        };
        self.waiting.retain(|(_, answered)| !answered.is_closed());
        self.probed.retain(|minion, answer| {
            let answer = answer.try_recv();
            peer_messages.probe_answers.extend(answer.is_ok().then(|| minion.to_string()));
            answer == Err(TryRecvError::Empty)
        });
        for (after, effect) in effects {
            if let Effect::Announce(Notice::Output(output)) = effect {
                let output = match output.next - output.position {
                    ..=SHORT_OUTPUT => output.clone(),
                    _ => RunOutput { chunks: Vec::new(), ..output.clone() },
                };
                peer_messages.shared_output.push(SharedOutput { after: *after, output });
            }
        }
        peer_messages
    }
}

impl Core {
    pub(super) fn catch_up(&mut self, feed: ChangeFeed) {
        self.ledger.catch_up(&feed);
        self.ledger.set_backing_up(self.backups.in_progress());
        feed.commits.into_iter().for_each(|changes| self.apply_remote(changes));
    }

    fn apply_remote(&mut self, changes: Changes) {
        if !changes.is_clock_only() {
            self.worked_at = Some(Instant::now());
        }
        if self.keys.apply_remote(&changes) {
            self.context.keys_changed.send_replace(());
        }
        if !changes.api_tokens.is_empty() {
            self.api_tokens.apply_remote(&changes.api_tokens);
            self.context
                .token_index
                .send_replace(self.api_tokens.token_index(&self.context.config));
        }
        self.grains.0.apply_remote(&changes.grains);
        self.mine.apply_remote(&changes.mine);
        if let Some(meta) = changes.meta {
            self.events = EventLog::after(meta.last_event);
        }

        let (peers, PeerMessages { shared_output, probes, probe_answers, .. }) =
            (&mut self.peers, changes.peer_messages);
        peers.changed_jobs.extend(changes.job_states.iter().map(|(jid, _)| *jid));
        peers.pages.extend(changes.events);
        peers.shared_output.extend(shared_output);
        for minion in probes.iter().filter_map(|minion| minion.parse().ok()) {
            if let Some(link) = self.ledger.link_of(&minion).and_then(|id| self.links.get(&id)) {
                peers.probed.insert(minion, link.outbox.probe());
            }
        }
        let is_answered =
            |(minion, _): &mut (MinionId, _)| probe_answers.contains(&minion.to_string());
        for (_, answered) in peers.waiting.extract_if(.., is_answered) {
            let _ = answered.send(());
        }
    }
}
