//! A worker's client for the master. Requests go to `minion.sock`, and the minion relays them.
//!
//! Every request is safe to repeat, so the client keeps each until its response has come, and sends
//! it again if the minion or the master restarts.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use brine_fileserver::Roots;
use brine_messages::v1::{WorkerRequest, WorkerResponse, worker_request, worker_response};
use brine_transport::sockets::{self, SocketPath, WORKER_REQUESTS, WORKER_RESPONSES};
use prost::Message;

use crate::context::{MasterAccess, MinionContext};
use crate::{Failure, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long `brine call` waits for its minion to link.
const CALL_LINK_TIMEOUT: Duration = Duration::from_secs(10);

/// Responses come in the order of their requests, and several requests may be in flight.
pub struct MasterClient<'a> {
    minion: &'a MinionContext,
    /// With `--local`, this host's `file_roots`, which respond in place of a master.
    roots: Option<Roots>,
    stream: Option<UnixStream>,
    /// The requests that have no response yet, oldest first.
    pending: VecDeque<worker_request::Body>,
    /// How many of the `pending` requests have been written to `stream`.
    sent: usize,
}

/// The failure for a response whose kind does not fit its request.
pub fn unexpected() -> Failure {
    String::from("The master's answer is of the wrong kind: compare their versions.").into()
}

impl<'a> MasterClient<'a> {
    pub fn open(minion: &'a MinionContext) -> Result<Self> {
        let mut client = Self::through_minion(minion);
        if minion.master_access() == MasterAccess::Local {
            client.roots = Some(minion.local_roots()?);
        }
        Ok(client)
    }

    fn through_minion(minion: &'a MinionContext) -> Self {
        Self { minion, roots: None, stream: None, pending: VecDeque::new(), sent: 0 }
    }

    /// Has the minion collect its grains again and send them to the master. Under `brine call` the
    /// minion may not be running, and then this does nothing.
    pub fn reload_grains(minion: &'a MinionContext) -> Result<()> {
        let mut client = Self::through_minion(minion);
        if minion.master_access() != MasterAccess::Job && client.connect().is_err() {
            return Ok(());
        }
        client.request(worker_request::Body::SetGrains(Default::default())).map(drop)
    }

    /// Sends a request, and waits for its response.
    pub fn request(&mut self, request: worker_request::Body) -> Result<worker_response::Body> {
        self.send(request);
        self.receive()
    }

    /// Like [`request`](Self::request), but fails unless the master answers within `limit`.
    pub fn request_once(
        mut self,
        request: worker_request::Body,
        limit: Duration,
    ) -> Result<worker_response::Body> {
        self.send(request);
        if self.roots.is_some() {
            return self.receive();
        }
        let connected = self.connect().and_then(|stream| stream.set_read_timeout(Some(limit)));
        let response =
            connected.and_then(|()| self.exchange()).map_err(|error| error.to_string())?;
        response.body.ok_or_else(unexpected)
    }

    /// Queues a request, which goes out with the next [`flush`](Self::flush) or
    /// [`receive`](Self::receive). Queue several to keep the link busy.
    pub fn send(&mut self, request: worker_request::Body) {
        self.pending.push_back(request);
    }

    /// Tries once to write the queued requests. If that fails, [`receive`](Self::receive) retries.
    pub fn flush(&mut self) {
        if self.roots.is_none() && self.write_requests().is_err() {
            self.disconnect();
        }
    }

    /// How many requests have no response yet.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Waits for the response to the oldest pending request.
    pub fn receive(&mut self) -> Result<worker_response::Body> {
        let response = match &self.roots {
            Some(roots) => self.pending.pop_front().map(|request| roots.answer(request)),
            None => self.exchange_with_retries()?.body,
        };
        match response.ok_or_else(unexpected)? {
            worker_response::Body::Error(reason) => Err(reason.into()),
            response => Ok(response),
        }
    }

    fn exchange_with_retries(&mut self) -> Result<WorkerResponse> {
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let error = match self.exchange() {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            self.disconnect();
            if let Some(reason) = self.reason_to_give_up(&error, began) {
                return Err(format!("This needs the master, and {reason}. With --local, files come from this host's file_roots.").into());
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn reason_to_give_up(&self, error: &io::Error, began: Instant) -> Option<&'static str> {
        match (self.minion.master_access(), error.kind()) {
            (_, ErrorKind::PermissionDenied) => Some("this user may not use the minion"),
            (MasterAccess::Job, _) => None,
            (_, ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                Some("the minion is not running")
            }
            _ => (began.elapsed() > CALL_LINK_TIMEOUT).then_some("the minion has no link"),
        }
    }

    /// Every pending request will be written again on the next connection.
    fn disconnect(&mut self) {
        self.stream = None;
        self.sent = 0;
    }

    fn connect(&mut self) -> io::Result<&UnixStream> {
        let stream = match self.stream.take() {
            Some(stream) => stream,
            None => UnixStream::connect(
                SocketPath::new(self.minion.run_dir(), sockets::MINION)?.as_path(),
            )?,
        };
        Ok(self.stream.insert(stream))
    }

    fn write_requests(&mut self) -> io::Result<()> {
        let mut frames = Vec::new();
        for body in self.pending.range(self.sent..) {
            WORKER_REQUESTS.append(&mut frames, &WorkerRequest { id: 0, body: Some(body.clone()) });
        }
        self.sent = self.pending.len();
        self.connect()?.write_all(&frames)
    }

    /// Writes the queued requests, and reads one response.
    fn exchange(&mut self) -> io::Result<WorkerResponse> {
        self.write_requests()?;
        let response = WorkerResponse::decode(WORKER_RESPONSES.read(self.connect()?)?)?;
        self.pending.pop_front();
        self.sent = self.pending.len();
        Ok(response)
    }
}
