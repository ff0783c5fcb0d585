//! No target or template buys more of a process's time or memory than its stated bound.

use std::fs;

use brine_integration_tests::harness::*;
use brine_messages::v1::{self, from_master, from_minion, worker_request, worker_response};
use futures_util::future::join_all;
use serde_json::{Value as Json, json};

/// Each round keeps a new text of 5 MB. Every value is within its own limits.
const HOARD: &str = "{% set kept = [] %}
{% for round in range(120) %}{% do kept.append('x' * (5000000 + round)) %}{% endfor %}
a: test.nop";
const STOPPED: &str = "was stopped at the limit of 512 MiB of memory";

fn give(fleet: &Fleet, name: &str, text: &str) {
    fs::create_dir_all(fleet.path("master/srv/pillar")).unwrap();
    fleet.write(format!("master/srv/pillar/{name}"), text);
}

#[test]
fn a_pillar_template_that_hoards_memory_is_stopped_and_named() {
    let fleet = Fleet::start(1);
    give(&fleet, "top.sls", "base: {'*': [hoard]}");
    give(&fleet, "hoard.sls", HOARD);
    fleet.call(&["m1", "pillar.items"]).is("failed", true).because(&format!("hoard.sls {STOPPED}"));
}

#[test]
fn a_template_that_hoards_memory_is_stopped_in_a_worker_and_in_lint() {
    let fleet = Fleet::start(1);
    fleet.apply(HOARD, &[]).is("failed", true).because(&format!("t.sls {STOPPED}"));
    let tree = fleet.path("master/srv/salt");
    fleet.brine(&["lint", tree.to_str().unwrap()]).exits(1).says(&format!("t.sls {STOPPED}"));

    fleet.serve("motd", HOARD);
    let states = "first: test.nop\n$W/motd: {file.managed: [source: salt://motd, template: jinja]}";
    let run = fleet.apply(states, &[]).is("failed", true).because(&format!("motd {STOPPED}"));
    assert_eq!(run.state("first")["result"], true);
    assert!(!fleet.path("w/motd").exists());
}

#[test]
fn a_dear_pattern_is_refused_whoever_sends_it() {
    let fleet = Fleet::start_with_http(1, "");
    let dear = vec![r"E@\w{200}"; 100].join(" or ");
    let limit = "over the limit of 20000 characters";
    assert_ne!(fleet.brine(&["-C", &dear, "test.ping"]).says(limit).code, Some(0));
    let reader = fleet.api(&["reader", "--read-only"]);
    let preview = reader.post("preview", json!({"target": dear, "target_type": "compound"}));
    assert!(preview.status == 422 && preview.text().contains(limit), "{}", preview.text());
    let events = reader.get(&format!("events?topic=brine/{}", "*a".repeat(600)));
    assert!(events.status == 422 && events.text().contains("1024 characters"), "{}", events.text());

    fleet.call(&["m1", "mine.get", &dear, "word", "compound"]).is("failed", true).because(limit);
    let allow = format!("allow_tgt={dear}");
    let send = ["m1", "mine.send", "test.ping", &allow, "allow_tgt_type=compound"];
    fleet.call(&send).is("failed", true).because(limit);

    let mut create = vec!["token", "create", "dear"];
    create.extend([["--allow", r"\w{200}"]; 100].concat());
    assert_ne!(fleet.brine(&create).says(limit).code, Some(0));
    assert_eq!(fleet.call(&["-E", r"\w{1,200}", "test.ping"]).field("minion"), "m1");
}

#[test]
fn a_target_that_is_slow_to_match_holds_up_no_job_and_ends_at_its_limit() {
    let mut fleet = Fleet::start_with_http(0, "");
    // The glob is tried at each of the grain's positions, and each time fails at its last letter.
    fleet.configure_minion("m1", &format!("grains: {{long: {}}}", "a".repeat(200_000)));
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    let slow = vec![format!("G@long:*{}b", "a".repeat(100)); 8000].join(" or ");
    let reader = fleet.api(&["reader", "--read-only"]);
    std::thread::scope(|scope| {
        let question = json!({"target": slow, "target_type": "compound"});
        let preview = scope.spawn(|| reader.post("preview", question));
        let mut jobs = 0;
        while !preview.is_finished() {
            fleet.call(&["-G", "id:m1", "test.ping"]).is("succeeded", true);
            jobs += 1;
        }
        let answer = preview.join().unwrap().text();
        assert!(answer.contains("not matched within the limit of 10s"), "{answer:.300}");
        // If matching held up the commits, only one job would pass before it, and one after.
        assert!(jobs > 3, "{jobs}");
    });
}

