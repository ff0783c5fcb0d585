//! Bounds the connections that have not been judged yet, so that no one address can fill them.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use brine_ledger::LinkId;
use tokio::sync::{Notify, oneshot};

/// Dropping a sender takes its place away.
type Places = HashMap<IpAddr, BTreeMap<LinkId, oneshot::Sender<()>>>;

#[derive(Clone)]
pub struct Handshakes {
    places: Arc<Mutex<Places>>,
    most: usize,
    freed: Arc<Notify>,
}

pub struct Place {
    all: Handshakes,
    address: IpAddr,
    link: LinkId,
    taken_away: oneshot::Receiver<()>,
}

impl Handshakes {
    pub fn new(most: usize) -> Self {
        Self { places: Arc::default(), most, freed: Arc::default() }
    }

    /// When all places are taken, the address with the most gives one up, or is refused.
    pub fn enter(&self, address: IpAddr, link: LinkId) -> Option<Place> {
        let mut places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        if places.values().map(BTreeMap::len).sum::<usize>() >= self.most {
            let own = places.get(&address).map_or(0, BTreeMap::len);
            places
                .values_mut()
                .max_by_key(|held| held.len())
                .filter(|held| held.len() > own + 1)?
                .pop_first();
        }
        let (keep, taken_away) = oneshot::channel();
        places.entry(address).or_default().insert(link, keep);
        Some(Place { all: self.clone(), address, link, taken_away })
    }

    /// Like [`enter`](Self::enter), and waits in line in place of a refusal.
    pub async fn line_up(&self, address: IpAddr, link: LinkId) -> Place {
        loop {
            match self.enter(address, link) {
                Some(place) => return place,
                None => self.freed.notified().await,
            }
        }
    }
}

impl Place {
    pub async fn taken_away(&mut self) {
        let _ = (&mut self.taken_away).await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut places = self.all.places.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = places.get_mut(&self.address) {
            held.remove(&self.link);
            if held.is_empty() {
                places.remove(&self.address);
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
        let (all, flood, minion) =
            (Handshakes::new(512), [127, 0, 0, 2].into(), [127, 0, 0, 3].into());
        let mut held: Vec<Place> =
            (0..1000).filter_map(|link| all.enter(flood, LinkId(link))).collect();
        assert_eq!(held.len(), 512);
        assert!(all.enter(minion, LinkId(1000)).is_some());
        assert_eq!(held[0].taken_away.try_recv(), Err(TryRecvError::Closed));
        assert_eq!(held[1].taken_away.try_recv(), Err(TryRecvError::Empty));
    }
}
