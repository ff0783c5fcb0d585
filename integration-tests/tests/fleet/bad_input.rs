//! Bad flags, config and bytes get one clear error, and crash nothing.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use brine_config::{MasterConfig, MinionConfig};
use brine_integration_tests::harness::*;
use brine_transport::zmtp::{self, SocketType};

#[test]
fn bad_usage_is_exit_64_and_needs_no_master() {
    let fleet = Fleet::new("");
    let cases: &[(&[&str], &str)] = &[
        (&[], "Usage"),
        (&["*"], "<FUNCTION>"),
        (&["*", "uptime"], "put cmd.run before it"),
        (&["web[1", "test.ping"], "character 4"),
        (&["", "test.ping"], "target is empty"),
        (&["-L", "a,b/c", "test.ping"], r#""b/c" is not a valid minion id"#),
        (&["-t", "soon", "*", "test.ping"], "not a duration"),
        (&["--deadline", "0", "*", "test.ping"], "not a duration"),
        (&["--out=xml", "*", "test.ping"], "jsonl"),
        (&["--asnyc", "*", "test.ping"], "--async"),
        (&["jbos"], "did you mean `brine jobs`"),
        (&["jobs", "show", "../x"], "20 digits"),
        (&["key", "token", "--uses", "0"], "--uses"),
        (&["key", "-A", "-D"], "cannot be used with"),
        (&["token", "create"], "<NAME>"),
    ];
    for (arguments, message) in cases {
        fleet.brine(arguments).exits(64).says(message);
    }
    fleet.brine(&["*", "test.ping"]).exits(69).says("control.sock").says("brine master");
    fleet.brine(&["events"]).exits(69);
}

#[test]
fn bad_config_is_exit_78_with_its_place() {
    let cases = [
        (MASTER, "\nport: http", "test.conf:2: port: write a whole number"),
        (MASTER, "lost_after: 1 minute or so", "test.conf:1: lost_after:"),
        (MASTER, "auto_accept: perhaps", "true or false"),
        (MASTER, "max_output: lots", "128MiB"),
        (MASTER, "root_dir: here", "absolute path"),
        (MASTER, "port: 1\nport: 2", "test.conf:2: the key \"port\" comes twice"),
        (MASTER, "port: [1", "not valid YAML"),
        (MASTER, "port=1", "`key: value`"),
        (MASTER, "open_mode: True", "does not support `open_mode`"),
        ("m1", "id: a b", "not a valid minion id"),
        ("m1", "master: a:b", "HOST:PORT"),
        ("m1", "master:\nmastr: a", "did you mean `master`?"),
        ("m1", "trust_first_master: false", "join_token"),
        ("m1", "join_token: brine1-abc", "not a whole join token"),
        ("m1", "master_finger: ab:cd", "32 pairs"),
        ("m1", "job_env: [A]", "write a map"),
    ];
    for (service, config, message) in cases {
        let fleet = Fleet::new(if service == MASTER { config } else { "" });
        fleet.configure_minion("m1", config);
        Background::start(&mut fleet.service_command(service)).finish().exits(78).says(message);
    }
    Fleet::new("").brine(&["-c", "/no/such", "minions"]).exits(78).says("/no/such");
}

#[test]
fn an_unknown_key_is_a_warning_and_windows_line_ends_are_fine() {
    let fleet = Fleet::start_with(
        0,
        "\u{feff}auto_acept: true \r\nopen_mode: False\r\nlost_after: 30  \r\n",
    );
    fleet.service(MASTER).wait_for(
        "test.conf:1: the key \"auto_acept\" has no effect in Brine: did you mean `auto_accept`?",
    );
    assert_eq!(MasterConfig::load(&fleet.path(MASTER)).unwrap().lost_after.as_secs(), 30);
}

#[test]
fn the_sample_config_shows_the_real_keys_and_defaults() {
    let (active, empty) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for role in ["master", "minion"] {
        let sample = fs::read_to_string(repository("packaging/config").join(role)).unwrap();
        let settings: String = sample
            .lines()
            .filter_map(|line| line.strip_prefix('#'))
            .filter(|line| line.starts_with(char::is_alphabetic))
            .map(|line| format!("{line}\n"))
            .collect();
        fs::write(active.path().join(role), settings).unwrap();
    }
    fs::write(empty.path().join("master"), "").unwrap();
    let master = |dir: &tempfile::TempDir| {
        let mut config = MasterConfig::load(dir.path()).unwrap();
        config.base.opts.clear();
        format!("{config:?}").replace(dir.path().to_str().unwrap(), "")
    };
    assert_eq!(master(&active), master(&empty));
    assert_eq!(MinionConfig::load(active.path()).unwrap().base.warnings, [""; 0]);
}

#[test]
fn a_second_service_on_the_same_data_folder_is_refused() {
    let fleet = Fleet::start(1);
    for (name, message) in [(MASTER, "another master is using"), ("m1", "another minion is using")]
    {
        Background::start(&mut fleet.service_command(name)).finish().exits(78).says(message);
    }
    fleet.run("m1", "true").is("succeeded", true);
}

#[test]
fn nothing_that_arrives_on_a_socket_crashes_the_master() {
    let fleet = Fleet::start(1);
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..200 {
        let mut noise = vec![0; random.usize(..300)];
        random.fill(&mut noise);
        if round % 10 == 0 {
            noise = b"\x02\xff\xff\xff\xff\xff\xff\xff\xff".into();
        }
        let _ = TcpStream::connect(fleet.address).unwrap().write_all(&noise);
        for (socket, kind) in
            [("control.sock", SocketType::Dealer), ("events.sock", SocketType::Sub)]
        {
            let mut bytes = zmtp::opening(kind);
            match round % 3 {
                0 => bytes.extend_from_slice(&noise),
                1 => zmtp::encode_message(&mut bytes, &[&noise]),
                _ => bytes = noise[..].into(),
            }
            let mut stream = UnixStream::connect(fleet.socket_dir().join(socket)).unwrap();
            let _ =
                stream.write_all(&bytes).and_then(|()| stream.shutdown(std::net::Shutdown::Write));
            let _ = stream.read_to_end(&mut Vec::new());
        }
    }
    fleet.run("m1", "true").is("succeeded", true);
    assert!(!fleet.service(MASTER).text().contains("panicked"));
}
