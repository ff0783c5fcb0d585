//! The format of a backup file: the line `Brine backup, format N`, then a sequence of entries, each
//! `length (u32 LE), CRC-32 (u32 LE), protobuf`.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use brine_ledger::records::{DataKind, JobSpec, JobState, KeyRecord, Meta, RunRecord};
use brine_messages::limits::MESSAGE;
use brine_messages::v1::Chunk;
use brine_sys::files::At;
use brine_transport::framing::{FrameError, Framing, Header};
use bytes::Bytes;
use prost::Message;

use super::BackupError;

pub const FORMAT: u32 = 1;
const TITLE: &str = "Brine backup, format ";
const FRAMING: Framing = Framing { header: Header::Checksummed, limit: 2 * MESSAGE };

/// The kinds of entry, in the order in which they are written.
#[derive(prost::Oneof)]
#[allow(clippy::large_enum_variant)]
pub enum Entry {
    /// The text of the master's key file.
    #[prost(string, tag = "1")]
    MasterKey(String),
    #[prost(message, tag = "2")]
    Meta(Meta),
    #[prost(message, tag = "3")]
    Key(Key),
    /// The job's runs follow this entry.
    #[prost(message, tag = "4")]
    Job(Job),
    /// The run's output follows this entry.
    #[prost(message, tag = "5")]
    Run(Run),
    #[prost(message, tag = "6")]
    Output(Chunk),
    /// How many entries came between the master's key and this one.
    #[prost(uint64, tag = "7")]
    End(u64),
}

#[derive(Message)]
pub struct Key {
    #[prost(string, tag = "1")]
    pub minion: String,
    #[prost(message, required, tag = "2")]
    pub record: KeyRecord,
    #[prost(bytes = "bytes", optional, tag = "3")]
    grains: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    mine: Option<Bytes>,
}

impl Key {
    /// A key entry with no data yet.
    pub fn new(minion: String, record: KeyRecord) -> Self {
        Self { minion, record, ..Self::default() }
    }

    /// The field that holds the minion's data of this kind.
    pub fn data(&mut self, kind: DataKind) -> &mut Option<Bytes> {
        match kind {
            DataKind::Grains => &mut self.grains,
            DataKind::Mine => &mut self.mine,
        }
    }
}

#[derive(Message)]
pub struct Job {
    #[prost(string, tag = "1")]
    pub jid: String,
    #[prost(message, required, tag = "2")]
    pub spec: JobSpec,
    #[prost(message, required, tag = "3")]
    pub state: JobState,
}

#[derive(Message)]
pub struct Run {
    #[prost(string, tag = "1")]
    pub minion: String,
    #[prost(message, required, tag = "2")]
    pub record: RunRecord,
}

#[derive(Message)]
struct Envelope {
    #[prost(oneof = "Entry", tags = "1, 2, 3, 4, 5, 6, 7")]
    entry: Option<Entry>,
}

pub fn title() -> Vec<u8> {
    format!("{TITLE}{FORMAT}\n").into()
}

pub fn put(out: &mut Vec<u8>, entry: Entry) {
    FRAMING.append(out, &Envelope { entry: Some(entry) });
}

pub struct Reader {
    path: PathBuf,
    file: BufReader<File>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, BackupError> {
        let mut file = BufReader::new(File::open(path).at("open", path)?);
        let mut line = Vec::new();
        (&mut file).take(64).read_until(b'\n', &mut line).at("read", path)?;
        let number = |line: &str| line.strip_prefix(TITLE)?.strip_suffix('\n')?.parse().ok();
        match str::from_utf8(&line).ok().and_then(number) {
            Some(FORMAT) => Ok(Self { path: path.into(), file }),
            Some(found) => Err(BackupError::Format { path: path.into(), found }),
            None => Err(BackupError::NotABackup(path.into())),
        }
    }

    pub fn damaged(&self) -> BackupError {
        BackupError::Damaged(self.path.clone())
    }

    pub fn next(&mut self) -> Result<Entry, BackupError> {
        let body = match FRAMING.read(&mut self.file) {
            Ok(body) => body,
            Err(FrameError::Io(error)) if error.kind() != ErrorKind::UnexpectedEof => {
                Err(error).at("read", &self.path)?
            }
            Err(_) => return Err(self.damaged()),
        };
        Envelope::decode(body)
            .ok()
            .and_then(|envelope| envelope.entry)
            .ok_or_else(|| self.damaged())
    }
}
