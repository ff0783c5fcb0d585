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
enum Order {
    Forward,
    Stall,
    Cut,
}

/// Each order is for the connections that are there. Later ones work.
pub struct Proxy {
    pub address: SocketAddr,
    orders: broadcast::Sender<Order>,
    accepted: Arc<AtomicUsize>,
    ration: Arc<AtomicU64>,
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
        let (orders, accepted) = (broadcast::Sender::new(64), Arc::new(AtomicUsize::new(0)));
        let (address, source, count) =
            (listener.local_addr().unwrap(), orders.clone(), accepted.clone());
        let (ration, carried) = (Arc::new(AtomicU64::new(u64::MAX)), Arc::new(AtomicU64::new(0)));
        let (allowed, meter) = (ration.clone(), carried.clone());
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
        Self { address, orders, accepted, ration, carried, _runtime: runtime }
    }

    /// How many connections it has ever had.
    pub fn accepted(&self) -> usize {
        self.accepted.load(Relaxed)
    }

    /// Cuts each connection once this many bytes have gone through it, from now on.
    pub fn cut_every(&self, bytes: u64) {
        self.ration.store(bytes, Relaxed);
        self.cut();
    }

    /// How many bytes have gone through, both ways, on connections that have ended or not.
    pub fn carried(&self) -> u64 {
        self.carried.load(Relaxed)
    }

    pub fn cut(&self) {
        let _ = self.orders.send(Order::Cut);
    }

    /// Forwards nothing more, not even a close.
    pub fn stall(&self) {
        let _ = self.orders.send(Order::Stall);
    }

    pub fn resume(&self) {
        let _ = self.orders.send(Order::Forward);
    }
}

async fn relay(
    mut near: TcpStream,
    target: SocketAddr,
    mut orders: broadcast::Receiver<Order>,
    ration: u64,
    meter: Arc<AtomicU64>,
) {
    let mut copy = std::pin::pin!(async {
        let mut far = TcpStream::connect(target).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let ((near_in, near_out), (far_in, far_out)) = (near.split(), far.split());
        tokio::try_join!(
            pump(near_in, far_out, ration, &meter),
            pump(far_in, near_out, ration, &meter)
        )
    });
    let mut order = Order::Forward;
    while order != Order::Cut {
        order = tokio::select! {
            biased;
            next = orders.recv() => next.unwrap_or(Order::Cut),
            _ = &mut copy, if order == Order::Forward => Order::Cut,
        };
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut ration: u64,
    meter: &AtomicU64,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let count @ 1.. = from.read(&mut buffer).await? {
        ration = ration.checked_sub(count as u64).ok_or(io::ErrorKind::QuotaExceeded)?;
        to.write_all(&buffer[..count]).await?;
        meter.fetch_add(count as u64, Relaxed);
    }
    to.shutdown().await
}
