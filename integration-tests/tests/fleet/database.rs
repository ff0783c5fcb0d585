//! A master's way to its database: moving there, TLS, and what it refuses.

use std::fs;

use brine_integration_tests::harness::*;
use serde_json::json;

fn refusal(fleet: &Fleet, name: &str) -> Output {
    Background::start(&mut fleet.service_command(name)).finish().exits(78)
}

fn use_store(fleet: &Fleet, store: &str) {
    fleet.write("master/master.d/test.conf", &format!("auto_accept: false\nstore: {store}"));
}

fn all_events(fleet: &Fleet, count: usize) -> String {
    let count = count.to_string();
    fleet.brine(&["events", "--out=jsonl", "--since", "0", "--count", &count]).exits(0).stdout
}

#[test]
fn a_store_moves_to_a_database_whole_and_no_minion_enrols_again() {
    if !needs::postgres() {
        return;
    }
    let mut fleet = Fleet::start_with_http(2, SLED);
    let (url, api) = (fleet.database().url(), fleet.api(&["ci"]));
    let join_token = fleet.brine(&["key", "token"]).exits(0).stdout;
    let ended = ["echo small", "seq 400000", "exit 3"].map(|command| fleet.run("m1", command));
    fleet.call(&["m2", "mine.send", "word", "hello", "mine_function=test.echo"]);
    let mark = "echo $BRINE_RUN >> $FLEET/f";
    let running = fleet.begin("m1", &format!("{mark}; echo a; {}; echo b", Fleet::GATE));
    fleet.stop("m2");
    let queued = fleet.submit(&["m2", "cmd.run", mark]);
    let events = all_events(&fleet, 17);

    let migrate = ["master", "--migrate-to", &url];
    fleet.brine(&migrate).exits(78).says("another master is using");
    fleet.stop(MASTER);
    use_store(&fleet, &url);
    refusal(&fleet, MASTER).says("--migrate-to");
    let moved = fleet.brine(&migrate).exits(0).says("keys: 2. Jobs: 6. Open runs, which go on: 2.");
    assert!(!moved.stderr.contains("secret"), "{}", moved.stderr);
    fleet.brine(&migrate).exits(78).says("has keys or jobs already");
    use_store(&fleet, "sled");
    refusal(&fleet, MASTER).says("has moved to postgres://");

    use_store(&fleet, &url);
    fleet.start_service(MASTER);
    ended.iter().for_each(|run| assert!(fleet.show(run.field("jid")) == *run));
    assert_eq!(all_events(&fleet, 17), events);
    assert_eq!(api.send("minions", &[], None).status, 200);
    fleet.call(&["m1", "mine.get", "id:m2", "word", "grain"]).returns(json!({"m2": "hello"}));
    fleet.configure_minion("m3", &format!("join_token: {join_token}"));
    fleet.start_service("m2");
    fleet.start_service("m3");
    fleet.wait_until_up(3);
    fleet.open_gate();
    fleet.attach(&running).is("succeeded", true).returns("a\nb");
    fleet.attach(&queued).is("succeeded", true);
    assert_eq!(fleet.read("f"), format!("{running}:m1\n{queued}:m2\n"));
}

#[test]
fn a_backup_of_a_database_restores_to_either_store() {
    if !needs::postgres() {
        return;
    }
    let (mut fleet, _wires) = Fleet::with_masters(1, "");
    fleet.add_minions(1);
    let run = fleet.run("m1", "seq 400000");
    let (file, url) = (fleet.path("backup"), fleet.database().url());
    let restore = ["master", "--restore", file.to_str().unwrap()];
    fleet.brine(&["master", "--backup", restore[2]]).exits(0);
    fleet.stop(MASTER);
    fleet.brine(&restore).exits(78).says("DROP SCHEMA brine CASCADE");
    fleet.database().sql("DROP SCHEMA brine CASCADE");
    for store in [&url, "sled"] {
        use_store(&fleet, store);
        fleet.brine(&restore).exits(0).says("keys: 1. Jobs: 1.");
        fleet.start_service(MASTER);
        assert!(fleet.show(run.field("jid")) == run);
        fleet.run("m1", "true").is("succeeded", true);
        fleet.stop(MASTER);
    }
}

#[test]
fn a_master_says_what_is_wrong_with_its_database_and_never_its_password() {
    if !needs::postgres() {
        return;
    }
    let (mut fleet, _wires) = Fleet::with_masters(1, "");
    let url = fleet.database().url();
    fleet.stop(MASTER);
    for (store, message) in [
        (url.replace("secret", "secrets"), "password authentication failed"),
        (format!("{url}x"), "\"brinex\" does not exist"),
        (format!("{url}?sslmode=verify-full"), "switch its ssl on"),
        (format!("{url}?sslmode=prefer"), "verify-full or disable"),
        (url.replace("postgres:", "mysql:"), "write a URL"),
    ] {
        use_store(&fleet, &store);
        let said = refusal(&fleet, MASTER).says(message).stderr;
        assert!(!said.contains("secret"), "{said}");
    }

    use_store(&fleet, &url);
    fleet.database().sql("UPDATE brine.head SET format = 99");
    refusal(&fleet, MASTER).says("has format \"99\"");
    fleet.database().sql("UPDATE brine.head SET format = 1");
    fs::remove_file(fleet.data_dir(MASTER).join("pki/master.key")).unwrap();
    refusal(&fleet, MASTER).says("copy master.key from the pki_dir");
}

#[test]
fn a_master_that_starts_before_its_database_waits_for_it() {
    if !needs::postgres() {
        return;
    }
    let mut fleet = Fleet::new("");
    let url = fleet.database().url();
    fleet.database().kill();
    fleet.configure_http();
    fleet.add_master(MASTER, &url, "");
    fleet.brine(&["jobs"]).exits(69).says("is not available");
    assert_eq!(fleet.stranger().send("/readyz", &[], None).status, 503);
    fleet.database().restart(&["synchronous_commit=off"]);
    fleet.add_minions(1);
    assert_eq!(fleet.stranger().send("/readyz", &[], None).status, 200);

    // Brine's own commits are synchronous, whatever the server's default.
    let jid = fleet.run("m1", "true").is("succeeded", true).field("jid").to_owned();
    fleet.database().restart(&[]);
    fleet.wait_until_up(1);
    fleet.show(&jid).is("succeeded", true);
}

#[test]
fn the_databases_certificate_is_checked() {
    if !needs::postgres() {
        return;
    }
    let mut fleet = Fleet::new("");
    let host = fleet.address.ip().to_string();
    let [right, wrong] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed([host.clone()]).unwrap());
    let database = fleet.database();
    database.add_file("server.crt", &right.cert.pem());
    database.add_file("server.key", &right.signing_key.serialize_pem());
    database.add_file("pg_hba.conf", "local all all trust\nhostssl all all all scram-sha-256");
    database.restart(&["ssl=on"]);
    let url = database.url();

    use_store(
        &fleet,
        &format!("{url}?sslrootcert={}", fleet.write("wrong.pem", &wrong.cert.pem())),
    );
    refusal(&fleet, MASTER).says("invalid peer certificate").says("sslrootcert");
    use_store(&fleet, &url);
    refusal(&fleet, MASTER).says("no encryption");
    let ca = fleet.write("right.pem", &right.cert.pem());
    fleet.add_master(MASTER, &format!("{url}?sslrootcert={ca}"), "");
    fleet.add_minions(1);
    fleet.run("m1", "echo hi").returns("hi");
}