#[test]
fn each_entry_of_the_mine_keeps_to_its_own_regex_as_that_changes() {
    let fleet = Fleet::start(2);
    let share = |owner, readers| {
        let allow = format!("allow_tgt={readers}");
        fleet.call(&[owner, "mine.send", "test.ping", &allow, "allow_tgt_type=pcre"]).returns(true);
    };
    let read = |reader| fleet.call(&[reader, "mine.get", "*", "test.ping"]);
    share("m1", r"\w{1,63}2$");
    share("m2", r"\w{1,63}\d$");
    read("m1").returns(json!({"m2": true}));
    read("m2").returns(json!({"m1": true, "m2": true}));
    share("m2", r"\w{1,63}2$");
    read("m1").returns(json!({}));
}

async fn ask(minion: &mut Impostor, body: worker_request::Body) -> worker_response::Body {
    minion.send(from_minion::Body::Request(v1::WorkerRequest { id: 1, body: Some(body) })).await;
    loop {
        if let from_master::Body::Response(told) = minion.receive().await.unwrap() {
            return told.body.unwrap();
        }
    }
}

#[test]
fn two_hundred_minions_read_entries_that_each_have_a_regex_of_their_own() {
    let fleet = Fleet::start_with(0, "lost_after: 600");
    let target = |kind: v1::target::Kind, expression: String| {
        Some(v1::Target { kind: kind.into(), expression, ..Default::default() })
    };
    let address = fleet.address;
    let share = async |number: usize| {
        let mut minion = Impostor::link(address, &format!("web-{number}")).await;
        let readers = target(v1::target::Kind::Pcre, format!(r"\w{{1,20}}-(0|{number})$"));
        let entry = v1::MineEntry { value: Some(json!(number).into()), readers };
        let add = Some(v1::Mine { entries: [("number".into(), entry)].into() });
        let change = worker_request::Body::ChangeMine(v1::ChangeMine { add, ..Default::default() });
        assert!(matches!(ask(&mut minion, change).await, worker_response::Body::Done(_)));
        minion
    };
    let read = async |mut minion: Impostor| {
        let target = target(v1::target::Kind::Glob, "*".into());
        let get =
            worker_request::Body::GetMine(v1::GetMine { target, names: vec!["number".into()] });
        let worker_response::Body::Data(json) = ask(&mut minion, get).await else {
            panic!("no data")
        };
        serde_json::from_slice::<Json>(&json).unwrap()["number"].take()
    };
    let found = block_on(async {
        let mut minions = Vec::new();
        for number in 0..200 {
            minions.push(share(number).await);
        }
        join_all(minions.into_iter().map(read)).await
    });
    assert_eq!(found[0].as_object().unwrap().len(), 200);
    for (number, entries) in found.iter().enumerate().skip(1) {
        assert_eq!(*entries, json!({format!("web-{number}"): number}));
    }
}

#[test]
fn a_minion_whose_pillar_does_not_render_is_rejected_and_the_others_run() {
    let fleet = Fleet::start(3);
    give(&fleet, "top.sls", "base: {m1: [db], m2: [broken], m3: [web]}");
    give(&fleet, "db.sls", "role: db");
    give(&fleet, "web.sls", "role: web");
    give(&fleet, "broken.sls", "{{ broken }}");
    let mark = "echo $BRINE_RUN >> $FLEET/f";
    let run =
        |target: &[&str]| fleet.brine(&[&["--out=jsonl"], target, &["cmd.run", mark]].concat());

    let job = run(&["-I", "role:db"]).exits(1);
    assert_eq!(job.statuses(), "m1 succeeded, m2 rejected");
    let rejected = job.records().into_iter().find(|run| run["minion"] == "m2").unwrap();
    let jid = rejected.is("rejected", false).because("broken.sls:1").field("jid").to_owned();
    // A retry names its minions by id, and nobody knows that the job was meant for m2.
    fleet.brine(&["jobs", "retry", &jid]);
    assert_eq!(fleet.read("f"), format!("{jid}:m1\n"));

    assert_eq!(run(&["-b", "1", "-C", "not I@role:db"]).statuses(), "m2 rejected, m3 succeeded");
    assert_eq!(run(&["-I", "role:none"]).exits(1).statuses(), "m2 rejected");
    assert_eq!(run(&["-C", "I@role:db and not m2"]).exits(0).statuses(), "m1 succeeded");
    assert_eq!(run(&["-C", "I@role:db or m2"]).exits(0).statuses(), "m1 succeeded, m2 succeeded");
}
