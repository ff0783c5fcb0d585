//! Encodes a commit for the log that the other masters read, and the keyed records that share the
//! table `brine.records`.

use std::str::FromStr;
use std::sync::Arc;

use brine_ledger::records::{
    Changes, DataKind, EventPage, JobSpec, JobState, Meta, PeerMessages, RunRecord, RunWrite,
    Snapshot, Timeline,
};
use bytes::Bytes;
use prost::Message;

use crate::{Result, StoreError};

#[derive(Message)]
pub struct Entry {
    #[prost(message, optional, tag = "1")]
    meta: Option<Meta>,
    #[prost(message, repeated, tag = "2")]
    jobs: Vec<Job>,
    #[prost(message, repeated, tag = "3")]
    runs: Vec<Run>,
    #[prost(message, repeated, tag = "4")]
    pub records: Vec<Record>,
    #[prost(message, repeated, tag = "5")]
    events: Vec<EventPage>,
    #[prost(message, required, tag = "6")]
    pub peer_messages: PeerMessages,
}

/// Either a new job's `spec`, or a job's new `state`.
#[derive(Message)]
struct Job {
    #[prost(string, tag = "1")]
    jid: String,
    #[prost(message, optional, tag = "2")]
    spec: Option<JobSpec>,
    #[prost(message, optional, tag = "3")]
    state: Option<JobState>,
}

#[derive(Message)]
struct Run {
    #[prost(string, tag = "1")]
    jid: String,
    #[prost(string, tag = "2")]
    minion: String,
    #[prost(message, required, tag = "3")]
    record: RunRecord,
}

/// A row of `brine.records`.
#[derive(Clone, Message)]
pub struct Record {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    /// `None` deletes the row.
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub value: Option<Bytes>,
}

pub fn parse<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| StoreError::Damaged(format!("a row has the name {text:.80}")))
}

pub fn decode<M: Message + Default>(bytes: impl bytes::Buf) -> Result<M> {
    M::decode(bytes).map_err(|error| StoreError::Damaged(format!("in a row, {error}")))
}

fn records<'a, M: Message>(
    kind: &'a str,
    writes: &'a [(impl ToString, Option<M>)],
) -> impl Iterator<Item = Record> + 'a {
    writes.iter().map(move |(name, value)| Record {
        kind: kind.into(),
        name: name.to_string(),
        value: value.as_ref().map(|value| value.encode_to_vec().into()),
    })
}

impl Record {
    fn read<K: FromStr, M: Message + Default>(self) -> Result<(K, Option<M>)> {
        Ok((parse(&self.name)?, self.value.map(decode).transpose()?))
    }

    pub fn add_to(self, changes: &mut Changes) -> Result<()> {
        match self.kind.as_str() {
            "timeline" => changes.timeline = self.read::<String, Timeline>()?.1,
            "revocation" => changes.revocations.push(self.read()?),
            "key" => changes.keys.push(self.read()?),
            "token" => changes.tokens.push(self.read()?),
            "api_token" => changes.api_tokens.push(self.read()?),
            // The stored name of a link record.
            "seat" => changes.link_records.push(self.read()?),
            "lease" => changes.leases.push(self.read()?),
            // A kind that is not known here is a newer master's, and this master can do without it.
            name => {
                if let Some(kind) = DataKind::named(name) {
                    changes.minion_data[kind].push(self.read()?);
                }
            }
        }
        Ok(())
    }
}

/// The records of an empty store after these changes.
pub fn snapshot(changes: Changes) -> Snapshot {
    fn present<K, M>(writes: Vec<(K, Option<M>)>) -> Vec<(K, M)> {
        writes.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
    Snapshot {
        timeline: changes.timeline.unwrap_or_default(),
        revocations: present(changes.revocations),
        keys: present(changes.keys),
        tokens: present(changes.tokens),
        api_tokens: present(changes.api_tokens),
        minion_data: changes.minion_data.map(present),
        link_records: present(changes.link_records),
        leases: present(changes.leases),
        ..Snapshot::default()
    }
}

impl Entry {
    pub fn of(changes: &Changes) -> Self {
        let new_jobs =
            changes.new_jobs.iter().map(|(jid, spec)| (jid, Some((**spec).clone()), None));
        let states = changes.job_states.iter().map(|(jid, state)| (jid, None, Some(state.clone())));
        let run = |RunWrite { jid, minion, record, .. }: &RunWrite| Run {
            jid: jid.to_string(),
            minion: minion.to_string(),
            record: record.for_peers(),
        };
        let timeline = Vec::from_iter(changes.timeline.clone().map(|it| ("", Some(it))));
        let minion_data = DataKind::ALL
            .into_iter()
            .flat_map(|kind| records(kind.name(), &changes.minion_data[kind]));
        Self {
            meta: changes.meta,
            jobs: (new_jobs.chain(states))
                .map(|(jid, spec, state)| Job { jid: jid.to_string(), spec, state })
                .collect(),
            runs: changes.runs.iter().map(run).collect(),
            records: records("key", &changes.keys)
                .chain(records("timeline", &timeline))
                .chain(records("revocation", &changes.revocations))
                .chain(records("token", &changes.tokens))
                .chain(records("api_token", &changes.api_tokens))
                .chain(minion_data)
                .chain(records("seat", &changes.link_records))
                .chain(records("lease", &changes.leases))
                .collect(),
            events: changes.events.clone(),
            peer_messages: changes.peer_messages.clone(),
        }
    }

    pub fn into_changes(self) -> Result<Changes> {
        let Self { meta, jobs, runs, records, events, peer_messages } = self;
        let mut changes = Changes { meta, events, peer_messages, ..Changes::default() };
        for Job { jid, spec, state } in jobs {
            let jid = parse(&jid)?;
            changes.new_jobs.extend(spec.map(|spec| (jid, Arc::new(spec))));
            changes.job_states.extend(state.map(|state| (jid, state)));
        }
        for Run { jid, minion, record } in runs {
            let jid = parse(&jid)?;
            let minion = parse(&minion)?;
            changes.runs.push(RunWrite { jid, minion, from: None, record });
        }
        records.into_iter().try_for_each(|record| record.add_to(&mut changes))?;
        Ok(changes)
    }
}
