//! A master's way to its database: moving there, TLS, and what it refuses.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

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
    assert_eq!(fleet.anonymous_api().send("/readyz", &[], None).status, 503);
    fleet.database().restart(&["synchronous_commit=off"]);
    fleet.add_minions(1);
    assert_eq!(fleet.anonymous_api().send("/readyz", &[], None).status, 200);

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

/// Runs a command line in the fleet's folder, and gives the database the certificate that it makes.
fn make_certificate(fleet: &mut Fleet, script: &str) {
    let made =
        Command::new("sh").args(["-ec", script]).current_dir(fleet.path("")).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    for name in ["server.crt", "server.key"] {
        let text = fleet.read(name);
        fleet.database().add_file(name, &text);
    }
    fleet.database().restart(&["ssl=on"]);
}

#[test]
fn the_advice_for_a_certificate_from_postgresqls_manual_works_and_tls_1_2_is_refused() {
    if !needs::postgres() || !needs::program("openssl") {
        return;
    }
    let mut fleet = Fleet::new("");
    let host = fleet.address.ip();
    let url =
        format!("{}?sslrootcert={}", fleet.database().url(), fleet.path("root.crt").display());
    use_store(&fleet, &url);
    let self_signed = format!(
        "openssl req -new -x509 -nodes -text -out server.crt -keyout server.key -subj /CN={host}
         cp server.crt root.crt"
    );
    let signed_by_a_root = format!(
        "openssl req -new -x509 -nodes -out root.crt -keyout root.key -subj /CN=root
         openssl req -new -nodes -out server.csr -keyout server.key -subj /CN={host}
         openssl x509 -req -in server.csr -CA root.crt -CAkey root.key -CAcreateserial -out server.crt"
    );
    let advice = [self_signed, signed_by_a_root].map(|script| {
        make_certificate(&mut fleet, &script);
        let said = refusal(&fleet, MASTER).says("host in its subjectAltName").stderr;
        said.split('`').nth(1).unwrap().to_owned()
    });

    let command = advice[0].replace("DNS:", "IP:").replace("HOST", &host.to_string());
    make_certificate(&mut fleet, &format!("{command}; cp server.crt root.crt"));
    fleet.database().restart(&["ssl=on", "ssl_max_protocol_version=TLSv1.2"]);
    refusal(&fleet, MASTER).says("Brine needs TLS 1.3");
    fleet.database().restart(&["ssl=on"]);
    fleet.add_master(MASTER, &url, "");
    fleet.brine(&["jobs"]).exits(0);
    let versions = "SELECT DISTINCT version FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
        WHERE application_name = 'brine'";
    assert_eq!(fleet.database().sql(versions), "TLSv1.3");
}

/// Copies a file to `m1`, for which the master uses its pool of database connections.
fn copy_works(fleet: &Fleet) {
    let (source, copy) = (fleet.write("source", "text"), fleet.write("copy", ""));
    fleet.brine(&["cp", "-t", "100", "m1", &source, &copy]).exits(0);
    assert_eq!(fleet.read("copy"), "text");
}

fn listeners(fleet: &mut Fleet) -> String {
    fleet.database().sql("SELECT count(*) FROM pg_stat_activity WHERE query = 'LISTEN brine'")
}

#[test]
fn a_host_that_accepts_and_stays_silent_does_not_hide_the_next() {
    if !needs::postgres() {
        return;
    }
    let mut fleet = Fleet::new("");
    // The kernel completes the TCP handshake, and nobody ever reads.
    let silent = TcpListener::bind((fleet.address.ip(), 0)).unwrap();
    let silent_address = silent.local_addr().unwrap();
    let url = fleet.database().url().replace('@', &format!("@{silent_address},"));

    use_store(&fleet, &url.replace("secret", "secrets"));
    refusal(&fleet, MASTER)
        .says(&format!("at {silent_address}, it has not answered for 3s"))
        .says("password authentication failed");
    fleet.add_master(MASTER, &url, "");
    fleet.add_minions(1);
    copy_works(&fleet);
    until("the master listens", || listeners(&mut fleet) == "1");
}

#[test]
fn masters_work_through_pgbouncer_in_session_mode() {
    if !needs::pgbouncer() {
        return;
    }
    let mut fleet = Fleet::new("");
    let pooler = PgBouncer::before(fleet.database());
    let url = Postgres::url_at(pooler.address);
    use_store(&fleet, &url.replace("secret", "secrets"));
    refusal(&fleet, MASTER).says("authentication failed");

    let [first, second, _] = MASTERS;
    fleet.add_master(first, &url, "");
    fleet.add_master(second, &url, "");
    fleet.add_minion_on("m1", &[second, first]);
    fleet.run("m1", "echo hi").is("succeeded", true).returns("hi");
    copy_works(&fleet);
    until("both masters listen", || listeners(&mut fleet) == "2");

    // The pooler keeps the server's session, which must hold no lock or statement of this master.
    fleet.kill(second);
    fleet.wait_until_on("m1", first);
    fleet.start_service(second);
    fleet.talk_to(second).run("m1", "echo again").is("succeeded", true).returns("again");
}

#[test]
fn links_stay_and_a_submission_waits_while_the_database_restarts() {
    if !needs::postgres() {
        return;
    }
    let mut fleet = Fleet::new("");
    let url = fleet.database().url();
    let [first, second, _] = MASTERS;
    for (master, minion) in [(first, "m1"), (second, "m2")] {
        fleet.add_master(master, &url, "");
        fleet.add_minion_on(minion, &[master]);
    }
    copy_works(&fleet);
    let mark = "echo $BRINE_RUN >> $FLEET/f";
    let running = fleet.begin("m1", &format!("{mark}; echo a; {}; echo b", Fleet::GATE));

    fleet.database().kill();
    let waiting = fleet.background(&["--out=jsonl", "m2", "cmd.run", mark]);
    fleet.open_gate();
    let_pass(std::time::Duration::from_secs(2));
    fleet.database().restart(&[]);

    waiting.finish().exits(0).record().is("succeeded", true);
    fleet.talk_to(second).attach(&running).is("succeeded", true).returns("a\nb");
    assert_eq!(fleet.read("f").lines().count(), 2);
    copy_works(&fleet);
    for name in [first, second, "m1", "m2"] {
        let log = fleet.service(name).text();
        assert!(!log.contains("the link is down") && !log.contains("refusing jobs"), "{log}");
    }
}

#[test]
fn a_connection_that_breaks_in_the_middle_of_turns_costs_no_link_and_repeats_no_run() {
    if !needs::postgres() {
        return;
    }
    let (mut fleet, wires) = Fleet::with_masters(1, "");
    fleet.add_minions(1);
    let mut jids = Vec::new();
    // A cut by the count of bytes falls inside a statement or its answer, and never in a pause.
    for bytes in [30_000, 23_000, 17_000] {
        wires[0].cut_every(bytes);
        for _ in 0..8 {
            let run = fleet.run("m1", "echo $BRINE_RUN >> $FLEET/f; echo hi");
            jids.push(run.is("succeeded", true).returns("hi").field("jid").to_owned());
        }
    }
    let marks: String = jids.iter().map(|jid| format!("{jid}:m1\n")).collect();
    assert_eq!(fleet.read("f"), marks);
    let log = fleet.service(MASTER).text();
    assert!(log.matches("the database was away, and is back").count() > 5, "{log}");
    assert!(!log.contains("refusing jobs"), "{log}");
    assert!(!fleet.service("m1").text().contains("the link is down"));
}
