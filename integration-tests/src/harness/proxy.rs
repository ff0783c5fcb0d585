//! A TCP proxy that cuts or stalls the connections that go through it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::broadcast;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Forward,
    Stall,
    Cut,
}

/// A cut, a stall or a resume applies only to the connections that are open then. Later connections
/// work normally.
pub struct Proxy {
    pub address: SocketAddr,
    modes: broadcast::Sender<Mode>,
    accepted: Arc<AtomicUsize>,
    byte_limit: Arc<AtomicU64>,
    carried: Arc<AtomicU64>,
    _runtime: Runtime,
}

impl Proxy {
    /// Listens on a free port of `target`'s address.
    pub fn to(target: SocketAddr) -> Self {
        Self::at(SocketAddr::new(target.ip(), 0), target)
    }

    pub fn at(address: SocketAddr, target: SocketAddr) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind(address)).unwrap();
        let (modes, accepted) = (broadcast::Sender::new(64), Arc::new(AtomicUsize::new(0)));
        let (address, source, count) =
            (listener.local_addr().unwrap(), modes.clone(), accepted.clone());
        let (byte_limit, carried) =
            (Arc::new(AtomicU64::new(u64::MAX)), Arc::new(AtomicU64::new(0)));
        let (allowed, meter) = (byte_limit.clone(), carried.clone());
        runtime.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(
                    near,
                    target,
                    source.subscribe(),
                    allowed.load(Relaxed),
                    meter.clone(),
                ));
                count.fetch_add(1, Relaxed);
            }
        });
        Self { address, modes, accepted, byte_limit, carried, _runtime: runtime }
    }

    /// How many connections the proxy has accepted in all.
    pub fn accepted(&self) -> usize {
        self.accepted.load(Relaxed)
    }

    /// Cuts each connection once this many bytes have gone through it, from now on.
    pub fn cut_every(&self, bytes: u64) {
        self.byte_limit.store(bytes, Relaxed);
        self.cut();
    }

    /// How many bytes have gone through in all, in both directions.
    pub fn carried(&self) -> u64 {
        self.carried.load(Relaxed)
    }

    pub fn cut(&self) {
        let _ = self.modes.send(Mode::Cut);
    }

    /// Stops forwarding on the open connections, not even a close, until [`resume`](Self::resume).
    pub fn stall(&self) {
        let _ = self.modes.send(Mode::Stall);
    }

    pub fn resume(&self) {
        let _ = self.modes.send(Mode::Forward);
    }
}

async fn relay(
    mut near: TcpStream,
    target: SocketAddr,
    mut modes: broadcast::Receiver<Mode>,
    byte_limit: u64,
    meter: Arc<AtomicU64>,
) {
    let mut copy = std::pin::pin!(async {
        let mut far = TcpStream::connect(target).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let ((near_in, near_out), (far_in, far_out)) = (near.split(), far.split());
        tokio::try_join!(
            pump(near_in, far_out, byte_limit, &meter),
            pump(far_in, near_out, byte_limit, &meter)
        )
    });
    let mut mode = Mode::Forward;
    while mode != Mode::Cut {
        mode = tokio::select! {
            biased;
            next = modes.recv() => next.unwrap_or(Mode::Cut),
            _ = &mut copy, if mode == Mode::Forward => Mode::Cut,
        };
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut byte_limit: u64,
    meter: &AtomicU64,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let count @ 1.. = from.read(&mut buffer).await? {
        byte_limit = byte_limit.checked_sub(count as u64).ok_or(io::ErrorKind::QuotaExceeded)?;
        to.write_all(&buffer[..count]).await?;
        meter.fetch_add(count as u64, Relaxed);
    }
    to.shutdown().await
}
