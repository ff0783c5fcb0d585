//! What the services do for an init system. The guests in `../../guests` have the real ones.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixDatagram;

use brine_integration_tests::harness::*;

#[test]
fn both_services_say_when_they_are_ready_and_feed_their_watchdog() {
    let mut fleet = Fleet::new("");
    fleet.configure_minion("m1", "");
    // The minion needs no master for that.
    for name in ["m1", MASTER] {
        let path = fleet.path(&format!("{name}.notify"));
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_nonblocking(true).unwrap();
        let mut command = fleet.service_command(name);
        fleet.adopt(
            name,
            Background::start(command.env("NOTIFY_SOCKET", path).env("WATCHDOG_USEC", "90000")),
        );
        for expected in ["READY=1", "WATCHDOG=1", "WATCHDOG=1"] {
            let mut notice = [0; 64];
            let length = until_some(expected, || socket.recv(&mut notice).ok());
            assert_eq!(&notice[..length], expected.as_bytes());
        }
    }
    fleet.brine(&["minions"]).exits(0);
}

/// Stops the daemon when it is dropped.
struct Respawner(Process);

impl Drop for Respawner {
    fn drop(&mut self) {
        self.0.signal(Signal::SIGTERM);
    }
}

#[test]
fn a_daemon_comes_back_after_a_crash_follows_its_log_and_stops_whole() {
    let fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    let start = || Background::start(fleet.service_command("m1").arg("--daemon")).finish();
    start().exits(0);
    let respawner = Respawner(process(&fleet.read("m1/run/brine-minion.respawner.pid")));
    start().exits(78).says("running already");
    fleet.wait_until_up(1);
    let jid = fleet.begin("m1", &format!("echo a; {}; echo b", Fleet::GATE));

    let log = "m1/var/log/brine/minion.log";
    fs::rename(fleet.path(log), fleet.path("rotated")).unwrap();
    process(&fleet.read("m1/run/brine-minion.pid")).signal(Signal::SIGKILL);
    until("it is linked again", || fleet.read(log).contains(" linked "));
    assert!(fleet.read(log).contains("killed with SIGKILL"));
    fleet.open_gate();
    fleet.attach(&jid).returns("a\nb");

    let minion = process(&fleet.read("m1/run/brine-minion.pid"));
    respawner.0.signal(Signal::SIGTERM);
    until("the respawner ends", || !respawner.0.is_alive());
    assert!(!minion.is_alive() && !fleet.path("m1/run/brine-minion.pid").exists());
}

#[test]
fn a_daemon_that_cannot_start_says_why_and_leaves_nothing() {
    let fleet = Fleet::start(1);
    Background::start(fleet.service_command("m1").arg("-d"))
        .finish()
        .exits(78)
        .says("another minion is using");
    assert!(!fleet.path("m1/run/brine-minion.respawner.pid").exists());
}

#[test]
fn a_log_that_cannot_be_opened_stops_nothing_and_is_taken_up_later() {
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "log_file: logs/minion");
    fs::write(fleet.path("m1/logs"), "").unwrap();
    fleet.spawn_service("m1");
    fleet.service("m1").wait_for("warning: cannot create");
    fs::remove_file(fleet.path("m1/logs")).unwrap();
    fleet.wait_until_up(1);
    fleet.run("m1", "true").is("succeeded", true);
    assert!(fleet.read("m1/logs/minion").contains("starting a run"));
}

#[test]
fn a_master_gives_up_root_and_keeps_its_data_through_that_and_a_restore() {
    if !needs::root() {
        return;
    }
    for key_place in ["", "pki_dir: keys"] {
        let mut fleet = Fleet::start_with(1, &format!("{key_place}\n{SLED}"));
        fs::set_permissions(fleet.dir(), fs::Permissions::from_mode(0o755)).unwrap();
        let run = fleet.run("m1", "seq 20000");
        let configure = |fleet: &Fleet, user: &str| {
            fs::write(fleet.path("master/master.d/user.conf"), user).unwrap();
        };
        let uid = |fleet: &Fleet| {
            let status =
                fs::read_to_string(format!("/proc/{}/status", fleet.service(MASTER).process.pid));
            status.unwrap().lines().find(|line| line.starts_with("Uid:")).unwrap().to_owned()
        };
        configure(&fleet, "user: nobody");
        fleet.restart(MASTER);
        assert_eq!(uid(&fleet), "Uid:\t65534\t65534\t65534\t65534");
        fleet.run("m1", "seq 20000").is("succeeded", true);

        // With no `user` in the config, a master that starts as root becomes the data's owner.
        configure(&fleet, "");
        let (backup, store) = (fleet.path("backup"), fleet.data_dir(MASTER).join("store"));
        fleet.brine(&["master", "--backup", backup.to_str().unwrap()]).exits(0);
        fleet.kill(MASTER);
        let key = match key_place {
            "" => fleet.data_dir(MASTER).join("pki/master.key"),
            _ => fleet.path("master/keys/master.key"),
        };
        fs::remove_file(&key).unwrap();
        fleet.brine(&["master", "--restore", backup.to_str().unwrap()]).exits(78);
        fs::remove_dir_all(&store).unwrap();
        let (whole, cut) = (fs::read(&backup).unwrap(), fleet.path("cut"));
        fs::write(&cut, &whole[..whole.len() - 1]).unwrap();
        fleet.brine(&["master", "--restore", cut.to_str().unwrap()]).exits(1);
        assert!(!key.exists(), "a restore that was refused has left a key");
        fleet.brine(&["master", "--restore", backup.to_str().unwrap()]).exits(0);
        assert_eq!(store.join("format").metadata().unwrap().uid(), 65534);
        fleet.start_service(MASTER);
        assert!(uid(&fleet).ends_with("65534") && fleet.show(run.field("jid")) == run);

        configure(&fleet, "user: no-such-user");
        fleet.brine(&["master", "--check-config"]).exits(78).says("no such user");
    }
}
