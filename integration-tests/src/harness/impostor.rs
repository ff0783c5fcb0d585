//! A fake minion that sends the link protocol's messages directly, so that a test can send what no
//! real minion would.

use std::net::SocketAddr;

use brine_messages::v1::admission::Verdict;
use brine_messages::v1::{
    Admission, Enroll, FromMaster, FromMinion, Hello, from_master, from_minion,
};
use brine_messages::{PROTOCOL, limits};
use brine_transport::tls::{ClientStream, Connector, Identity};
use brine_transport::zmtp::{Connection, SocketType, Step, ZmtpError};
use bytes::Bytes;
use tokio::net::TcpStream;

pub struct Impostor(pub Connection<ClientStream>);

impl Impostor {
    /// Does the TLS handshake, and no more.
    pub async fn connect(master: SocketAddr, key: &Identity) -> Self {
        let tcp = TcpStream::connect(master).await.unwrap();
        let (stream, _) = Connector::new(key).unwrap().connect(tcp).await.unwrap();
        Self(Connection::new(stream, SocketType::Dealer, limits::MESSAGE))
    }

    pub async fn enrol(master: SocketAddr, key: &Identity, id: &str) -> (Self, Verdict) {
        let mut peer = Self::connect(master, key).await;
        let version = "1\x1b[2J".into();
        peer.0.queue(&Enroll {
            protocol: PROTOCOL,
            minion: id.into(),
            version,
            ..Enroll::default()
        });
        let admission: Admission = peer.0.receive().await.unwrap();
        (peer, admission.verdict.unwrap())
    }

    /// Enrols with a new key and says Hello. The master must accept every key.
    pub async fn link(master: SocketAddr, id: &str) -> Self {
        let (mut peer, verdict) = Self::enrol(master, &Identity::generate().unwrap(), id).await;
        assert!(matches!(verdict, Verdict::Welcome(_)), "{verdict:?}");
        peer.send(from_minion::Body::Hello(Hello::default())).await;
        peer
    }

    pub async fn send(&mut self, body: from_minion::Body) {
        self.0.queue(&FromMinion { body: Some(body) });
        let _ = self.0.flush().await;
    }

    /// The master's next message. Heartbeats are answered and receipts are dropped on the way.
    pub async fn receive(&mut self) -> Result<from_master::Body, ZmtpError> {
        loop {
            match self.0.receive::<FromMaster>().await?.body.unwrap() {
                from_master::Body::Heartbeat(beat) => {
                    self.send(from_minion::Body::Heartbeat(beat)).await
                }
                from_master::Body::Receipt(_) => {}
                body => return Ok(body),
            }
        }
    }

    /// Waits for the master to close the connection, and returns what it sent until then.
    pub async fn until_closed(mut self) -> Vec<Bytes> {
        let mut frames = Vec::new();
        while let Ok(step) = self.0.step().await {
            if let Step::Message(more) = step {
                frames.extend(more);
            }
        }
        frames
    }
}
