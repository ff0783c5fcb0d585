//! A TCP proxy that cuts or stalls the connections that go through it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
        runtime.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, target, source.subscribe()));
                count.fetch_add(1, Relaxed);
            }
        });
        Self { address, orders, accepted, _runtime: runtime }
    }

    /// How many connections it has ever had.
    pub fn accepted(&self) -> usize {
        self.accepted.load(Relaxed)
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

async fn relay(mut near: TcpStream, target: SocketAddr, mut orders: broadcast::Receiver<Order>) {
    let mut copy = std::pin::pin!(async {
        let mut far = TcpStream::connect(target).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut near, &mut far).await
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
