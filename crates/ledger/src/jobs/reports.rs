//! Opens and closes a minion's link, and handles the messages that the minion sends on it.

use std::collections::BTreeSet;
use std::time::Duration;

use brine_messages::duration::millis;
use brine_messages::v1::from_master::Body as Reply;
use brine_messages::v1::from_minion::Body;
use brine_messages::v1::{self, Outcome, Status};
use brine_messages::{Jid, limits};
use prost::Message;

use super::minion::{Link, MinionCtx};
use super::{Effect, LinkId, Notice, lost, validation};
use crate::records::{Archive, RunRecord};

const MAX_SPOOLS: usize = 10_000;
const MAX_EPOCH: usize = 256;

enum ReportError<E> {
    /// The minion has broken the protocol, so its link is closed.
    Violation(&'static str),
    Store(E),
}

impl<E> From<E> for ReportError<E> {
    fn from(error: E) -> Self {
        Self::Store(error)
    }
}

fn parse<E>(jid: &str) -> Result<Jid, ReportError<E>> {
    jid.parse().map_err(|_| ReportError::Violation("it sent an invalid jid"))
}

impl MinionCtx<'_> {
    pub fn admit(&mut self, link: LinkId, instance: u64) {
        self.unlink("it has dialled again");
        self.minion.link = Some(Link { id: link, epoch: None });
        self.minion.instance = instance;
        self.mark_link_changed();
    }

    /// Ends the minion's link, whichever master holds it.
    pub fn unlink(&mut self, reason: &str) {
        let was_up = self.minion.is_up();
        match self.minion.remote_link.take() {
            Some(remote_link) => self.take_over(remote_link),
            None if self.minion.link.is_some() => self.close_link(),
            None => return,
        }
        self.mark_link_changed();
        if was_up {
            // The minion counts as silent since its next heartbeat was due, or since now if that is
            // earlier.
            let lost_after = self.shared.settings.lost_after_ms;
            let heartbeat = millis(limits::heartbeat(Duration::from_millis(lost_after)));
            let silent_since = self.shared.clock.min(self.minion.last_heard + heartbeat);
            // The minion keeps any time that its master's absence has added.
            self.minion.lost_at = self.minion.lost_at.max(silent_since + lost_after);
            self.shared.announce(Notice::Down(self.id.clone(), reason.into()));
        }
        self.schedule_all();
    }

    /// Ends the minion's link to this master, if it has one.
    pub fn close_link(&mut self) {
        let Some(link) = self.minion.link.take() else { return };
        self.shared.effects.push(Effect::Close(link.id));
        for jid in self.jids() {
            self.run(jid).spooled = false;
            self.shared.touched_runs.insert((self.id.clone(), jid));
        }
    }

    pub fn receive<A: Archive>(&mut self, message: Body, archive: &A) -> Result<(), A::Error> {
        self.minion.last_heard = self.shared.clock;
        self.minion.last_seen_at_ms = Some(self.shared.wall_ms());
        match self.dispatch(message, archive) {
            Ok(()) => {}
            Err(ReportError::Violation(reason)) => self.unlink(reason),
            Err(ReportError::Store(error)) => return Err(error),
        }
        Ok(())
    }

    fn dispatch<A: Archive>(
        &mut self,
        message: Body,
        archive: &A,
    ) -> Result<(), ReportError<A::Error>> {
        if matches!(message, Body::Hello(_)) == self.minion.is_up() {
            return Err(ReportError::Violation("Hello must come first, and only once"));
        }
        match message {
            Body::Hello(hello) => self.hello(hello, archive)?,
            Body::Heartbeat(_) | Body::Request(_) => {}
            Body::Ready(ready) => self.ready(parse::<A::Error>(&ready.jid)?, ready.extra_grace_ms),
            Body::Answer(answer) => {
                self.answer(parse::<A::Error>(&answer.jid)?, answer.outcome.unwrap_or_default())
            }
            Body::Started(started) => self.started(parse::<A::Error>(&started.jid)?),
            Body::Output(output) => self
                .output(parse::<A::Error>(&output.jid)?, output)
                .map_err(ReportError::<A::Error>::Violation)?,
            Body::Ended(ended) => self.ended(
                parse::<A::Error>(&ended.jid)?,
                ended.outcome.unwrap_or_default(),
                archive,
            )?,
        }
        Ok(())
    }

