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

use super::disk::{Disk, NumberedFile, PendingWrite};
use crate::{Result, StoreError};

const HEADER: usize = 19;
/// A log that is longer than this moves from sled to a file.
const IN_SLED: usize = 32 * KIB;
/// A log file is rewritten when its outdated bytes exceed its live bytes by this much. The first
/// value is for an open job, and the second for an ended one.
const SLACK: [u64; 2] = [8 * MIB as u64, IN_SLED as u64];
/// Further slack for each run. It covers the records of an ordinary run, which the job's `bytes`
/// already counts.
const SLACK_PER_RUN: u64 = 300;

const SPEC: u8 = 1;
const RUN: u8 = 2;
/// The next piece of a run's output log. With no data, it says that the output has moved to a file
/// of its own.
const OUTPUT: u8 = 3;

/// A job's entry in sled, or in a segment.
#[derive(Clone, PartialEq, Message)]
pub struct Head {
    #[prost(message, required, tag = "1")]
    pub state: JobState,
    #[prost(string, tag = "2")]
    pub request_id: String,
    /// The log itself, or empty if the log is in `file`.
    #[prost(bytes = "bytes", tag = "3")]
    log: Bytes,
    #[prost(uint64, optional, tag = "4")]
    pub file: Option<u64>,
    /// How many bytes of `file` are committed.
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
struct RunEntries {
    record: Option<Entry>,
    output: Vec<Entry>,
}

/// A job's log, with an index of where each run's entries are.
#[derive(Default)]
pub struct JobLog {
    pub state: JobState,
    request_id: String,
    file: Option<NumberedFile>,
    in_file: u64,
    /// The end of the log that is not in the file. If there is no file, this is the whole log.
    tail: Vec<u8>,
    runs: BTreeMap<MinionId, RunEntries>,
    changes: BTreeMap<u64, MinionId>,
    /// Bytes that a rewrite would save.
    outdated: u64,
}

impl Head {
    /// Reads the job's spec without indexing its runs.
    pub fn spec(self, disk: &Disk) -> Result<JobSpec> {
        JobLog::unindexed(self, disk)?.spec()
    }

    /// Marks a damaged job as given up, and counts its open runs as lost.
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

    /// Fails unless the runs' statuses add up to the job's counts. Indexing verifies no checksums,
    /// so a record with a damaged minion id would otherwise let that run's earlier record count
    /// again.
    pub fn check_counts(self) -> Result<Self> {
        let mut counted = JobState::default();
        let statuses = self.runs.keys().filter_map(|minion| self.status(minion));
        statuses.for_each(|status| counted.recount(None, status));
        if counted.counts == self.state.counts { Ok(self) } else { Err(self.damaged()) }
    }

    /// Verifies the checksum of every entry that is not outdated.
    pub fn verify(&self) -> Result<()> {
        let of_runs =
            self.runs.values().flat_map(|entries| entries.record.iter().chain(&entries.output));
        of_runs.chain([&self.first()?]).try_for_each(|entry| self.data(*entry).map(drop))
    }

    fn index(&mut self, mut from: impl Read + Seek) -> Option<()> {
        let mut at = 0;
        let mut fixed = [0; HEADER];
        let mut id = [0; 255];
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
        let entries = self.runs.entry(minion.clone()).or_default();
        match entry.header {
            Header { kind: RUN, change, .. } => {
                let old = entries.record.replace(entry).map(|old| old.header);
                self.outdated += old.map_or(0, |old| old.size());
                let old_change = old.map_or(0, |old| old.change);
                if change != old_change {
                    self.changes.remove(&old_change);
                    self.changes.insert(change, minion.clone());
                }
            }
            Header { data_length: 0, .. } => {
                // The headers of all pieces but the first count as outdated already.
                for (index, piece) in std::mem::take(&mut entries.output).into_iter().enumerate() {
                    let data_length = u64::from(piece.header.data_length);
                    self.outdated += if index == 0 { piece.header.size() } else { data_length };
                }
                self.outdated += entry.header.size();
            }
            header => {
                if !entries.output.is_empty() {
                    self.outdated += header.size() - u64::from(header.data_length);
                }
                entries.output.push(entry);
            }
        }
    }

    fn add(&mut self, mut header: Header, minion: Option<&MinionId>, data: &[u8]) {
        let at = self.length();
        let start = self.tail.len();
        let id = minion.map_or("", MinionId::as_str);
        header.id_length = id.len() as u8;
        header.data_length = data.len() as u32;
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
        let status = record.status as u8;
        let change = record.change;
        let header = Header { kind: RUN, status, change, ..Header::default() };
        self.add(header, Some(minion), &record.encode_to_vec());
    }

