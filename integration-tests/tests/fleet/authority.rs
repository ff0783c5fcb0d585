//! Nobody gets or says more than their key, token or user allows.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use brine_integration_tests::harness::*;
use brine_messages::v1::admission::Verdict;
use brine_messages::v1::from_minion::Body;
use brine_messages::v1::{self, Chunk, Outcome, Status, Stream, from_master};
use brine_transport::tls::Identity;

use crate::enrolment::{add_pending, manual_fleet, token_config};

fn success(jid: &str) -> [Body; 5] {
    let (jid, outcome) = (jid.to_owned(), Some(Outcome::new(Status::Succeeded, Some(true), "")));
    let chunks = vec![Chunk::of(Stream::Stdout, "forged")];
    [
        Body::Ready(v1::Ready { jid: jid.clone(), extra_grace_ms: 0 }),
        Body::Answer(v1::Answer { jid: jid.clone(), outcome: outcome.clone() }),
        Body::Started(v1::Started { jid: jid.clone() }),
        Body::Output(v1::Output { jid: jid.clone(), cursor: 0, next: 9, chunks }),
        Body::Ended(v1::Ended { jid, outcome }),
    ]
}

#[test]
fn a_pending_rejected_deleted_or_second_key_gets_nothing_and_changes_nothing() {
    let mut fleet = manual_fleet();
    add_pending(&mut fleet, "m1", "");
    fleet.brine(&["key", "-A", "-y"]).exits(0);
    fleet.kill("m1");
    let jid = fleet.submit(&["m1", "cmd.run", "echo secret"]);

    let [key, second] = [(); 2].map(|()| Identity::generate().unwrap());
    let intrude = |key: &Identity, id: &str| {
        block_on(async {
            let (mut peer, verdict) = Impostor::enrol(fleet.address, key, id).await;
            peer.send(Body::Hello(v1::Hello { spools: vec![jid.clone()], ..Default::default() }))
                .await;
            for message in success(&jid) {
                peer.send(message).await;
            }
            assert_eq!(peer.until_closed().await, [""; 0]);
            verdict
        })
    };
    let is_refused =
        |verdict, text| matches!(verdict, Verdict::Refused(reason) if reason.contains(text));
    assert!(matches!(intrude(&key, "x"), Verdict::Pending(_)));
    fleet.brine(&["key", "-r", "x", "-y"]).exits(0);
    assert!(is_refused(intrude(&key, "x"), "rejected"));
    assert!(is_refused(intrude(&key, "y"), "with the key of x"));
    fleet.brine(&["key", "-a", "x", "-y", "--include-rejected"]).exits(0);
    fleet.brine(&["key", "-d", "x", "-y"]).exits(0);
    assert!(matches!(intrude(&key, "x"), Verdict::Pending(_)));
    assert!(is_refused(intrude(&second, "m1"), "with another key"));

    fleet.brine(&["x", "test.ping"]).exits(2);
    assert_eq!(fleet.show(&jid)["status"], "queued");
}

#[test]
fn a_minion_cannot_answer_for_another_or_see_its_jobs() {
    let mut fleet = Fleet::start(2);
    fleet.kill("m2");
    let mut client = fleet.client();
    let replies = block_on(async {
        let mut peer = Impostor::link(fleet.address, "rogue").await;
        let running = fleet.begin("m1", &format!("echo a; {}; exit 3", Fleet::GATE));
        let queued = fleet.submit(&["m2", "cmd.run", "exit 4"]);
        for message in [success(&running), success(&queued)].concat() {
            peer.send(message).await;
        }
        let mut acks = 0;
        while acks < 2 {
            match peer.receive().await.unwrap() {
                from_master::Body::Ack(_) => acks += 1,
                from_master::Body::Withdraw(_) | from_master::Body::Stored(_) => {}
                other => panic!("the master has sent {other:?}"),
            }
        }
        assert_eq!(client.runs(&queued, "").await.unwrap().runs.len(), 1);
        [running, queued]
    });
    fleet.open_gate();
    fleet.start_service("m2");
    fleet.attach(&replies[0]).is("failed", true).returns("a");
    fleet.attach(&replies[1]).is("failed", true).returns("");
}

#[test]
fn a_minion_refuses_a_master_with_the_wrong_key_and_tells_it_nothing() {
    let mut fleet = Fleet::start(1);
    let finger = block_on(fleet.client().info()).unwrap().fingerprint;
    fleet.configure_minion("m2", &format!("trust_first_master: false\nmaster_finger: {finger}"));
    fleet.configure_minion("m3", &token_config(&fleet, &[]));
    fleet.lose_the_master();
    fleet.start_service(MASTER);

    fleet.service("m1").wait_for("this master has the wrong key");
    fleet.kill("m1");
    for name in ["m1", "m2", "m3"] {
        fleet.start_service(name);
        fleet.service(name).wait_for("this master has the wrong key");
    }
    assert_eq!(block_on(fleet.client().minions()).unwrap(), []);
}

