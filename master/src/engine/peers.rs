//! What the engine takes in from other masters' commits, and what it tells them in its own.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use brine_ledger::records::{Changes, EventPage, Memo, News, Printed};
use brine_ledger::{Effect, Notice};
use brine_messages::limits::KIB;
use brine_messages::v1::RunOutput;
use brine_messages::{Jid, MinionId};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::TryRecvError;

use super::effects::Noted;
use super::events::EventLog;
use super::turn::Core;

/// A piece of output up to this size goes in the memo, which saves each listener a read.
const SHORT_OUTPUT: u64 = 2 * KIB as u64;

#[derive(Default)]
pub struct Peers {
    /// These three are of the current turn's news.
    pub changed_jobs: BTreeSet<Jid>,
    pages: Vec<EventPage>,
    printed: VecDeque<Printed>,

    /// Connections that want a link which another master holds. Each waits a few seconds at most.
    waiting: Vec<(MinionId, oneshot::Sender<()>)>,
    unsent_probes: Vec<String>,
    /// Links of this master that another has asked about.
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

    pub fn take_unpublished(&mut self) -> (Vec<EventPage>, VecDeque<Printed>) {
        (std::mem::take(&mut self.pages), std::mem::take(&mut self.printed))
    }

    pub fn take_memo(&mut self, effects: &[Noted]) -> Memo {
        let mut memo = Memo { probes: std::mem::take(&mut self.unsent_probes), ..Memo::default() };
        self.waiting.retain(|(_, answered)| !answered.is_closed());
        self.probed.retain(|minion, answer| {
            let answer = answer.try_recv();
            memo.answers.extend(answer.is_ok().then(|| minion.to_string()));
            answer == Err(TryRecvError::Empty)
        });
        for (after, effect) in effects {
            if let Effect::Announce(Notice::Output(output)) = effect {
                let output = match output.next - output.position {
                    ..=SHORT_OUTPUT => output.clone(),
                    _ => RunOutput { chunks: Vec::new(), ..output.clone() },
                };
                memo.printed.push(Printed { after: *after, output });
            }
        }
        memo
    }
}

impl Core {
    pub(super) fn catch_up(&mut self, news: News) {
        self.ledger.catch_up(&news);
        self.ledger.keep_jobs(self.backups.in_progress());
        news.commits.into_iter().for_each(|changes| self.adopt(changes));
    }

    fn adopt(&mut self, changes: Changes) {
        if !changes.is_routine() {
            self.worked_at = Some(Instant::now());
        }
        if self.keys.adopt(&changes) {
            self.context.keys_changed.send_replace(());
        }
        if !changes.api_tokens.is_empty() {
            self.api_tokens.adopt(&changes.api_tokens);
            self.context.holders.send_replace(self.api_tokens.holders(&self.context.config));
        }
        self.grains.0.adopt(&changes.grains);
        self.mine.adopt(&changes.mine);
        if let Some(meta) = changes.meta {
            self.events = EventLog::after(meta.last_event);
        }

        let (peers, Memo { printed, probes, answers, .. }) = (&mut self.peers, changes.memo);
        peers.changed_jobs.extend(changes.job_states.iter().map(|(jid, _)| *jid));
        peers.pages.extend(changes.events);
        peers.printed.extend(printed);
        for minion in probes.iter().filter_map(|minion| minion.parse().ok()) {
            if let Some(link) = self.ledger.link_of(&minion).and_then(|id| self.links.get(&id)) {
                peers.probed.insert(minion, link.outbox.probe());
            }
        }
        let is_answered = |(minion, _): &mut (MinionId, _)| answers.contains(&minion.to_string());
        for (_, answered) in peers.waiting.extract_if(.., is_answered) {
            let _ = answered.send(());
        }
    }
}
