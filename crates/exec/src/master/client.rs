//! A worker's line to the master, through its minion. It outlasts restarts of both.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use brine_fileserver::Roots;
use brine_messages::limits::MESSAGE;
use brine_messages::v1::{WorkerRequest, WorkerResponse, worker_request, worker_response};
use brine_transport::sockets::SocketPath;
use prost::Message;

use crate::context::{MasterAccess, MinionContext, SOCKET};
use crate::{Failure, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long `brine call` waits for its minion to link.
const CALL_PATIENCE: Duration = Duration::from_secs(10);

pub struct MasterClient<'a> {
    minion: &'a MinionContext,
    /// In place of a master.
    roots: Option<Roots>,
    stream: Option<UnixStream>,
    /// Oldest first.
    unanswered: VecDeque<worker_request::Body>,
    /// How many of those have gone out on this stream.
    sent: usize,
}

/// A message as it goes over the minion's socket.
pub fn framed(message: &impl Message) -> Vec<u8> {
    let length = message.encoded_len();
    let mut bytes = Vec::with_capacity(4 + length);
    bytes.extend((length as u32).to_be_bytes());
    message.encode(&mut bytes).expect("a Vec grows");
    bytes
}

pub fn unexpected() -> Failure {
    String::from("The master's answer is of the wrong kind: compare their versions.").into()
}

impl<'a> MasterClient<'a> {
    pub fn open(minion: &'a MinionContext) -> Result<Self> {
        let config =
            (minion.master_access() == MasterAccess::Local).then(|| minion.config()).transpose()?;
        let roots = config.map(|config| {
            Roots::new(config.file_roots).ignoring(move |path| config.file_ignore.matches(path))
        });
        Ok(Self { minion, roots, stream: None, unanswered: VecDeque::new(), sent: 0 })
    }

    /// Has the minion collect its grains anew and tell the master. With no job, there may be no minion.
    pub fn reload_grains(minion: &'a MinionContext) -> Result<()> {
        let mut line =
            Self { minion, roots: None, stream: None, unanswered: VecDeque::new(), sent: 0 };
        if minion.master_access() != MasterAccess::Job && line.connect().is_err() {
            return Ok(());
        }
        line.ask(worker_request::Body::SetGrains(Default::default())).map(drop)
    }

    pub fn ask(&mut self, ask: worker_request::Body) -> Result<worker_response::Body> {
        self.send(ask);
        self.receive()
    }

    /// Asks without waiting, so that the link is never idle.
    pub fn send(&mut self, ask: worker_request::Body) {
        self.unanswered.push_back(ask);
    }

    /// Sends what it can without waiting for the minion. [`receive`](Self::receive) sees to the rest.
    pub fn flush(&mut self) {
        if self.roots.is_none() && self.write_asks().is_err() {
            (self.stream, self.sent) = (None, 0);
        }
    }

    pub fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// The answer to the oldest ask.
    pub fn receive(&mut self) -> Result<worker_response::Body> {
        let told = match &self.roots {
            Some(roots) => self.unanswered.pop_front().map(|ask| roots.answer(ask)),
            None => self.persist()?.body,
        };
        match told.ok_or_else(unexpected)? {
            worker_response::Body::Error(reason) => Err(reason.into()),
            told => Ok(told),
        }
    }

    fn persist(&mut self) -> Result<WorkerResponse> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let error = match self.exchange() {
                Ok(told) => return Ok(told),
                Err(error) => error,
            };
            (self.stream, self.sent) = (None, 0);
            let obstacle = match (self.minion.master_access(), error.kind()) {
                (_, ErrorKind::PermissionDenied) => Some("this user may not use the minion"),
                (MasterAccess::Job, _) => None,
                (_, ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                    Some("the minion is not running")
                }
                _ => (began.elapsed() > CALL_PATIENCE).then_some("the minion has no link"),
            };
            if let Some(obstacle) = obstacle {
                return Err(format!("This needs the master, and {obstacle}. With --local, files come from this host's file_roots.").into());
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn connect(&mut self) -> io::Result<&UnixStream> {
        let stream = match self.stream.take() {
            Some(stream) => stream,
            None => UnixStream::connect(SocketPath::new(self.minion.run_dir(), SOCKET)?.as_path())?,
        };
        Ok(self.stream.insert(stream))
    }

    fn write_asks(&mut self) -> io::Result<()> {
        let mut asks = Vec::new();
        for body in self.unanswered.range(self.sent..) {
            asks.extend(framed(&WorkerRequest { id: 0, body: Some(body.clone()) }));
        }
        self.sent = self.unanswered.len();
        self.connect()?.write_all(&asks)
    }

    fn exchange(&mut self) -> io::Result<WorkerResponse> {
        self.write_asks()?;
        let (mut stream, mut length) = (self.connect()?, [0; 4]);
        stream.read_exact(&mut length)?;
        let mut bytes = vec![0; (u32::from_be_bytes(length) as usize).min(MESSAGE)];
        stream.read_exact(&mut bytes)?;
        let told = WorkerResponse::decode(bytes::Bytes::from(bytes))?;
        self.unanswered.pop_front();
        self.sent = self.unanswered.len();
        Ok(told)
    }
}
