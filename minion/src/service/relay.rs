//! `minion.sock`, on which workers ask things of the master. Each message is `length (u32 BE),
//! protobuf`, and answers come in the order of their asks.
//!
//! When an ask cannot be answered, its connection is closed. The worker then asks again.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use brine_exec::context::SOCKET;
use brine_exec::master::client::framed;
use brine_messages::limits::{ASK, ASKS};
use brine_messages::v1::{WorkerRequest, WorkerResponse, worker_response};
use brine_sys::user;
use brine_transport::sockets::SocketPath;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

pub struct Errand {
    pub ask: WorkerRequest,
    reply: oneshot::Sender<WorkerResponse>,
}

impl Errand {
    pub fn answer(self, body: worker_response::Body) {
        let _ = self.reply.send(WorkerResponse { id: 0, body: Some(body) });
    }
}

pub struct Relay {
    path: PathBuf,
    errands: mpsc::Receiver<Errand>,
    /// Those that the master has, by their id on the link.
    unanswered: HashMap<u64, oneshot::Sender<WorkerResponse>>,
    last_id: u64,
}

impl Relay {
    /// A minion without the socket still runs commands, one of which may mend the cause.
    pub fn listen(run_dir: &Path) -> Self {
        let (path, (sender, errands)) = (run_dir.join(SOCKET), mpsc::channel(1));
        let bind = || -> io::Result<UnixListener> {
            fs::create_dir_all(run_dir)?;
            let _ = fs::remove_file(&path);
            let listener = UnixListener::bind(SocketPath::new(run_dir, SOCKET)?.as_path())?;
            fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            Ok(listener)
        };
        match bind() {
            Ok(listener) => drop(tokio::spawn(accept_all(listener, sender))),
            Err(error) => tracing::error!(
                "cannot listen on {}, so no function can reach the master: {error}",
                path.display()
            ),
        }
        Self { path, errands, unanswered: HashMap::new(), last_id: 0 }
    }

    /// `None` at once if no errand can be taken now. Safe to cancel.
    pub async fn next(&mut self) -> Option<Errand> {
        // One place is kept for the minion's schedule.
        if self.unanswered.len() + 1 < ASKS { self.errands.recv().await } else { None }
    }

    /// Returns what to send to the master.
    pub fn pass_on(&mut self, errand: Errand) -> WorkerRequest {
        self.last_id += 1;
        self.unanswered.insert(self.last_id, errand.reply);
        WorkerRequest { id: self.last_id, ..errand.ask }
    }

    pub fn answer(&mut self, told: WorkerResponse) {
        self.unanswered.remove(&told.id).map(|reply| reply.send(told));
    }

    pub fn unlinked(&mut self) {
        self.unanswered.clear();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn accept_all(listener: UnixListener, errands: mpsc::Sender<Errand>) {
    let is_ours = |stream: &UnixStream| {
        stream.peer_cred().is_ok_and(|peer| [0, user::current_uid()].contains(&peer.uid()))
    };
    loop {
        match listener.accept().await {
            Ok((stream, _)) if is_ours(&stream) => {
                drop(tokio::spawn(serve(stream, errands.clone())))
            }
            Ok(_) => {}
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(500)).await,
        }
    }
}

async fn serve(mut stream: UnixStream, errands: mpsc::Sender<Errand>) -> Option<()> {
    let ((mut reader, mut writer), (owe, mut owed)) = (stream.split(), mpsc::channel(ASKS));
    let take_asks = async {
        loop {
            let length = reader.read_u32().await.ok().filter(|length| *length as usize <= ASK)?;
            let mut bytes = vec![0; length as usize];
            reader.read_exact(&mut bytes).await.ok()?;
            let (ask, (reply, answer)) =
                (WorkerRequest::decode(bytes::Bytes::from(bytes)).ok()?, oneshot::channel());
            owe.send(answer).await.ok()?;
            errands.send(Errand { ask, reply }).await.ok()?;
        }
    };
    let give_answers = async {
        loop {
            let told: WorkerResponse = owed.recv().await?.await.ok()?;
            writer.write_all(&framed(&told)).await.ok()?;
        }
    };
    tokio::select! {
        end = take_asks => end,
        end = give_answers => end,
    }
}
