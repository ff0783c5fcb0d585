//! All records of one job in one log, so that a commit for 10,000 runs is one write.
//!
//! The log is part of the job's [`Head`] in sled while it is small, and a numbered file after that.
//! Its first entry is the job's spec. A run's later record replaces its earlier one, and the log
//! is written anew once most of it is outdated. An entry is:
//!
//! ```text
//! CRC-32 of the rest (u32 LE), kind (u8), status (u8), length of the id (u8),
//! change (u64 LE), length of the data (u32 LE), minion id, data
//! ```

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek};
use std::ops::Bound;

use brine_ledger::records::{JobSpec, JobState, RunRecord};
use brine_messages::MinionId;
use brine_messages::limits::{KIB, MIB};
use brine_messages::v1::Status;
use bytes::{Buf, BufMut, Bytes};
use prost::Message;

use super::disk::{Disk, Draft, Numbered};
use crate::{Result, StoreError};

const HEADER: usize = 19;
/// A longer log goes to a file.
const IN_SLED: usize = 32 * KIB;
/// How far the outdated part of a file may outgrow the rest, while its job is open and afterwards.
const SLACK: [u64; 2] = [8 * MIB as u64, IN_SLED as u64];
/// On top of that, for each run: the records of an ordinary one, which its job's `bytes` count.
const SLACK_A_RUN: u64 = 300;

const SPEC: u8 = 1;
const RUN: u8 = 2;
/// More of a run's output log. With no data, that log has moved to a file of its own.
const OUTPUT: u8 = 3;

#[derive(Clone, PartialEq, Message)]
pub struct Head {
    #[prost(message, required, tag = "1")]
    pub state: JobState,
    #[prost(string, tag = "2")]
    pub request_id: String,
    /// Empty if it is in a file.
    #[prost(bytes = "bytes", tag = "3")]
    log: Bytes,
    #[prost(uint64, optional, tag = "4")]
    pub file: Option<u64>,
    /// How much of that file counts.
    #[prost(uint64, tag = "5")]
    length: u64,
    /// Why the job was given up while it was open. Its log is then never read again.
    #[prost(string, optional, tag = "6")]
    damage: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct Header {
    kind: u8,
    status: u8,
    id_length: u8,
    change: u64,
    data_length: u32,
}

impl Header {
    fn parse(bytes: &[u8; HEADER]) -> Self {
        let mut rest = &bytes[4..];
        Self {
            kind: rest.get_u8(),
            status: rest.get_u8(),
            id_length: rest.get_u8(),
            change: rest.get_u64_le(),
            data_length: rest.get_u32_le(),
        }
    }

    fn size(&self) -> u64 {
        HEADER as u64 + u64::from(self.id_length) + u64::from(self.data_length)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    at: u64,
    header: Header,
}

#[derive(Default)]
struct Slot {
    record: Option<Entry>,
    output: Vec<Entry>,
}

/// A log, and where in it each run is.
#[derive(Default)]
pub struct JobLog {
    pub state: JobState,
    request_id: String,
    file: Option<Numbered>,
    in_file: u64,
    /// What follows the part that is in the file.
    tail: Vec<u8>,
    slots: BTreeMap<MinionId, Slot>,
    changes: BTreeMap<u64, MinionId>,
    /// Bytes that a rewrite would save.
    outdated: u64,
}

impl Head {
    /// Reads no run.
    pub fn spec(self, disk: &Disk) -> Result<JobSpec> {
        JobLog::unindexed(self, disk)?.spec()
    }

    /// With its open runs counted as lost.
    pub fn given_up(mut self, cause: &StoreError) -> Self {
        let open = self.state.counts.iter().filter(|count| count.status().is_open());
        for count in Vec::from_iter(open.cloned()) {
            (0..count.runs).for_each(|_| self.state.recount(Some(count.status()), Status::Lost));
        }
        let cause = match cause {
            StoreError::Damaged(what) => what.clone(),
            other => other.to_string(),
        };
        let damage = format!("{cause}, so this job was given up: its open runs are lost");
        Self { damage: Some(damage), ..self }
    }
}

impl JobLog {
    pub fn new(spec: &JobSpec) -> Self {
        let mut log = Self { request_id: spec.request_id.clone(), ..Self::default() };
        log.add(Header { kind: SPEC, ..Header::default() }, None, &spec.encode_to_vec());
        log
    }

    fn unindexed(head: Head, disk: &Disk) -> Result<Self> {
        if let Some(damage) = head.damage {
            return Err(StoreError::Damaged(damage));
        }
        Ok(Self {
            state: head.state,
            request_id: head.request_id,
            file: head.file.map(|number| disk.open_file(number)).transpose()?,
            in_file: head.length,
            tail: head.log.into(),
            ..Self::default()
        })
    }

    pub fn open(head: Head, disk: &Disk) -> Result<Self> {
        let mut log = Self::unindexed(head, disk)?;
        let indexed = match log.file.clone() {
            Some(it) => log.index(BufReader::new(&*it.file)),
            None => log.index(io::Cursor::new(log.tail.clone())),
        };
        indexed.ok_or_else(|| log.damaged())?;
        Ok(log)
    }

