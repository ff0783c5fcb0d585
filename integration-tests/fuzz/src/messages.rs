//! Fuzzes the messages: any sequence of them either fails to decode, or is handled without harm by
//! the ledger and the journal.
//!
//! Each piece of the input is a message, after one byte that tells its sender.

use brine_ledger::in_memory::MemoryStore;
use brine_ledger::records::JobSpec;
use brine_ledger::{Ledger, LinkId, Settings};
use brine_messages::MinionId;
use brine_messages::v1::{
    self, Chunk, FromMaster, FromMinion, Outcome, Status, Stream, Value, from_master, from_minion,
};
use brine_minion::journal::Journal;
use prost::Message;

use crate::spool::{InMemory, jid};
use crate::{join, pieces};

/// A ledger with one job, which is queued for the minion that sends the messages and for a second
/// minion.
struct Master {
    ledger: Ledger,
    store: MemoryStore,
    minions: [MinionId; 2],
    link: u64,
}

impl Master {
    fn new() -> Self {
        let store = MemoryStore::default();
        let minions = ["m1", "m2"].map(|id| id.parse().unwrap());
        let settings = Settings {
            lost_after_ms: 1000,
            max_runs: 1,
            max_loaded_bytes: 0,
            receipt_key: [0; 32],
            term_id: 1,
        };
        let mut ledger = Ledger::new(settings, &mut store.snapshot(), 1);
        let spec = JobSpec {
            delivery_wait_ms: u32::MAX.into(),
            deadline_ms: Some(500),
            ..JobSpec::default()
        };
        assert_eq!(ledger.submit(spec, &minions, &[]), jid());
        let mut master = Self { ledger, store, minions, link: 0 };
        master.commit();
        master
    }

    fn receive(&mut self, message: from_minion::Body) {
        let minion = &self.minions[0];
        if matches!(message, from_minion::Body::Hello(_)) {
            self.link += 1;
            self.ledger.admit(minion, LinkId(self.link), 0);
        }
        self.ledger.advance(1000, 1);
        self.ledger.receive(minion, LinkId(self.link), message, &self.store).unwrap();
        let before = self.store.runs.clone();
        self.commit();

        let [own, other] = self.minions.clone().map(|minion| (jid(), minion));
        assert!(self.store.runs.len() == 2 && self.store.runs[&other] == before[&other]);
        let old = &before[&own];
        let new = &self.store.runs[&own];
        for (old, new) in [(&old.outcome, &new.outcome), (&old.late, &new.late)] {
            // Compare as bytes, since a value may hold NaN.
            let bytes = |outcome: &Option<Outcome>| outcome.as_ref().map(Outcome::encode_to_vec);
            assert!(old.is_none() || bytes(old) == bytes(new), "an outcome has changed");
            let Some(outcome) = new else { continue };
            assert!(outcome.status().allows(outcome.ran));
            assert_eq!(outcome.reason.is_empty(), outcome.status() == Status::Succeeded);
        }
    }

    fn commit(&mut self) {
        self.ledger.expire();
        self.store.commit(&self.ledger.take_commit().changes);
    }
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Option<M> {
    let message = M::decode(bytes).ok()?;
    let encoded = message.encode_to_vec();
    assert_eq!(M::decode(&*encoded).unwrap().encode_to_vec(), encoded);
    Some(message)
}

pub fn check(bytes: &[u8]) -> usize {
    let mut master = Master::new();
    let spools = &mut InMemory(None);
    let mut journal = Journal::new(String::new(), spools);
    journal.linked(1000, spools);
    let mut take = |piece: &[u8]| {
        let (sender, bytes) = piece.split_first()?;
        match sender % 5 {
            0 => master.receive(decode::<FromMinion>(bytes)?.body?),
            1 => {
                journal.receive(1, decode::<FromMaster>(bytes)?.body?);
                journal.poll(1, spools);
                while journal.next_report(spools).is_some() {}
            }
            2 => drop(decode::<v1::Request>(bytes)?),
            3 => drop(decode::<v1::Enroll>(bytes)?.minion.parse::<MinionId>()),
            _ => drop(decode::<v1::Admission>(bytes)?),
        }
        Some(())
    };
    pieces(bytes).filter_map(&mut take).count()
}

pub fn sample() -> Vec<u8> {
    use {from_master::Body as Down, from_minion::Body as Up};
    let jid = || jid().to_string();
    let value = Some(Value::map([("a", vec![Value::output(Stream::Stdout), 1.into()].into())]));
    let outcome = Some(Outcome { value, ..Outcome::new(Status::Failed, Some(true), "why") });
    let words = ["echo 'a b'", "env={A: [1, 2]}", "timeout=1.5", "umask=022", "python_shell=False"];
    let submit = v1::Submit { request_id: "r".into(), ..v1::Submit::new("m*", "cmd.run", words) };
    let up = [
        Up::Hello(v1::Hello { epoch: "e".into(), spools: Vec::new(), ..Default::default() }),
        Up::Ready(v1::Ready { jid: jid(), extra_grace_ms: 1 }),
        Up::Started(v1::Started { jid: jid() }),
        Up::Hello(v1::Hello { epoch: "e".into(), spools: vec![jid()], ..Default::default() }),
        Up::Output(v1::Output {
            jid: jid(),
            cursor: 0,
            next: 9,
            chunks: vec![Chunk::of(Stream::Stdout, "a")],
        }),
        Up::Ended(v1::Ended { jid: jid(), outcome: outcome.clone() }),
        Up::Answer(v1::Answer { jid: jid(), outcome }),
    ];
    let down = [
        Down::Offer(v1::Offer { jid: jid(), call: submit.call.clone(), module: None }),
        Down::Start(v1::Start { jid: jid(), deadline_ms: Some(9), max_output: 9 }),
        Down::Resume(v1::Resume { jid: jid(), cursor: 3, skip_output: false }),
        Down::Stored(v1::Stored { jid: jid(), cursor: 4 }),
        Down::Cancel(v1::Cancel { jid: jid() }),
        Down::Ack(v1::Ack { jid: jid() }),
    ];
    let request = v1::Request {
        id: 1,
        protocol: 1,
        body: Some(v1::request::Body::Submit(submit)),
        ..Default::default()
    };
    let enroll = v1::Enroll { protocol: 1, minion: "m1".into(), ..Default::default() };
    let up = up.map(|body| (0, FromMinion { body: Some(body) }.encode_to_vec()));
    let down = down.map(|body| (1, FromMaster { body: Some(body) }.encode_to_vec()));
    let all = up
        .into_iter()
        .chain(down)
        .chain([(2, request.encode_to_vec()), (3, enroll.encode_to_vec())]);
    join(all.map(|(sender, bytes)| [vec![sender], bytes].concat()))
}
