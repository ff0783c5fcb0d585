//! Carries out the effects of a commit that has succeeded: messages to minions, log lines and
//! metrics.

use std::time::SystemTime;

use brine_ledger::records::SharedOutput;
use brine_ledger::{Effect, Notice};
use brine_messages::MinionId;
use brine_messages::v1::Status;

use super::context::Context;
use super::event_log::SequencedEffect;
use super::links::Links;

/// Returns the output that the effects announce, for the caller to publish.
pub fn carry_out(
    effects: Vec<SequencedEffect>,
    links: &mut Links,
    context: &Context,
) -> Vec<SharedOutput> {
    let mut outputs = Vec::new();
    let mut due = Vec::new();
    let mut last_offer = None;
    let now = SystemTime::now();
    for SequencedEffect { effect, after } in effects {
        match effect {
            Effect::Send(link, message) => {
                let message = context.secrets.with_secrets(message, &mut last_offer);
                links.send(link, message, &mut due);
            }
            Effect::Close(link) => links.close(link),
            Effect::Announce(Notice::Output(output)) => {
                outputs.push(SharedOutput { after, output })
            }
            Effect::Announce(notice) => {
                context.metrics.count(&notice, now);
                log(&notice)
            }
        }
    }
    context.waker.wake(due);
    outputs
}

fn log(notice: &Notice) {
    match notice {
        Notice::NewJob(..) | Notice::Output(_) => {}
        Notice::Started(jid, minion) => tracing::debug!(%jid, %minion, "the run has started"),
        Notice::Ended(jid, minion, Status::Succeeded) => {
            tracing::debug!(%jid, %minion, status = "succeeded", "the run has ended")
        }
        Notice::Ended(jid, minion, status) => {
            tracing::info!(%jid, %minion, status = status.name(), "the run has ended")
        }
        Notice::Late(jid, minion, status) => {
            tracing::info!(%jid, %minion, status = status.name(), "a lost run has its late outcome")
        }
        Notice::UnknownRunEnded(jid, minion) => {
            tracing::warn!(%jid, %minion, "a run that the master doesn't know has ended")
        }
        Notice::OutputCut(jid, minion) => {
            tracing::warn!(%jid, %minion, "open jobs hold more than keep_jobs_bytes, so the rest of this run's output is dropped")
        }
        Notice::LeaseExpired(master) => {
            tracing::warn!(master, "a master is gone or silent, and has lost its lease")
        }
        Notice::WentBack { witness, lost_runs } => log_going_back(witness.as_ref(), *lost_runs),
        Notice::Up(minion) => tracing::info!(%minion, "up"),
        Notice::Down(minion, reason) => tracing::info!(%minion, reason, "down"),
    }
}

fn log_going_back(witness: Option<&MinionId>, lost_runs: usize) {
    let what = "the store has gone back to an earlier commit, through damage or because a copy was \
                put in its place. The runs that were open in it are lost, and none will start";
    match witness {
        None => tracing::error!(
            lost_runs,
            "the master's own record shows that {what}. Keys and tokens that this master has seen \
             revoked stay revoked"
        ),
        Some(minion) => tracing::error!(
            %minion,
            lost_runs,
            "a minion shows that {what}. The master cannot know which keys and tokens were revoked \
             since: check `brine key -L` and `brine token list`, and revoke them again"
        ),
    }
}
