//! Whatever bytes a dead supervisor's spool holds, the journal reports the run's output in order,
//! and then exactly one outcome.

use std::io::ErrorKind;

use brine_exec::spec::Deadline;
use brine_exec::spool::{self, FORMAT, Opened, Pid, Record, Spools, Started};
use brine_messages::Jid;
use brine_messages::v1::from_minion::Body;
use brine_messages::v1::{self, Chunk, Outcome, Status, Stream, from_master};
use brine_minion::journal::{Action, Journal};

use crate::{join, pieces};

/// A minion's spools in memory: the bytes of one spool, or none.
pub(crate) struct InMemory(pub Option<Vec<u8>>);

pub(crate) fn jid() -> Jid {
    Jid::from_unix_micros(1)
}

impl Spools for InMemory {
    fn list(&mut self) -> Vec<Jid> {
        self.0.iter().map(|_| jid()).collect()
    }

    fn epoch(&mut self) -> Vec<u8> {
        Vec::new()
    }

    fn is_locked(&mut self, _: Jid) -> bool {
        false
    }

    fn read(&mut self, _: Jid, offset: u64) -> Option<(Record, u64)> {
        let bytes = self.0.as_ref()?;
        let read_exact_at = |buffer: &mut [u8], at: u64| {
            let part = bytes.get(at as usize..).and_then(|rest| rest.get(..buffer.len()));
            buffer.copy_from_slice(part.ok_or(ErrorKind::UnexpectedEof)?);
            Ok(())
        };
        spool::read(read_exact_at, offset)
    }
}

/// Has a journal recover the spool, and returns the number of reports that it makes.
fn replay(spool: Vec<u8>) -> usize {
    let (size, spools) = (spool.len() as u64, &mut InMemory(Some(spool)));
    let mut journal = Journal::new("boot".into(), spools);
    journal.linked(60_000, spools);
    journal.receive(
        0,
        from_master::Body::Resume(v1::Resume { jid: jid().to_string(), ..Default::default() }),
    );
    let (mut cursor, mut reports) = (0, 0);
    for _ in 0..size + 3 {
        journal.poll(0, spools);
        if journal.take_actions().iter().any(|action| matches!(action, Action::Sweep { .. })) {
            journal.swept(jid(), Vec::new());
        }
        while let Some(report) = journal.next_report(spools) {
            reports += 1;
            match report {
                Body::Output(output) => {
                    assert!(output.cursor == cursor && (cursor + 1..=size).contains(&output.next));
                    cursor = output.next;
                }
                Body::Ended(_) => {
                    assert_eq!(journal.next_report(spools), None);
                    return reports;
                }
                _ => {}
            }
        }
    }
    panic!("the run gets no outcome");
}

pub fn check(bytes: &[u8]) -> usize {
    // Random bytes never pass a checksum, so they are also tried as the bodies of records.
    let frame = |body: &[u8]| {
        [&(body.len() as u32).to_le_bytes(), &crc32fast::hash(body).to_le_bytes(), body].concat()
    };
    let framed: Vec<u8> = pieces(bytes).flat_map(frame).collect();
    let torn = [&framed[..framed.len() / 2], bytes].concat();
    replay(bytes.into()) + replay(torn) + replay(framed)
}

pub fn sample() -> Vec<u8> {
    let (pid, deadline) =
        (Pid { pid: 7, start_time: 9 }, Some(Deadline { at_ms: 5, length_ms: 4 }));
    let records = [
        Record::Opened(Opened {
            extra_grace_ms: 0,
            cgroups: None,
            format: FORMAT,
            boot_id: "boot".into(),
            run: "r".into(),
            deadline,
            returns: 3,
        }),
        Record::Supervisor(pid),
        Record::Started(Started { command: pid, pipes: vec![1, 2] }),
        Record::Output(Chunk::of(Stream::Stderr, "text")),
        Record::Overflow(()),
        Record::Output(Chunk::missing(12)),
        Record::Ended(Outcome::new(Status::Failed, Some(true), "why")),
    ];
    join(records.iter().map(|record| spool::encode(record)[8..].into()))
}
