//! Several masters serve one fleet.

use std::fs;
use std::time::Duration;

use brine_integration_tests::harness::*;
use serde_json::json;

const A: &str = MASTERS[0];
const B: &str = MASTERS[1];
const C: &str = MASTERS[2];

/// Three masters with a minion each. A minion fails over to the next master.
fn three(config: &str) -> Option<(Fleet, Vec<Proxy>)> {
    let (mut fleet, wires) = needs::postgres().then(|| Fleet::with_masters(3, config))?;
    for (minion, masters) in [("m1", [A, B, C]), ("m2", [B, C, A]), ("m3", [C, A, B])] {
        fleet.add_minion_on(minion, &masters);
    }
    Some((fleet, wires))
}

/// A command that logs its run in `f`, prints `a`, waits for the gate, prints `b` and fails.
fn gated() -> String {
    format!("echo $BRINE_RUN >> $FLEET/f; echo a; {}; echo b; exit 3", Fleet::GATE)
}

#[test]
fn a_job_from_any_master_reaches_all_and_any_other_follows_and_cancels_it() {
    let Some((mut fleet, _wires)) = three("") else { return };
    for master in MASTERS {
        let runs =
            fleet.talk_to(master).brine(&["-t", "100", "--out=jsonl", "*", "cmd.run", "echo hi"]);
        assert_eq!(runs.exits(0).statuses(), "m1 succeeded, m2 succeeded, m3 succeeded");
    }
    let listed = fleet.brine(&["minions"]).exits(0).stdout;
    let row = listed.lines().find(|line| line.starts_with("m2")).unwrap();
    assert!(
        listed.contains("MASTER") && row.ends_with(&fleet.address_of(B).to_string()),
        "{listed}"
    );

    let jid = fleet.talk_to(A).submit(&["m2", "cmd.run", "seq 300000; sleep 999"]);
    let follower = fleet.talk_to(C).background(&["jobs", "attach", "--stream", &jid]);
    follower.wait_for("m2: 300000\n");
    fleet.talk_to(A).brine(&["jobs", "cancel", &jid]).exits(0);
    let expected: String = (1..=300_000).map(|number| format!("m2: {number}\n")).collect();
    assert!(follower.finish().exits(1).stdout.starts_with(&expected));
    let shown = MASTERS.map(|master| fleet.talk_to(master).show(&jid).is("cancelled", true));
    assert!(shown[0] == shown[1] && shown[1] == shown[2] && fleet.commands().is_empty());
}

#[test]
fn each_master_streams_the_same_events_with_no_gap() {
    let Some((mut fleet, _wires)) = three("") else { return };
    let subscribers = MASTERS.map(|it| fleet.talk_to(it).background(&["events", "--out=jsonl"]));
    subscribers.iter().for_each(|subscriber| subscriber.wait_for("Listening"));
    for master in MASTERS {
        fleet.talk_to(master).brine(&["-t", "100", "*", "cmd.run", "echo hi; seq 3000"]).exits(0);
    }
    fleet.call(&["m2", "event.send", "the/end"]);
    let [first, second, third] = subscribers.map(|subscriber| {
        subscriber.wait_for("the/end");
        subscriber.signal(Signal::SIGINT);
        let stdout = subscriber.finish().exits(130).stdout;
        let events = stdout.lines().map(|line| serde_json::from_str(line).unwrap());
        let events =
            events.take_while(|it: &serde_json::Value| !it.to_string().contains("the/end"));
        // A new job's event counts its runs at the time of reading, which differs between masters.
        let comparable = |mut it: serde_json::Value| {
            it["data"].as_object_mut().unwrap().remove("runs");
            (it["sequence"].as_u64(), it["topic"].clone(), it["data"].clone())
        };
        Vec::from_iter(events.map(comparable))
    });
    for other in [second, third] {
        first.iter().zip(&other).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
        assert_eq!(first.len(), other.len());
    }
    let numbers = Vec::from_iter(first.iter().filter_map(|(sequence, ..)| *sequence));
    assert!(numbers.len() >= 21 && numbers.windows(2).all(|it| it[0] + 1 == it[1]), "{numbers:?}");
    let pieces = first.iter().filter_map(|(_, _, data)| data["chunks"].as_array()).flatten();
    let printed: String = pieces.map(|chunk| chunk["text"].as_str().unwrap()).collect();
    assert_eq!(printed.lines().count(), 9 * 3001);
}

