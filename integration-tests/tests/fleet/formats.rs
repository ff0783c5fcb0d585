//! Stored data of every earlier format opens, and that of a newer one is refused and left alone.

use std::fs;
use std::process::Command;

use brine_exec::spool;
use brine_integration_tests::harness::*;

/// `src/bin/fixture.rs` made them. Their keys protect nothing.
const FIXTURES: [&str; 2] = ["format-2.tar.gz", "format-3.tar.gz"];
const DATABASE_FIXTURES: [&str; 2] = ["postgres-1.tar.gz", "postgres-2.tar.gz"];

fn unpack(fixture: &str) -> Fleet {
    let fleet = Fleet::new(&format!("auto_accept: false\nkeep_jobs_seconds: 0\n{SLED}"));
    fleet.configure_minion("m1", "trust_first_master: false");
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(repository("integration-tests/fixtures").join(fixture));
    Background::start(tar.current_dir(fleet.dir())).finish().exits(0);
    fleet
}

/// Starts the fleet, and returns the jids of the jobs that were open.
fn check_history(fleet: &mut Fleet) -> String {
    fleet.start_service(MASTER);
    for line in fleet.read("ended").lines() {
        let stored: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        let shown = fleet.show(stored["jid"].as_str().unwrap());
        stored.iter().for_each(|(field, value)| assert_eq!(shown[field], *value, "{field}"));
    }
    let keys = fleet.brine(&["key", "-L"]).exits(0).stdout;
    assert_eq!(keys, "Accepted Keys:\nm1\nDenied Keys:\nUnaccepted Keys:\nRejected Keys:\nm2\n");
    assert_eq!(fleet.spools("m1").len(), 2);
    fleet.start_service("m1");
    until("the spools are reported", || fleet.spools("m1").is_empty());
    fleet.read("open")
}

fn check_whole(mut fleet: Fleet) {
    let open = check_history(&mut fleet);
    let open: Vec<&str> = open.lines().collect();
    fleet.attach(open[0]).is("succeeded", true).returns("a\nb");
    fleet.attach(open[1]).is("interrupted", true).returns("a");
    fleet.attach(open[2]).is("succeeded", true).returns("queued");
    fleet.configure_minion("m3", &format!("join_token: {}", fleet.read("token")));
    fleet.start_service("m3");
    fleet.wait_until_up(2);
}

/// Returns its URL.
fn use_database(fleet: &mut Fleet) -> String {
    let url = fleet.database().url();
    fleet.write("master/master.d/upgrade.conf", &format!("store: {url}"));
    url
}

#[test]
fn a_store_keys_and_spools_of_each_format_open_whole() {
    FIXTURES.into_iter().map(unpack).for_each(check_whole);
}

#[test]
fn a_store_of_each_format_moves_to_a_database_whole() {
    for mut fleet in FIXTURES.into_iter().filter(|_| needs::postgres()).map(unpack) {
        let url = use_database(&mut fleet);
        fleet.brine(&["master", "--migrate-to", &url]).exits(0);
        check_whole(fleet);
    }
}

#[test]
fn a_database_of_each_format_opens_whole() {
    for mut fleet in DATABASE_FIXTURES.into_iter().filter(|_| needs::postgres()).map(unpack) {
        let dump = fleet.path("database.sql");
        fleet.database().load(&dump);
        use_database(&mut fleet);
        check_whole(fleet);
    }
}

#[test]
fn a_backup_of_each_format_restores() {
    for fixture in FIXTURES {
        let mut fleet = unpack(fixture);
        fs::remove_dir_all(fleet.data_dir(MASTER)).unwrap();
        fleet.brine(&["master", "--restore", fleet.path("backup").to_str().unwrap()]).exits(0);
        let open = check_history(&mut fleet);
        open.lines().for_each(|jid| assert_eq!(fleet.show(jid)["status"], "lost"));
        fleet.late(open.lines().next().unwrap()).is("succeeded", true).returns("a\nb");
    }
}

#[test]
fn a_newer_store_key_or_spool_is_refused_and_left_as_it_is() {
    let opened = spool::Opened { format: spool::FORMAT + 1, ..Default::default() };
    let cases = [
        (MASTER, "store/format", b"99\n".to_vec(), "has format \"99\", and this Brine reads"),
        (MASTER, "pki/master.key", b"Brine key, format 99\n".to_vec(), "comes from a newer Brine"),
        (
            "m1",
            "spool/20300101000000000000",
            spool::encode(&spool::Record::Opened(opened)),
            "run the newer Brine",
        ),
    ];
    for (service, file, bytes, message) in cases {
        let fleet = unpack(FIXTURES[0]);
        let path = fleet.data_dir(service).join(file);
        fs::write(&path, &bytes).unwrap();
        Background::start(&mut fleet.service_command(service)).finish().exits(78).says(message);
        assert_eq!(fs::read(path).unwrap(), bytes);
    }
}
