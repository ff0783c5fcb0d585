//! Leases: which master holds which minion's link, and when a silent master loses it (rule 16).

use std::collections::{BTreeMap, BTreeSet};

use brine_messages::MinionId;

use super::minion::{MinionCtx, RemoteLink};
use super::shared::SharedState;
use super::{Ledger, LinkId, Notice};
use crate::records::{ChangeFeed, Changes, Lease, LinkRecord, MasterId};

/// A master that renews its lease this much too late counts as having been absent. A shorter delay
/// is just a busy machine.
const LATE_MS: u64 = 1000;

/// How often a lease is renewed, and how long it lasts without renewal.
#[derive(Clone, Copy)]
pub struct LeaseTiming {
    pub renewal_ms: u64,
    pub length_ms: u64,
}

impl LeaseTiming {
    pub fn of(lost_after_ms: u64) -> Self {
        Self { renewal_ms: 1000.min(lost_after_ms / 12), length_ms: 2000.max(lost_after_ms / 6) }
    }
}

/// The master that holds a minion's link.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkOwner {
    Here(LinkId),
    Other(MasterId),
}

pub struct Leases {
    me: MasterId,
    name: String,
    pub all: BTreeMap<MasterId, Lease>,
    has_joined: bool,
    changed: BTreeSet<MasterId>,
    changed_links: BTreeSet<MinionId>,
}

impl Leases {
    pub fn new(me: MasterId, name: String, all: Vec<(MasterId, Lease)>) -> Self {
        Self {
            me,
            name,
            all: all.into_iter().collect(),
            has_joined: false,
            changed: Default::default(),
            changed_links: Default::default(),
        }
    }

    fn others(&self) -> impl Iterator<Item = (MasterId, &Lease)> {
        self.all.iter().map(|(id, lease)| (*id, lease)).filter(|(id, _)| *id != self.me)
    }
}

fn next_renewal(lease: &Lease) -> u64 {
    lease.renewed_ms + LeaseTiming::of(lease.lost_after_ms).renewal_ms
}

impl SharedState {
    fn lease(&self, master: MasterId) -> Option<&Lease> {
        self.leases.as_ref()?.all.get(&master)
    }

    pub fn renewal_due(&self) -> Option<u64> {
        Some(self.lease(self.leases.as_ref()?.me).map_or(self.clock, next_renewal))
    }

    /// The most ledger time that can have passed while a master was absent. Zero unless its renewal
    /// is overdue.
    fn absence(&self, master: MasterId) -> u64 {
        let overdue = self.lease(master).filter(|lease| self.clock > next_renewal(lease) + LATE_MS);
        overdue.map_or(0, |lease| self.clock - lease.renewed_ms)
    }

    /// When the master that holds this link last renewed its lease, and so confirmed that the link
    /// was up.
    pub fn last_confirmed_at(&self, link: Option<RemoteLink>) -> Option<u64> {
        Some(self.lease(link.filter(|link| link.is_up)?.master)?.renewed_at_ms)
    }
}

impl MinionCtx<'_> {
    /// Puts the minion's [`LinkRecord`] in the next commit, for the other masters.
    pub fn mark_link_changed(&mut self) {
        if let Some(leases) = &mut self.shared.leases {
            leases.changed_links.insert(self.id.clone());
        }
    }

    /// Takes over the timers of the minion's runs from the master that held its link.
    pub fn take_over(&mut self, link: RemoteLink) {
        let seen = self.shared.last_confirmed_at(Some(link));
        self.minion.last_seen_at_ms = self.minion.last_seen_at_ms.max(seen);
        self.minion.last_heard = self.shared.clock;
        self.extend_for_absence(self.shared.absence(link.master));
    }

    /// Extends the minion's deadlines by the time for which its master was absent, as the other
    /// masters kept the clock going meanwhile (rule 10).
    fn extend_for_absence(&mut self, absence_ms: u64) {
        self.minion.last_heard = self.shared.clock.min(self.minion.last_heard + absence_ms);
        if absence_ms > 0 {
            // After an outage all minions get time to reconnect, until `earliest_loss`. This minion
            // could not use that time while its master was absent, so extend that too.
            self.minion.lost_at = self.minion.lost_at.max(self.shared.earliest_loss) + absence_ms;
        }
        self.extend_waits(absence_ms, 0);
    }

    /// Applies another master's change to the minion's link. Any link that the minion has to this
    /// master is closed.
    pub fn apply_link_record(&mut self, link_record: LinkRecord) {
        self.close_link();
        let LinkRecord { master, is_up, instance, last_seen_at_ms, lost_ms, grace_ms } =
            link_record;
        let minion = &mut *self.minion;
        minion.remote_link = (master != 0).then_some(RemoteLink { master, is_up });
        minion.instance = instance;
        minion.last_seen_at_ms = last_seen_at_ms;
        minion.lost_at = lost_ms;
        minion.grace = grace_ms;
        self.schedule_all();
    }
}