#[test]
fn after_kill_9_of_a_master_its_minions_move_and_their_runs_end_with_their_real_outcomes() {
    let Some((mut fleet, _wires)) = three("") else { return };
    let jid = fleet.begin("m1", &gated());
    let follower = fleet.talk_to(C).background(&["jobs", "attach", "--out=jsonl", &jid]);
    fleet.kill(A);
    let new = fleet.submit(&["m1", "cmd.run", "echo again"]);
    fleet.attach(&new).is("succeeded", true).returns("again");
    fleet.wait_until_on("m1", B);
    fleet.open_gate();
    assert_eq!(follower.finish().record().is("failed", true).returns("a\nb")["retcode"], 3);
    assert_eq!(fleet.read("f"), format!("{jid}:m1\n"));

    fleet.start_service(A);
    fleet.kill(B);
    fleet.kill(C);
    fleet.talk_to(A).brine(&["-t", "100", "*", "test.ping"]).exits(0);
}

#[test]
fn a_batch_and_its_waits_go_on_when_the_master_that_took_the_job_dies() {
    let Some((mut fleet, _wires)) = three("lost_after: 12") else { return };
    fleet.add_minion_on("m4", &[B]);
    fleet.stop("m4");
    let command = format!("echo in >> $FLEET/f; {}; echo out >> $FLEET/f", Fleet::GATE);
    let batch = fleet.submit(&["-b", "1", "m[1-3]", "cmd.run", &command]);
    let slow = fleet.submit(&["m1", "cmd.run", "sleep 999", "timeout=3"]);
    let absent = fleet.brine(&["--async", "-t", "3", "m4", "test.ping"]).exits(0).stdout;
    until("the batch has begun", || fleet.read("f") == "in\n");
    fleet.kill(A);
    fleet.open_gate();
    let runs = fleet.talk_to(C).brine(&["jobs", "attach", "--out=jsonl", &batch]).exits(0);
    assert_eq!((runs.records().len(), fleet.read("f")), (3, "in\nout\n".repeat(3)));
    fleet.attach(&slow).is("timed_out", true);
    fleet.attach(absent.split_whitespace().last().unwrap()).is("undelivered", false);
}

#[test]
fn a_master_that_was_frozen_or_cut_off_does_no_harm_when_it_wakes() {
    for is_frozen in [true, false] {
        let Some((mut fleet, wires)) = three("lost_after: 12") else { return };
        let running = fleet.begin("m1", &gated());
        if is_frozen {
            fleet.freeze(A)
        } else {
            wires[0].stall()
        }
        let sent = fleet.talk_to(B).submit(&["m1", "cmd.run", "echo $BRINE_RUN >> $FLEET/f"]);
        fleet.open_gate();
        let outcomes = [
            fleet.attach(&running).is("failed", true).returns("a\nb"),
            fleet.attach(&sent).is("succeeded", true),
        ];
        if is_frozen {
            fleet.thaw(A)
        } else {
            wires[0].resume()
        }

        let ping = ["-t", "100", "*", "test.ping"];
        until("it works again", || fleet.talk_to(A).brine(&ping).code == Some(0));
        assert_eq!([&running, &sent].map(|jid| fleet.show(jid)), outcomes);
        assert_eq!(fleet.read("f"), format!("{running}:m1\n{sent}:m1\n"));
    }
}

#[test]
fn nothing_is_lost_when_notifications_are() {
    let Some((mut fleet, _wires)) = three("") else { return };
    let listeners =
        "SELECT pid FROM pg_stat_activity WHERE query = 'LISTEN brine' AND state = 'idle'";
    let pids = until_some("all listen", || {
        Some(fleet.database().sql(listeners)).filter(|pids| pids.lines().count() == 3)
    });
    pids.lines().for_each(|pid| process(pid).signal(Signal::SIGSTOP));
    let subscriber = fleet.talk_to(C).background(&["events", "brine/job/*/ret/m2", "--count", "1"]);
    subscriber.wait_for("Listening");
    fleet.talk_to(A).run("m2", "echo hi").is("succeeded", true).returns("hi");
    subscriber.finish().exits(0);
}

