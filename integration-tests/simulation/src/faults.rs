//! Everything that can go wrong, and what operators do meanwhile.

use crate::LOST_AFTER;
use crate::database::CommitFault;
use crate::host::{Host, Supervisor};
use crate::network::Connection;
use crate::scene::Scene;
use crate::world::World;
use brine_messages::v1::request::Body;
use brine_messages::v1::{CancelJob, KeyState};

pub type Fault = (&'static str, fn(&mut World));

pub const FAULTS: &[Fault] = &[
    ("link: cut", |world| cut(world, true, true)),
    ("link: half open", |world| {
        let minion_is_told = world.scene.random.bool();
        cut(world, !minion_is_told, minion_is_told)
    }),
    ("link: dropped in silence", |world| cut(world, false, false)),
    ("link: delayed", |world| {
        let until = world.scene.later();
        let which = world.scene.random.u8(1..4);
        on_connection(&mut world.scene, |connection, _| {
            connection.up.stall(if which & 1 > 0 { until } else { 0 });
            connection.down.stall(if which & 2 > 0 { until } else { 0 });
        });
    }),
    ("master: crashed", |World { masters, scene, .. }| {
        let (master, database) = masters.any(scene);
        master.crash(scene.later(), database, scene)
    }),
    ("master: crashed between actions", |world| {
        world.masters.database.fault = Some(CommitFault::CrashAmongEffects)
    }),
    ("master: frozen", |World { masters, scene, .. }| {
        masters.any(scene).0.freeze(scene.later(), scene)
    }),
    ("master: write failed", |world| world.masters.database.fault = Some(CommitFault::WriteFails)),
    ("master: sync failed", |world| world.masters.database.fault = Some(CommitFault::SyncFails)),
    ("master: clock stepped", |World { masters, scene, .. }| {
        let offset = scene.pick(&[1, 1_700_000_000_000, 1_700_003_600_000]);
        masters.any(scene).0.set_clock(offset);
    }),
    ("master: backed up, or restored", |World { masters, scene, .. }| match masters.backup {
        Some(_) if !scene.one_in(3) => masters.restore(scene),
        _ => masters.backup = Some(masters.database.store.clone()),
    }),
    ("store: copied, or gone back", |World { masters, scene, .. }| masters.go_back(false, scene)),
    ("store: copied, or gone back with its whole disk", |World { masters, scene, .. }| {
        masters.go_back(true, scene)
    }),
    // The cancels come before any minion can say that it has started a run since the copy.
    ("store: copied, or gone back and its jobs cancelled", |World { masters, scene, .. }| {
        masters.go_back(true, scene);
        // With a Start still under way, the cancel's `ran: false` would be wrong. The guarantees
        // state that limit, and this fault is about the runs that have started.
        let is_quiet = scene.network.connections.values().all(|it| !it.down.has_message());
        if is_quiet && !masters.all[0].is_working() {
            masters.all[0].crash(scene.now, &mut masters.database, scene);
            masters.tick(0, scene);
            for jid in masters.database.store.jobs.keys().rev().take(3) {
                masters.all[0].request(Body::CancelJob(CancelJob { jid: jid.to_string() }), scene);
            }
        }
    }),
    ("minion: crashed", |world| {
        on_host(world, |host, scene| host.crash(scene.later(), true, scene))
    }),
    ("minion: crashed between actions", |world| on_host(world, |host, _| host.will_crash = true)),
    ("minion: frozen", |world| on_host(world, |host, scene| host.away_until = scene.later())),
    ("minion: stuck in a sweep", |world| {
        on_host(world, |host, scene| host.stuck_until = scene.later())
    }),
    ("minion: journal wiped", |world| {
        on_host(world, |host, scene| {
            host.machine.wipe(scene);
            if !scene.one_in(4) {
                host.crash(scene.later(), true, scene);
            }
        })
    }),
    ("host: rebooted", |world| {
        on_host(world, |host, scene| {
            host.crash(scene.later(), false, scene);
            host.machine.reboot(scene);
        })
    }),
    ("supervisor: killed", |world| on_supervisor(world, |supervisor, _| supervisor.kill())),
    ("supervisor: stopped", |world| {
        on_supervisor(world, |supervisor, _| supervisor.stopped = true)
    }),
    ("supervisor: hung", |world| {
        on_supervisor(world, |supervisor, scene| supervisor.hung_until = scene.later())
    }),
    ("operator: cancelled a job", |World { masters, scene, .. }| {
        let newest = masters.database.store.jobs.keys().rev().take(3).copied().collect::<Vec<_>>();
        if let Some(jid) = scene.random.choice(newest) {
            masters
                .any(scene)
                .0
                .request(Body::CancelJob(CancelJob { jid: jid.to_string() }), scene);
        }
    }),
    ("operator: cancelled a run", |World { masters, scene, .. }| {
        let newest = masters.database.store.runs.keys().rev().take(6).cloned().collect::<Vec<_>>();
        if let Some((jid, minion)) = scene.random.choice(newest) {
            masters.all.iter_mut().for_each(|master| master.cancel_run(jid, &minion));
        }
    }),
    ("operator: rejected or accepted a key", |World { masters, scene, hosts, .. }| {
        let id = &hosts[scene.random.usize(..hosts.len())].machine.id;
        let is_accepted = masters.database.store.is_accepted(id);
        let state = if is_accepted { KeyState::Rejected } else { KeyState::Accepted };
        masters.any(scene).0.change_key(id, state, scene);
    }),
];

/// Further faults, for masters that share a database.
pub const SHARED_FAULTS: &[Fault] = &[
    ("database: killed", |World { masters, scene, .. }| {
        masters.kill_database(scene.later(), scene)
    }),
    ("database: frozen", |World { masters, scene, .. }| {
        masters.stall_database(scene.later(), scene)
    }),
    // The master's freeze falls within the time that its minion gets to come back.
    ("minion: frozen, then the database, then its master", |world| {
        let Some(connection) = world.scene.random.choice(world.scene.network.connections.values())
        else {
            return;
        };
        let (master, minion) = (connection.master, connection.minion.clone());
        let host = world.hosts.iter_mut().find(|host| host.machine.id == minion).unwrap();
        host.away_until = world.scene.now + 5 * LOST_AFTER;
        world.pass_until(world.scene.now + LOST_AFTER / 3);
        let until = world.scene.now + LOST_AFTER / 2;
        world.masters.stall_database(until, &mut world.scene);
        world.pass_until(until + 1000);
        let until = world.scene.now + world.scene.pick(&[8000, 45_000]);
        world.masters.all[master].freeze(until, &mut world.scene);
    }),
    ("database: notifications lost, or no more", |world| {
        world.masters.database.loses_hints ^= true
    }),
    ("master: frozen between actions", |world| {
        world.masters.database.fault = Some(CommitFault::FreezeAmongEffects)
    }),
    // The other masters wait for a while, and then end the frozen master's session.
    ("master: frozen with the write lock", |World { masters, scene, .. }| {
        let (master, database) = masters.any(scene);
        if let Some(id) = master.id().filter(|_| master.is_working()) {
            master.freeze(scene.later(), scene);
            database.sessions.remove(&id);
            masters.stall_database(scene.now + 5000, scene);
        }
    }),
];

fn on_connection(scene: &mut Scene, harm: impl FnOnce(&mut Connection, &mut fastrand::Rng)) {
    let Scene { network, random, .. } = scene;
    if let Some(connection) = random.choice(network.connections.values_mut()) {
        harm(connection, random);
    }
}

fn cut(world: &mut World, master_is_told: bool, minion_is_told: bool) {
    on_connection(&mut world.scene, |connection, random| {
        connection.up.cut(master_is_told, random);
        connection.down.cut(minion_is_told, random);
    });
}

fn on_host(World { hosts, scene, .. }: &mut World, harm: impl FnOnce(&mut Host, &mut Scene)) {
    let index = scene.random.usize(..hosts.len());
    harm(&mut hosts[index], scene);
    hosts[index].stir();
}

fn on_supervisor(world: &mut World, harm: impl FnOnce(&mut Supervisor, &mut Scene)) {
    on_host(world, |host, scene| {
        if let Some(supervisor) = scene.random.choice(&mut host.machine.supervisors) {
            harm(supervisor, scene);
        }
    });
}