#[test]
fn a_used_or_expired_token_enrols_nobody() {
    let mut fleet = manual_fleet();
    let (once, brief) = (token_config(&fleet, &[]), token_config(&fleet, &["--expires", "1ms"]));
    fleet.configure_minion("m1", &once);
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    fleet.restart(MASTER);
    for (name, config) in [("m2", once), ("m3", brief)] {
        add_pending(&mut fleet, name, &config);
        fleet.service(name).wait_for("used up, expired or unknown");
        fleet.brine(&[name, "test.ping"]).exits(2);
    }
}

#[test]
fn a_local_user_without_rights_cannot_submit_listen_or_read() {
    if !needs::root() {
        return;
    }
    let fleet = Fleet::start(1);
    let jid = fleet.run("m1", "echo secret").field("jid").to_owned();
    let brine = fleet.copy_of_binary();
    let open_to_all =
        |path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    open_to_all(fleet.dir().to_owned(), 0o755);
    let as_nobody = |program: &std::path::Path, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.uid(65534).gid(65534).env("BRINE_CONFIG_DIR", fleet.path(MASTER));
        Background::start(command.args(arguments)).finish()
    };
    let attempts: [&[&str]; 6] = [
        &["m1", "cmd.run", "touch $FLEET/f"],
        &["jobs", "output", &jid, "m1"],
        &["key", "token"],
        &["key", "-D", "-y"],
        &["master", "--backup", "/dev/shm/none/backup"],
        &["events"],
    ];
    // Even if someone opens the sockets to all, the master goes by peer credentials.
    for mode in [0o600, 0o666] {
        for socket in ["control.sock", "events.sock"] {
            open_to_all(fleet.socket_dir().join(socket), mode);
        }
        for arguments in attempts {
            assert_eq!(as_nobody(&brine, arguments).exits(77).says("not allowed").stdout, "");
        }
    }
    for name in [MASTER, "m1"] {
        as_nobody("ls".as_ref(), &[fleet.data_dir(name).to_str().unwrap()]).says("denied");
    }
    fleet.run("m1", "test -e $FLEET/f").is("failed", true);
}

#[track_caller]
fn assert_tame(text: &str) {
    let is_raw = |c: char| (c.is_control() && !"\n\t".contains(c)) || c == '\u{202e}';
    assert!(!text.contains(is_raw), "{text:?}");
}

#[test]
fn control_sequences_from_a_minion_never_reach_the_terminal_raw() {
    const EVIL: &str = "\x1b]0;own\x07\x1b[2J\u{9b}\r\u{202e}\x08mark";
    let fleet = Fleet::start_with(0, "log_level: debug");
    let events = fleet.background(&["events"]);
    events.wait_for("Listening");
    let jid = block_on(async {
        let (_, verdict) =
            Impostor::enrol(fleet.address, &Identity::generate().unwrap(), EVIL).await;
        assert!(
            matches!(verdict, Verdict::Refused(reason) if reason.contains("not a valid minion id"))
        );

        let mut peer = Impostor::link(fleet.address, "m1").await;
        let jid = fleet.submit(&["m1", "cmd.run", EVIL]);
        peer.receive().await.unwrap();
        peer.send(Body::Ready(v1::Ready { jid: jid.clone(), extra_grace_ms: 0 })).await;
        peer.receive().await.unwrap();
        let chunks = [Stream::Stdout, Stream::Stderr].map(|stream| Chunk::of(stream, EVIL)).into();
        peer.send(Body::Output(v1::Output { jid: jid.clone(), cursor: 0, next: 9, chunks })).await;
        let outcome = Outcome {
            signal: EVIL.into(),
            value: Some(v1::Value::map([(EVIL, vec![EVIL.into()].into())])),
            ..Outcome::new(Status::Killed, Some(true), EVIL)
        };
        peer.send(Body::Ended(v1::Ended { jid: jid.clone(), outcome: Some(outcome) })).await;
        while !matches!(peer.receive().await.unwrap(), from_master::Body::Ack(_)) {}
        jid
    });

    for out in ["--out=nested", "--out=json", "--out=jsonl"] {
        for command in
            [&["show", &jid][..], &["attach", &jid], &["attach", "--stream", &jid], &["list"]]
        {
            let output = fleet.brine(&[&["jobs", out], command].concat());
            let text = output.stdout + &output.stderr;
            assert!(text.contains("mark"), "{command:?}: {text}");
            assert_tame(&text);
        }
        for command in ["minions", "key"] {
            assert_tame(&fleet.brine(&[command, out]).exits(0).stdout);
        }
    }
    events.wait_for("/ret/m1");
    assert_tame(&events.text());
    assert_tame(&fleet.service(MASTER).text());

    // Only on a terminal does `jobs output` not give the exact bytes.
    assert_eq!(fleet.output(&jid, "m1"), EVIL);
    let terminal = nix::pty::openpty(None, None).unwrap();
    assert!(
        fleet
            .cli(&["jobs", "output", &jid, "m1"])
            .stdout(terminal.slave)
            .status()
            .unwrap()
            .success()
    );
    let mut shown = [0; 1000];
    let count = nix::unistd::read(&terminal.master, &mut shown).unwrap();
    let shown = String::from_utf8_lossy(&shown[..count]);
    assert!(shown.starts_with("\\x1b]0;own"), "{shown:?}");
    assert_tame(&shown);
}