    /// Indexing reads no checksums, and a record whose id is damaged lets the run's earlier record
    /// count again. That shows as statuses which do not add up to the job's.
    pub fn check_counts(self) -> Result<Self> {
        let mut counted = JobState::default();
        let statuses = self.slots.keys().filter_map(|minion| self.status(minion));
        statuses.for_each(|status| counted.recount(None, status));
        if counted.counts == self.state.counts { Ok(self) } else { Err(self.damaged()) }
    }

    /// Checks every entry that still counts.
    pub fn verify(&self) -> Result<()> {
        let of_runs = self.slots.values().flat_map(|slot| slot.record.iter().chain(&slot.output));
        of_runs.chain([&self.first()?]).try_for_each(|entry| self.data(*entry).map(drop))
    }

    fn index(&mut self, mut from: impl Read + Seek) -> Option<()> {
        let (mut at, mut fixed, mut id) = (0, [0; HEADER], [0; 255]);
        while at < self.length() {
            from.read_exact(&mut fixed).ok()?;
            let header = Header::parse(&fixed);
            let id = &mut id[..header.id_length.into()];
            from.read_exact(id).ok()?;
            from.seek_relative(header.data_length.into()).ok()?;
            if at > 0 {
                let minion = str::from_utf8(id).ok()?.parse().ok()?;
                [RUN, OUTPUT].contains(&header.kind).then_some(())?;
                self.note(&minion, Entry { at, header });
            }
            at += header.size();
        }
        (at == self.length()).then_some(())
    }

    fn note(&mut self, minion: &MinionId, entry: Entry) {
        let slot = self.slots.entry(minion.clone()).or_default();
        match entry.header {
            Header { kind: RUN, change, .. } => {
                let old = slot.record.replace(entry).map(|old| old.header);
                self.outdated += old.map_or(0, |old| old.size());
                let old_change = old.map_or(0, |old| old.change);
                if change != old_change {
                    self.changes.remove(&old_change);
                    self.changes.insert(change, minion.clone());
                }
            }
            Header { data_length: 0, .. } => {
                // The headers of all pieces but the first count as outdated already.
                for (index, piece) in std::mem::take(&mut slot.output).into_iter().enumerate() {
                    let data_length = u64::from(piece.header.data_length);
                    self.outdated += if index == 0 { piece.header.size() } else { data_length };
                }
                self.outdated += entry.header.size();
            }
            header => {
                if !slot.output.is_empty() {
                    self.outdated += header.size() - u64::from(header.data_length);
                }
                slot.output.push(entry);
            }
        }
    }

    fn add(&mut self, mut header: Header, minion: Option<&MinionId>, data: &[u8]) {
        let (at, start, id) = (self.length(), self.tail.len(), minion.map_or("", MinionId::as_str));
        (header.id_length, header.data_length) = (id.len() as u8, data.len() as u32);
        self.tail.put_slice(&[0, 0, 0, 0, header.kind, header.status, header.id_length]);
        self.tail.put_u64_le(header.change);
        self.tail.put_u32_le(header.data_length);
        self.tail.put_slice(id.as_bytes());
        self.tail.put_slice(data);
        let sum = crc32fast::hash(&self.tail[start + 4..]);
        self.tail[start..start + 4].copy_from_slice(&sum.to_le_bytes());
        minion.inspect(|minion| self.note(minion, Entry { at, header }));
    }

    pub fn add_run(&mut self, minion: &MinionId, record: &RunRecord) {
        let (status, change) = (record.status as u8, record.change);
        let header = Header { kind: RUN, status, change, ..Header::default() };
        self.add(header, Some(minion), &record.encode_to_vec());
    }

    pub fn add_output(&mut self, minion: &MinionId, log: &[u8]) {
        if !log.is_empty() {
            self.add(Header { kind: OUTPUT, ..Header::default() }, Some(minion), log);
        }
    }

    /// For output that goes to a file of its own.
    pub fn take_output(&mut self, minion: &MinionId) -> Result<Option<Vec<u8>>> {
        let output = self.output(minion)?;
        if output.is_some() {
            self.add(Header { kind: OUTPUT, ..Header::default() }, Some(minion), &[]);
        }
        Ok(output)
    }

    /// Writes what has been added, and returns the record that makes it count.
    pub fn seal(&mut self, disk: &Disk, draft: &mut Draft) -> Result<Head> {
        let live = self.length() - self.outdated;
        let slack =
            SLACK[usize::from(!self.state.is_open())] + SLACK_A_RUN * self.slots.len() as u64;
        let is_worn = match self.file {
            None => self.outdated > 0,
            Some(_) => {
                self.outdated > live + slack && disk.dir.require_space(live as usize).is_ok()
            }
        };
        // A damaged log of an ended job stays as it is, so that a late outcome is still stored.
        if is_worn && (self.file.is_none() || self.verify().is_ok()) {
            *self = self.rewritten(disk, draft)?;
        }
        if self.file.is_some() || self.tail.len() > IN_SLED {
            self.spill(disk, draft)?;
        }
        Ok(Head {
            state: self.state.clone(),
            request_id: self.request_id.clone(),
            log: self.tail.clone().into(),
            file: self.file.as_ref().map(|file| file.number),
            length: self.in_file,
            damage: None,
        })
    }