    fn hello<A: Archive>(
        &mut self,
        hello: v1::Hello,
        archive: &A,
    ) -> Result<(), ReportError<A::Error>> {
        if hello.spools.len() > MAX_SPOOLS || hello.epoch.len() > MAX_EPOCH {
            return Err(ReportError::Violation("its Hello is too large"));
        }
        let listed: BTreeSet<Jid> =
            hello.spools.iter().map(|jid| parse::<A::Error>(jid)).collect::<Result<_, _>>()?;
        if let Some(link) = &mut self.minion.link {
            // A copy, so that the link doesn't keep a read buffer alive.
            link.epoch = Some(hello.epoch.to_vec().into());
        }
        self.minion.grace = 0;
        self.mark_link_changed();
        self.shared.announce(Notice::Up(self.id.clone()));
        self.send_receipt();

        for jid in &listed {
            self.resume_spool(*jid, archive)?;
        }
        // Collect these first: ending one run can offer the next in the slot queue, which must not
        // be offered twice.
        let unlisted: Vec<Jid> = self
            .jids()
            .into_iter()
            .filter(|jid| !listed.contains(jid) && !self.minion.slot_queue.contains(jid))
            .collect();
        for jid in unlisted {
            let record = &self.run(jid).record;
            match record.status() {
                Status::Queued => self.offer(jid),
                // The epoch is unchanged, so no spool has vanished, and the Start never arrived
                // (rule 3).
                Status::Starting if record.epoch == hello.epoch => self.requeue(jid),
                status if status.is_open() => {
                    let reason = "The minion no longer knows the run, as its host rebooted or its journal was removed.";
                    self.end(jid, lost(status, reason));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Handles a spool that the Hello lists: tells the minion from where to send its output, or
    /// that none is wanted.
    fn resume_spool<A: Archive>(&mut self, jid: Jid, archive: &A) -> Result<(), A::Error> {
        let record = match self.minion.runs.get(&jid) {
            Some(run) => Some(run.record.clone()),
            None => archive.run(jid, self.id)?,
        };
        if self.status(jid).is_none()
            && let Some(record) = record.as_ref().filter(|record| record.awaits_report())
            && self.shared.fetch_job(jid, archive)?
        {
            self.load_run(jid, record.clone(), true);
        }
        let Some(run) = self.minion.runs.get_mut(&jid).filter(|run| run.record.awaits_report())
        else {
            self.send(Reply::Resume(v1::Resume {
                jid: jid.to_string(),
                cursor: 0,
                skip_output: true,
            }));
            if let Some(record) = record
                && self.was_cancelled_as_unstarted(jid, record, archive)?
            {
                self.send(Reply::Cancel(v1::Cancel { jid: jid.to_string() }));
            }
            return Ok(());
        };
        run.spooled = true;
        let cursor = run.record.cursor;
        if run.record.status() == Status::Queued {
            self.mark_starting(jid);
        }
        self.schedule(jid);
        self.send(Reply::Resume(v1::Resume { jid: jid.to_string(), cursor, skip_output: false }));
        // A cancel is sent again on every link (rule 6).
        if self.cancelled_by(jid).is_some() {
            self.send(Reply::Cancel(v1::Cancel { jid: jid.to_string() }));
        }
        Ok(())
    }

    /// A store that has gone back can end a run as never started while it is really going on. A
    /// cancel must still reach it (rule 6).
    fn was_cancelled_as_unstarted<A: Archive>(
        &self,
        jid: Jid,
        record: RunRecord,
        archive: &A,
    ) -> Result<bool, A::Error> {
        if record.outcome.is_none_or(|outcome| outcome.ran != Some(false)) {
            return Ok(false);
        }
        let of_job = match self.shared.jobs.get(&jid) {
            Some(job) => job.state.cancelled_by.clone(),
            None => archive.job(jid)?.and_then(|(_, state)| state.cancelled_by),
        };
        Ok(record.cancelled_by.or(of_job).is_some())
    }

    /// Whether the minion was told to start this run, and has yet to report its end.
    fn is_in_flight(&self, jid: Jid) -> bool {
        self.minion.runs.get(&jid).is_some_and(|run| run.spooled && run.record.awaits_report())
    }

    fn answer(&mut self, jid: Jid, outcome: Outcome) {
        if self.is_offered(jid) {
            let now = self.shared.wall_ms();
            self.change(jid).started_at_ms = Some(now);
            self.end(jid, validation::validate_outcome(outcome, Status::Queued, None));
        }
    }

    fn started(&mut self, jid: Jid) {
        if self.status(jid) == Some(Status::Starting) {
            self.change_visibly(jid, 0);
            self.set_status(jid, Status::Running);
            self.shared.announce(Notice::Started(jid, self.id.clone()));
        }
    }

    fn output(&mut self, jid: Jid, output: v1::Output) -> Result<(), &'static str> {
        let v1::Output { cursor, next, chunks, .. } = output;
        if self.is_in_flight(jid) {
            if cursor != self.run(jid).record.cursor || next <= cursor {
                return Err("its output does not go on from what is stored");
            }
            self.take_output(jid, chunks)?;
            self.change(jid).cursor = next;
        }
        self.send(Reply::Stored(v1::Stored { jid: jid.to_string(), cursor: next }));
        Ok(())
    }

    /// Handles Ended. The Ack is an effect of the commit that stores the outcome, so it is sent
    /// only after the sync (rule 5).
    fn ended<A: Archive>(
        &mut self,
        jid: Jid,
        outcome: Outcome,
        archive: &A,
    ) -> Result<(), A::Error> {
        if self.is_in_flight(jid) {
            let record = &self.run(jid).record;
            let known_to_run = record.outcome.as_ref().is_some_and(|lost| lost.ran == Some(true));
            let status = record.status();
            let known = if known_to_run { Status::Running } else { record.status() };
            let mut outcome = validation::validate_outcome(outcome, known, self.cancelled_by(jid));
            self.close_output(jid, &mut outcome);
            if status == Status::Lost {
                self.shared.announce(Notice::Late(jid, self.id.clone(), outcome.status()));
                v1::Count::add(&mut self.shared.change_job(jid).late_counts, outcome.status());
                let size = outcome.encoded_len() as u64;
                self.change_visibly(jid, size).late = Some(outcome);
            } else {
                self.end(jid, outcome);
            }
        } else if self.status(jid).is_none() && archive.run(jid, self.id)?.is_none() {
            self.shared.announce(Notice::UnknownRunEnded(jid, self.id.clone()));
        }
        // After the Ack the minion deletes its spool, and then only the receipt shows that the run
        // took place (rule 17).
        self.send_receipt();
        self.send(Reply::Ack(v1::Ack { jid: jid.to_string() }));
        Ok(())
    }
}
