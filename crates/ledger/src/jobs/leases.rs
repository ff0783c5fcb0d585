//! Which master holds which link, and for how long (rule 16).

use std::collections::{BTreeMap, BTreeSet};

use brine_messages::MinionId;

use super::book::Book;
use super::desk::{Abroad, Desk};
use super::{Ledger, LinkId, Notice};
use crate::records::{Changes, Lease, MasterId, News, Seat};

/// A master that is later than this with its renewal was away. Less is a busy machine.
const LATE_MS: u64 = 1000;

/// The times of a lease.
#[derive(Clone, Copy)]
pub struct Terms {
    pub renewal_ms: u64,
    pub length_ms: u64,
}

impl Terms {
    pub fn of(lost_after_ms: u64) -> Self {
        Self { renewal_ms: 1000.min(lost_after_ms / 12), length_ms: 2000.max(lost_after_ms / 6) }
    }
}

/// Where a minion's link is.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Here(LinkId),
    Other(MasterId),
}

pub struct Leases {
    me: MasterId,
    name: String,
    pub all: BTreeMap<MasterId, Lease>,
    has_joined: bool,
    changed: BTreeSet<MasterId>,
    changed_seats: BTreeSet<MinionId>,
}

impl Leases {
    pub fn new(me: MasterId, name: String, all: Vec<(MasterId, Lease)>) -> Self {
        let (changed, changed_seats) = Default::default();
        Self { me, name, all: all.into_iter().collect(), has_joined: false, changed, changed_seats }
    }

    fn others(&self) -> impl Iterator<Item = (MasterId, &Lease)> {
        self.all.iter().map(|(id, lease)| (*id, lease)).filter(|(id, _)| *id != self.me)
    }
}

fn next_renewal(lease: &Lease) -> u64 {
    lease.renewed_ms + Terms::of(lease.lost_after_ms).renewal_ms
}

impl Book {
    fn lease(&self, master: MasterId) -> Option<&Lease> {
        self.leases.as_ref()?.all.get(&master)
    }

    pub fn renewal_due(&self) -> Option<u64> {
        Some(self.lease(self.leases.as_ref()?.me).map_or(self.clock, next_renewal))
    }

    /// The most ledger time that can have passed while a master was away.
    fn absence(&self, master: MasterId) -> u64 {
        let overdue = self.lease(master).filter(|lease| self.clock > next_renewal(lease) + LATE_MS);
        overdue.map_or(0, |lease| self.clock - lease.renewed_ms)
    }

    /// When the master of such a link last stood by it.
    pub fn vouched_at(&self, link: Option<Abroad>) -> Option<u64> {
        Some(self.lease(link.filter(|link| link.is_up)?.master)?.renewed_at_ms)
    }
}

impl Desk<'_> {
    /// The other masters are to learn how its link stands now.
    pub fn change_seat(&mut self) {
        if let Some(leases) = &mut self.book.leases {
            leases.changed_seats.insert(self.id.clone());
        }
    }

    /// Its time is kept here from now on.
    pub fn take_over(&mut self, link: Abroad) {
        let seen = self.book.vouched_at(Some(link));
        self.minion.last_seen_at_ms = self.minion.last_seen_at_ms.max(seen);
        self.minion.last_heard = self.book.clock;
        self.excuse(self.book.absence(link.master));
    }

    /// Its master was away for so long, while others kept the clock going (rule 10).
    fn excuse(&mut self, absence_ms: u64) {
        self.minion.last_heard = self.book.clock.min(self.minion.last_heard + absence_ms);
        if absence_ms > 0 {
            // The time that all minions got after an outage did not pass for this one either.
            self.minion.lost_at = self.minion.lost_at.max(self.book.earliest_loss) + absence_ms;
        }
        self.extend_waits(absence_ms, 0);
    }

    /// Another master has changed its link, which ends any that it has here.
    pub fn adopt_seat(&mut self, seat: Seat) {
        self.close_link();
        let Seat { master, is_up, instance, last_seen_at_ms, lost_ms, grace_ms } = seat;
        let minion = &mut *self.minion;
        minion.abroad = (master != 0).then_some(Abroad { master, is_up });
        (minion.instance, minion.last_seen_at_ms) = (instance, last_seen_at_ms);
        (minion.lost_at, minion.grace) = (lost_ms, grace_ms);
        self.schedule_all();
    }
}

