//! The messages that masters on one database pass to each other in their commits: probes of links,
//! and output to publish.

use std::collections::{BTreeSet, HashMap, VecDeque};

use brine_ledger::records::{Changes, EventPage, PeerMessages, SharedOutput};
use brine_ledger::{Effect, Ledger, Notice};
use brine_messages::limits::KIB;
use brine_messages::v1::RunOutput;
use brine_messages::{Jid, MinionId};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;

use super::event_log::SequencedEffect;
use super::links::Links;

/// A piece of output up to this size is sent along in the commit, which saves each master with
/// subscribers a read.
const SHORT_OUTPUT: u64 = 2 * KIB as u64;

#[derive(Default)]
pub struct Peers {
    /// The jobs that other masters have changed since the last cycle. `pages` and `shared_output`
    /// are their events and output, which this master has yet to publish.
    changed_jobs: BTreeSet<Jid>,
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

    /// Takes in the events, output and probes of another master's commit.
    pub fn receive(&mut self, changes: Changes, ledger: &Ledger, links: &Links) {
        let PeerMessages { shared_output, probes, probe_answers, .. } = changes.peer_messages;
        self.changed_jobs.extend(changes.job_states.iter().map(|(jid, _)| *jid));
        self.pages.extend(changes.events);
        self.shared_output.extend(shared_output);
        for minion in probes.iter().filter_map(|minion| minion.parse().ok()) {
            if let Some(answer) = ledger.link_of(&minion).and_then(|link| links.probe(link)) {
                self.probed.insert(minion, answer);
            }
        }
        let is_answered =
            |(minion, _): &mut (MinionId, _)| probe_answers.contains(&minion.to_string());
        for (_, answered) in self.waiting.extract_if(.., is_answered) {
            let _ = answered.send(());
        }
    }

    pub fn take_changed_jobs(&mut self) -> BTreeSet<Jid> {
        std::mem::take(&mut self.changed_jobs)
    }

    pub fn take_unpublished(&mut self) -> (Vec<EventPage>, VecDeque<SharedOutput>) {
        (std::mem::take(&mut self.pages), std::mem::take(&mut self.shared_output))
    }

    /// What this master's next commit is to tell the others.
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
        for SequencedEffect { effect, after } in effects {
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
