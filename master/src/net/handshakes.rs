//! Limits the connections that are not authenticated yet, so that no one address can take all the
//! permits.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use brine_ledger::LinkId;
use tokio::sync::{Notify, oneshot};

/// The permits that each address holds. Dropping a sender revokes that permit.
type Permits = HashMap<IpAddr, BTreeMap<LinkId, oneshot::Sender<()>>>;

#[derive(Clone)]
pub struct Handshakes {
    permits: Arc<Mutex<Permits>>,
    max: usize,
    freed: Arc<Notify>,
}

pub struct HandshakePermit {
    all: Handshakes,
    address: IpAddr,
    link: LinkId,
    revoked: oneshot::Receiver<()>,
}

impl Handshakes {
    pub fn new(max: usize) -> Self {
        Self { permits: Arc::default(), max, freed: Arc::default() }
    }

    /// When all permits are taken, this revokes the oldest permit of the address that has the most.
    /// It returns `None` if that would not even out the shares.
    pub fn try_acquire(&self, address: IpAddr, link: LinkId) -> Option<HandshakePermit> {
        let mut permits = self.permits.lock().unwrap_or_else(PoisonError::into_inner);
        if permits.values().map(BTreeMap::len).sum::<usize>() >= self.max {
            let own = permits.get(&address).map_or(0, BTreeMap::len);
            permits
                .values_mut()
                .max_by_key(|held| held.len())
                .filter(|held| held.len() > own + 1)?
                .pop_first();
        }
        let (keep, revoked) = oneshot::channel();
        permits.entry(address).or_default().insert(link, keep);
        Some(HandshakePermit { all: self.clone(), address, link, revoked })
    }

    /// Like [`try_acquire`](Self::try_acquire), but waits for a permit.
    pub async fn acquire(&self, address: IpAddr, link: LinkId) -> HandshakePermit {
        loop {
            match self.try_acquire(address, link) {
                Some(permit) => return permit,
                None => self.freed.notified().await,
            }
        }
    }
}

impl HandshakePermit {
    pub async fn revoked(&mut self) {
        let _ = (&mut self.revoked).await;
    }
}

impl Drop for HandshakePermit {
    fn drop(&mut self) {
        let mut permits = self.all.permits.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = permits.get_mut(&self.address) {
            held.remove(&self.link);
            if held.is_empty() {
                permits.remove(&self.address);
            }
        }
        self.all.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oneshot::error::TryRecvError;

    #[test]
    fn one_address_cannot_keep_another_out() {
        let all = Handshakes::new(512);
        let flood = [127, 0, 0, 2].into();
        let minion = [127, 0, 0, 3].into();
        let mut held: Vec<HandshakePermit> =
            (0..1000).filter_map(|link| all.try_acquire(flood, LinkId(link))).collect();
        assert_eq!(held.len(), 512);
        assert!(all.try_acquire(minion, LinkId(1000)).is_some());
        assert_eq!(held[0].revoked.try_recv(), Err(TryRecvError::Closed));
        assert_eq!(held[1].revoked.try_recv(), Err(TryRecvError::Empty));
    }
}