    pub fn add_output(&mut self, minion: &MinionId, log: &[u8]) {
        if !log.is_empty() {
            self.add(Header { kind: OUTPUT, ..Header::default() }, Some(minion), log);
        }
    }

    /// Removes a run's output from this log and returns it, so that it can move to a file of its
    /// own.
    pub fn take_output(&mut self, minion: &MinionId) -> Result<Option<Vec<u8>>> {
        let output = self.output(minion)?;
        if output.is_some() {
            self.add(Header { kind: OUTPUT, ..Header::default() }, Some(minion), &[]);
        }
        Ok(output)
    }

    /// Writes what has been added, and returns the head that the caller must store to commit it.
    pub fn seal(&mut self, disk: &Disk, pending: &mut PendingWrite) -> Result<Head> {
        let live = self.length() - self.outdated;
        let slack =
            SLACK[usize::from(!self.state.is_open())] + SLACK_PER_RUN * self.runs.len() as u64;
        let needs_rewrite = match self.file {
            None => self.outdated > 0,
            Some(_) => {
                self.outdated > live + slack && disk.dir.require_space(live as usize).is_ok()
            }
        };
        // A damaged log of an ended job stays as it is, so that a late outcome is still stored.
        if needs_rewrite && (self.file.is_none() || self.verify().is_ok()) {
            *self = self.rewritten(disk, pending)?;
        }
        if self.file.is_some() || self.tail.len() > IN_SLED {
            self.spill(disk, pending)?;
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

    fn rewritten(&self, disk: &Disk, pending: &mut PendingWrite) -> Result<Self> {
        let state = self.state.clone();
        let request_id = self.request_id.clone();
        let mut new = Self { state, request_id, ..Self::default() };
        let spec = self.first()?;
        new.add(spec.header, None, &self.data(spec)?);
        for (minion, entries) in &self.runs {
            if let Some(record) = entries.record {
                new.add(record.header, Some(minion), &self.data(record)?);
            }
            new.add_output(minion, &self.joined(&entries.output)?);
            if new.tail.len() > MIB {
                new.spill(disk, pending)?;
            }
        }
        self.file.iter().for_each(|old| pending.discard_file(old.number));
        Ok(new)
    }

    fn spill(&mut self, disk: &Disk, pending: &mut PendingWrite) -> Result<()> {
        let file = self.file.take().map_or_else(|| disk.create_file(pending), Ok)?;
        let file = self.file.insert(file);
        let tail = std::mem::take(&mut self.tail);
        if !tail.is_empty() {
            pending.write(file, &tail, self.in_file)?;
            self.in_file += tail.len() as u64;
        }
        Ok(())
    }

    fn length(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    fn damaged(&self) -> StoreError {
        let in_sled = || StoreError::Damaged(format!("job {} cannot be read", self.request_id));
        self.file.as_ref().map_or_else(in_sled, NumberedFile::damaged)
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
        Status::try_from(i32::from(self.runs.get(minion)?.record?.header.status)).ok()
    }

    pub fn run(&self, minion: &MinionId) -> Result<Option<RunRecord>> {
        let entry = self.runs.get(minion).and_then(|entries| entries.record);
        entry.map(|entry| self.decode(entry)).transpose()
    }

    /// The run's whole output log, unless it has none or a file of its own.
    pub fn output(&self, minion: &MinionId) -> Result<Option<Vec<u8>>> {
        let entries = self.runs.get(minion).filter(|entries| !entries.output.is_empty());
        entries.map(|entries| self.joined(&entries.output)).transpose()
    }

    pub fn has_output(&self, minion: &MinionId) -> bool {
        self.runs.get(minion).is_some_and(|entries| !entries.output.is_empty())
    }

    /// The next minion with a run, in the order of ids.
    pub fn minion_after(&self, after: Option<&MinionId>) -> Option<MinionId> {
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        let mut rest = self.runs.range::<MinionId, _>((from, Bound::Unbounded));
        rest.find(|(_, entries)| entries.record.is_some()).map(|(minion, _)| minion.clone())
    }

    pub fn change_after(&self, change: u64) -> Option<(u64, MinionId)> {
        let mut rest = self.changes.range((Bound::Excluded(change), Bound::Unbounded));
        rest.next().map(|(change, minion)| (*change, minion.clone()))
    }

    /// Whether the job is small, and all of it is here in memory, including its output.
    pub fn is_small(&self) -> bool {
        self.file.is_none() && self.state.bytes <= IN_SLED as u64
    }

    /// About how many bytes of memory the log takes. An open file counts as at least 256 KiB, which
    /// limits the descriptors that the cache holds.
    pub fn weight(&self) -> usize {
        let file = self.file.as_ref().map_or(0, |_| 256 * KIB);
        KIB + self.tail.capacity() + file.max(256 * self.runs.len())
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