    fn rewritten(&self, disk: &Disk, draft: &mut Draft) -> Result<Self> {
        let (state, request_id) = (self.state.clone(), self.request_id.clone());
        let mut new = Self { state, request_id, ..Self::default() };
        let spec = self.first()?;
        new.add(spec.header, None, &self.data(spec)?);
        for (minion, slot) in &self.slots {
            if let Some(record) = slot.record {
                new.add(record.header, Some(minion), &self.data(record)?);
            }
            new.add_output(minion, &self.joined(&slot.output)?);
            if new.tail.len() > MIB {
                new.spill(disk, draft)?;
            }
        }
        self.file.iter().for_each(|old| draft.discard_file(old.number));
        Ok(new)
    }

    fn spill(&mut self, disk: &Disk, draft: &mut Draft) -> Result<()> {
        let file = self.file.take().map_or_else(|| disk.create_file(draft), Ok)?;
        let (file, tail) = (self.file.insert(file), std::mem::take(&mut self.tail));
        if !tail.is_empty() {
            draft.write(file, &tail, self.in_file)?;
            self.in_file += tail.len() as u64;
        }
        Ok(())
    }

    fn length(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    fn damaged(&self) -> StoreError {
        let in_sled = || StoreError::Damaged(format!("job {} cannot be read", self.request_id));
        self.file.as_ref().map_or_else(in_sled, Numbered::damaged)
    }

    fn read(&self, at: u64, length: u64) -> Result<Vec<u8>> {
        match &self.file {
            _ if at + length > self.length() => Err(self.damaged()),
            Some(file) if at < self.in_file => file.read(at, length as usize),
            _ => Ok(self.tail[(at - self.in_file) as usize..][..length as usize].into()),
        }
    }

    fn data(&self, Entry { at, header }: Entry) -> Result<Vec<u8>> {
        let mut bytes = self.read(at, header.size())?;
        if bytes[..4] != crc32fast::hash(&bytes[4..]).to_le_bytes() {
            return Err(self.damaged());
        }
        bytes.drain(..HEADER + usize::from(header.id_length));
        Ok(bytes)
    }

    fn joined(&self, entries: &[Entry]) -> Result<Vec<u8>> {
        Ok(entries.iter().map(|entry| self.data(*entry)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn decode<M: Message + Default>(&self, entry: Entry) -> Result<M> {
        M::decode(self.data(entry)?.as_slice()).map_err(|_| self.damaged())
    }

    fn first(&self) -> Result<Entry> {
        let fixed = self.read(0, HEADER as u64)?.try_into().map_err(|_| self.damaged())?;
        Ok(Entry { at: 0, header: Header::parse(&fixed) })
    }

    pub fn spec(&self) -> Result<JobSpec> {
        self.decode(self.first()?)
    }

    pub fn status(&self, minion: &MinionId) -> Option<Status> {
        Status::try_from(i32::from(self.slots.get(minion)?.record?.header.status)).ok()
    }

    pub fn run(&self, minion: &MinionId) -> Result<Option<RunRecord>> {
        let entry = self.slots.get(minion).and_then(|slot| slot.record);
        entry.map(|entry| self.decode(entry)).transpose()
    }

    /// The run's whole output log, unless it has none or a file of its own.
    pub fn output(&self, minion: &MinionId) -> Result<Option<Vec<u8>>> {
        let slot = self.slots.get(minion).filter(|slot| !slot.output.is_empty());
        slot.map(|slot| self.joined(&slot.output)).transpose()
    }

    pub fn has_output(&self, minion: &MinionId) -> bool {
        self.slots.get(minion).is_some_and(|slot| !slot.output.is_empty())
    }

    /// By id.
    pub fn minion_after(&self, after: Option<&MinionId>) -> Option<MinionId> {
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        let mut rest = self.slots.range::<MinionId, _>((from, Bound::Unbounded));
        rest.find(|(_, slot)| slot.record.is_some()).map(|(minion, _)| minion.clone())
    }

    pub fn change_after(&self, change: u64) -> Option<(u64, MinionId)> {
        let mut rest = self.changes.range((Bound::Excluded(change), Bound::Unbounded));
        rest.next().map(|(change, minion)| (*change, minion.clone()))
    }

    /// About how many bytes of memory it takes. An open file counts as a good deal.
    pub fn weight(&self) -> usize {
        let file = self.file.as_ref().map_or(0, |_| 256 * KIB);
        KIB + self.tail.capacity() + file.max(256 * self.slots.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_that_moves_to_a_file_counts_as_outdated_just_once() {
        let minion: MinionId = "m1".parse().unwrap();
        let mut log = JobLog::new(&JobSpec::default());
        let live = log.length();
        (0..100).for_each(|_| log.add_output(&minion, b"piece"));
        assert_eq!(log.take_output(&minion).unwrap().unwrap().len(), 500);
        assert_eq!(log.length() - log.outdated, live);
    }
}