#[test]
fn while_the_database_is_away_jobs_are_refused_runs_go_on_and_nobody_is_lost() {
    for is_killed in [true, false] {
        let Some((mut fleet, _wires)) = three("lost_after: 6") else { return };
        let jids = ["m1", "m2", "m3"].map(|minion| fleet.begin(minion, &gated()));
        // The CLI gives up after `lost_after`, so it gets a longer one than the masters have read.
        let drop_in = fleet.write("master/master.d/wait.conf", "lost_after: 100");
        let follower = fleet.background(&["jobs", "attach", "--stream", "--out=jsonl", &jids[1]]);
        follower.wait_for("m2: a");
        std::fs::remove_file(drop_in).unwrap();
        let frozen = fleet.database().freeze();
        if is_killed {
            fleet.database().kill();
        }
        for master in MASTERS {
            fleet.service(master).wait_for("refusing jobs");
            let refused = fleet.talk_to(master).brine(&["*", "cmd.run", "echo no >> $FLEET/f"]);
            refused.exits(69).says("the database at postgres://").says("is not available");
        }
        fleet.open_gate();
        until("the runs have ended", || fleet.supervisors().is_empty());
        let_pass(Duration::from_secs(8));
        match is_killed {
            true => fleet.database().restart(&[]),
            false => frozen.iter().for_each(|process| process.signal(Signal::SIGCONT)),
        }
        follower.finish().record().is("failed", true).returns("a\nb");
        fleet.wait_until_up(3);
        jids.iter().for_each(|jid| drop(fleet.attach(jid).is("failed", true).returns("a\nb")));
        assert_eq!(fleet.read("f").lines().count(), 3);
    }
}

#[test]
fn keys_tokens_grains_the_mine_and_files_are_those_of_all_masters() {
    if !needs::postgres() {
        return;
    }
    let (mut fleet, _wires) = Fleet::with_masters(2, "auto_accept: false");
    let token = fleet.talk_to(B).brine(&["key", "token"]).exits(0).stdout;
    fleet.configure_minion("m1", &format!("join_token: {token}\ngrains: {{role: web}}"));
    fleet.configure_minion("m2", &format!("master: {}", fleet.address_of(B)));
    fleet.start_service("m1");
    fleet.start_service("m2");
    fleet.talk_to(A);
    until("m2 asks", || fleet.brine(&["key", "-l", "pre"]).stdout.contains("m2"));
    fleet.brine(&["key", "-a", "m2", "-y"]).exits(0);
    fleet.wait_until_up(2);

    assert_eq!(fleet.talk_to(B).call(&["-G", "role:web", "test.ping"])["minion"], "m1");
    fleet.call(&["m1", "mine.send", "word", "hello", "mine_function=test.echo"]).returns(true);
    fleet.call(&["m2", "mine.get", "*", "word"]).returns(json!({"m1": "hello"}));

    let text = "line\n".repeat(300_000);
    let [source, copy, back] =
        [fleet.write("source", &text), fleet.write("copy", ""), fleet.write("back/.keep", "")];
    fleet.brine(&["cp", "-t", "100", "m1", &source, &copy]).exits(0);
    fleet
        .brine(&["cp", "-t", "100", "--from", "m1", &copy, back.trim_end_matches(".keep")])
        .exits(0);
    assert!(fleet.read("copy") == text && fleet.read("back/m1/copy") == text);

    fleet.configure_http();
    fleet.restart(A);
    let api = fleet.api(&["ci"]);
    until("the token works", || api.send("minions", &[], None).status == 200);
    fleet.brine(&["token", "revoke", "ci"]).exits(0);
    until("it is refused", || api.send("minions", &[], None).status == 401);
    fleet.talk_to(A).brine(&["key", "-d", "m2", "-y"]).exits(0);
    fleet.service("m2").wait_for("the link is down");
}

#[test]
fn a_clone_gets_no_link_on_another_master_and_a_restarted_minion_does() {
    let Some((mut fleet, _wires)) = three("") else { return };
    fleet.configure_minion("clone", &format!("id: m1\nmaster: {}", fleet.address_of(B)));
    let pki = fleet.data_dir("clone").join("pki");
    fs::create_dir_all(&pki).unwrap();
    fs::copy(fleet.data_dir("m1").join("pki/minion.key"), pki.join("minion.key")).unwrap();
    fleet.start_service("clone");
    fleet.service("clone").wait_for("a second host");
    fleet.run("m1", "true").is("succeeded", true);
    assert!(!fleet.service("m1").text().contains("the link is down"));

    // As after a power cut, its first master sees no end of the link.
    fleet.freeze("m1");
    fleet.wait_until_on("m1", B);
}

#[test]
fn a_fleet_spreads_over_its_masters_with_random_master() {
    let Some((mut fleet, _wires)) = three("") else { return };
    let addresses = MASTERS.map(|master| fleet.address_of(master).to_string());
    fleet.configure_minion(
        "m1",
        &format!("master: {addresses:?}\nrandom_master: true\nmaster_type: failover"),
    );
    let mut seen = std::collections::BTreeSet::new();
    until("each has had it", || {
        fleet.restart("m1");
        fleet.service("m1").wait_for(" linked ");
        let log = fleet.service("m1").text();
        seen.extend(
            addresses.iter().filter(|address| log.contains(&format!("linked master={address}"))),
        );
        seen.len() == 3
    });
}