impl Ledger {
    /// Ends the leases of masters that are gone or silent, and renews this one's.
    pub(super) fn tend_leases(&mut self, news: &News) {
        let (clock, lost_after_ms) = (self.book.clock, self.book.settings.lost_after_ms);
        let Some(leases) = &mut self.book.leases else { return };
        let (me, is_joining) = (leases.me, !std::mem::replace(&mut leases.has_joined, true));
        let is_over = |(id, lease): &(MasterId, &Lease)| {
            news.gone.contains(id)
                || clock >= lease.renewed_ms + Terms::of(lease.lost_after_ms).length_ms
        };
        let over: Vec<MasterId> = leases.others().filter(is_over).map(|(id, _)| id).collect();
        let is_alone = leases.others().count() == over.len();
        over.into_iter().for_each(|master| self.depose(master));

        let absence = self.book.absence(me);
        if absence > 0 {
            self.at_each_desk(|desk| {
                if desk.minion.link.is_some() {
                    desk.excuse(absence);
                    desk.change_seat();
                }
            });
        }
        let outage = (lost_after_ms / 4).max(Terms::of(lost_after_ms).renewal_ms + LATE_MS);
        // A database can have gone back only if no master has kept its connection. After a new one
        // nothing is held back, as the links have stayed and the database has all that we had read.
        if is_joining && is_alone {
            self.book.begin_term_with_hold();
        } else if news.has_reconnected {
            self.book.begin_term(self.book.commits.term().held_until_ms);
        }
        let is_after_outage = (is_joining && is_alone) || news.age_ms >= outage;
        if is_after_outage {
            self.resume();
        }
        if is_after_outage || self.book.renewal_due() <= Some(clock) {
            self.renew();
        }
    }

    fn renew(&mut self) -> Option<&mut Lease> {
        let (clock, wall_ms, settings) = (self.book.clock, self.book.wall_ms(), self.book.settings);
        let Leases { me, name, all, changed, .. } = self.book.leases.as_mut()?;
        changed.insert(*me);
        let lease = all.entry(*me).or_default();
        (lease.name, lease.lost_after_ms) = (name.clone(), settings.lost_after_ms);
        (lease.renewed_ms, lease.renewed_at_ms) = (clock, wall_ms);
        Some(lease)
    }

    /// Its minions need time to notice, and to find another (rule 10).
    fn depose(&mut self, master: MasterId) {
        let Some(Lease { name, lost_after_ms, .. }) = self.book.lease(master).cloned() else {
            return;
        };
        let (reason, least) =
            (format!("its master, {name}, is gone"), self.book.clock + lost_after_ms);
        self.at_each_desk(|desk| {
            if desk.minion.abroad.is_some_and(|link| link.master == master) {
                desk.unlink(&reason);
                (desk.minion.lost_at, desk.minion.grace) = (least, least);
                desk.extend_waits(0, least);
            }
        });
        self.book.announce(Notice::Deposed(name));
        if let Some(leases) = &mut self.book.leases {
            leases.all.remove(&master);
            leases.changed.insert(master);
        }
    }

    /// Says whether a backup is being read from this master.
    pub fn keep_jobs(&mut self, keeps_jobs: bool) {
        let own = self.book.leases.as_ref().and_then(|leases| leases.all.get(&leases.me));
        if own.is_some_and(|lease| lease.keeps_jobs != keeps_jobs)
            && let Some(lease) = self.renew()
        {
            lease.keeps_jobs = keeps_jobs;
        }
    }

    /// The other masters that have a lease.
    pub fn others(&self) -> impl Iterator<Item = (MasterId, &Lease)> {
        self.book.leases.iter().flat_map(Leases::others)
    }

    /// Where the minion's link is, and which of its processes has it.
    pub fn holder(&self, minion: &MinionId) -> Option<(Holder, u64)> {
        let minion = self.minions.get(minion)?;
        let here = minion.link.as_ref().map(|link| Holder::Here(link.id));
        Some((here.or(minion.abroad.map(|link| Holder::Other(link.master)))?, minion.instance))
    }

    /// The name of the master that holds its link, if there can be several.
    pub fn master_of(&self, minion: &MinionId) -> Option<&str> {
        let master = match self.holder(minion)?.0 {
            Holder::Here(_) => self.book.leases.as_ref()?.me,
            Holder::Other(master) => master,
        };
        Some(&self.book.lease(master)?.name)
    }

    pub(super) fn settle_leases(&mut self, changes: &mut Changes) {
        let Some(leases) = &mut self.book.leases else { return };
        let changed = std::mem::take(&mut leases.changed).into_iter();
        changes.leases = changed.map(|id| (id, leases.all.get(&id).cloned())).collect();
        for id in std::mem::take(&mut leases.changed_seats) {
            // Only its own master changes a seat and leaves it taken.
            let seat = self.minions.get(&id).filter(|it| it.is_known()).map(|minion| Seat {
                master: if minion.link.is_some() { leases.me } else { 0 },
                is_up: minion.is_up(),
                instance: minion.instance,
                last_seen_at_ms: minion.last_seen_at_ms,
                lost_ms: minion.lost_at,
                grace_ms: minion.grace,
            });
            changes.seats.push((id, seat));
        }
    }
}