impl Ledger {
    /// Expires the leases of masters that are gone or silent, and renews this master's lease.
    pub(super) fn maintain_leases(&mut self, feed: &ChangeFeed) {
        let clock = self.shared.clock;
        let lost_after_ms = self.shared.settings.lost_after_ms;
        let Some(leases) = &mut self.shared.leases else { return };
        let me = leases.me;
        let is_joining = !std::mem::replace(&mut leases.has_joined, true);
        let is_over = |(id, lease): &(MasterId, &Lease)| {
            feed.gone.contains(id)
                || clock >= lease.renewed_ms + LeaseTiming::of(lease.lost_after_ms).length_ms
        };
        let over: Vec<MasterId> = leases.others().filter(is_over).map(|(id, _)| id).collect();
        let is_alone = leases.others().count() == over.len();
        over.into_iter().for_each(|master| self.expire_lease(master));

        let absence = self.shared.absence(me);
        if absence > 0 {
            self.for_each_minion(|ctx| {
                if ctx.minion.link.is_some() {
                    ctx.extend_for_absence(absence);
                    ctx.mark_link_changed();
                }
            });
        }
        let outage = (lost_after_ms / 4).max(LeaseTiming::of(lost_after_ms).renewal_ms + LATE_MS);
        // The database can have gone back only if no master kept its connection. After a mere
        // reconnect no run is held back: the links have stayed up, and the database has every
        // commit that this master had read.
        if is_joining && is_alone {
            self.shared.begin_term_with_hold();
        } else if feed.has_reconnected {
            self.shared.begin_term(self.shared.history.term().held_until_ms);
        }
        let is_after_outage = (is_joining && is_alone) || feed.age_ms >= outage;
        if is_after_outage {
            self.resume();
        }
        if is_after_outage || self.shared.renewal_due() <= Some(clock) {
            self.renew();
        }
    }

    fn renew(&mut self) -> Option<&mut Lease> {
        let clock = self.shared.clock;
        let wall_ms = self.shared.wall_ms();
        let settings = self.shared.settings;
        let Leases { me, name, all, changed, .. } = self.shared.leases.as_mut()?;
        changed.insert(*me);
        let lease = all.entry(*me).or_default();
        lease.name = name.clone();
        lease.lost_after_ms = settings.lost_after_ms;
        lease.renewed_ms = clock;
        lease.renewed_at_ms = wall_ms;
        Some(lease)
    }

    /// Ends another master's lease. Its minions get `lost_after` to notice, and to link to another
    /// master (rule 10).
    fn expire_lease(&mut self, master: MasterId) {
        let Some(Lease { name, lost_after_ms, .. }) = self.shared.lease(master).cloned() else {
            return;
        };
        let reason = format!("its master, {name}, is gone");
        let least = self.shared.clock + lost_after_ms;
        self.for_each_minion(|ctx| {
            if ctx.minion.remote_link.is_some_and(|link| link.master == master) {
                ctx.unlink(&reason);
                ctx.minion.lost_at = least;
                ctx.minion.grace = least;
                ctx.extend_waits(0, least);
            }
        });
        self.shared.announce(Notice::LeaseExpired(name));
        if let Some(leases) = &mut self.shared.leases {
            leases.all.remove(&master);
            leases.changed.insert(master);
        }
    }

    /// Records in this master's lease whether a backup is being read from it, so that no master
    /// deletes jobs meanwhile.
    pub fn set_backing_up(&mut self, is_backing_up: bool) {
        let own = self.shared.leases.as_ref().and_then(|leases| leases.all.get(&leases.me));
        if own.is_some_and(|lease| lease.is_backing_up != is_backing_up)
            && let Some(lease) = self.renew()
        {
            lease.is_backing_up = is_backing_up;
        }
    }

    /// The other masters that have a lease.
    pub fn others(&self) -> impl Iterator<Item = (MasterId, &Lease)> {
        self.shared.leases.iter().flat_map(Leases::others)
    }

    /// Which master holds the minion's link, and the id of the minion process at its other end.
    pub fn link_owner(&self, minion: &MinionId) -> Option<(LinkOwner, u64)> {
        let minion = self.minions.get(minion)?;
        let here = minion.link.as_ref().map(|link| LinkOwner::Here(link.id));
        Some((
            here.or(minion.remote_link.map(|link| LinkOwner::Other(link.master)))?,
            minion.instance,
        ))
    }

    /// The name of the master that holds the minion's link. `None` unless the store is shared.
    pub fn master_of(&self, minion: &MinionId) -> Option<&str> {
        let master = match self.link_owner(minion)?.0 {
            LinkOwner::Here(_) => self.shared.leases.as_ref()?.me,
            LinkOwner::Other(master) => master,
        };
        Some(&self.shared.lease(master)?.name)
    }

    pub(super) fn flush_leases(&mut self, changes: &mut Changes) {
        let Some(leases) = &mut self.shared.leases else { return };
        let changed = std::mem::take(&mut leases.changed).into_iter();
        changes.leases = changed.map(|id| (id, leases.all.get(&id).cloned())).collect();
        for id in std::mem::take(&mut leases.changed_links) {
            // A link record changes here only if the link is this master's, or has ended.
            let link_record =
                self.minions.get(&id).filter(|it| it.is_known()).map(|minion| LinkRecord {
                    master: if minion.link.is_some() { leases.me } else { 0 },
                    is_up: minion.is_up(),
                    instance: minion.instance,
                    last_seen_at_ms: minion.last_seen_at_ms,
                    lost_ms: minion.lost_at,
                    grace_ms: minion.grace,
                });
            changes.link_records.push((id, link_record));
        }
    }
}
