//! Subscribers, and clients in other languages.

use std::process::Command;

use brine_integration_tests::harness::*;

#[test]
fn a_minions_life_and_a_jobs_are_published_in_order() {
    let mut fleet = Fleet::start(0);
    let events = fleet.background(&["events", "--out=jsonl"]);
    events.wait_for("Listening");
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    let run = fleet.run("m1", "echo hi");
    fleet.stop("m1");
    events.wait_for("brine/minion/m1/down");
    events.signal(Signal::SIGINT);

    let events = events.finish().exits(130).records();
    let topics: Vec<String> =
        events.iter().map(|event| event.field("topic").replace(run.field("jid"), "JID")).collect();
    let expected = [
        "key/m1",
        "minion/m1/up",
        "job/JID/new",
        "job/JID/started/m1",
        "job/JID/output/m1",
        "job/JID/ret/m1",
        "minion/m1/down",
    ];
    assert_eq!(topics, expected.map(|topic| format!("brine/{topic}")));
    assert_eq!(events[4]["data"]["chunks"][0]["text"], "hi\n");
    assert_eq!(events[5]["data"], *run);
}

fn sequences(events: &[Record]) -> Vec<u64> {
    events.iter().filter_map(|event| event["sequence"].as_u64()).collect()
}

#[test]
fn a_subscriber_misses_no_outcome_across_restarts_of_the_master() {
    let mut fleet = Fleet::start(2);
    let [all, outcomes] = ["brine/", "brine/job/*/ret/m2"]
        .map(|pattern| fleet.background(&["events", pattern, "--out=jsonl"]));
    for subscriber in [&all, &outcomes] {
        subscriber.wait_for("Listening");
        subscriber.signal(Signal::SIGSTOP);
    }
    let mut jids = Vec::new();
    for _ in 0..3 {
        fleet.restart(MASTER);
        jids.push(fleet.run("m2", "true").field("jid").to_owned());
        fleet.run("m1", "true");
    }
    let [all, outcomes] = [all, outcomes].map(|subscriber| {
        subscriber.signal(Signal::SIGCONT);
        subscriber
    });
    jids.push(fleet.run("m2", "true").field("jid").to_owned());
    let [all, outcomes] = [all, outcomes].map(|subscriber| {
        subscriber.wait_for(&format!("{}/ret/m2", jids[3]));
        subscriber.signal(Signal::SIGINT);
        subscriber.finish().exits(130).records()
    });
    assert_eq!(
        outcomes.iter().map(|event| event["data"]["jid"].as_str().unwrap()).collect::<Vec<_>>(),
        jids
    );
    assert!(sequences(&all).windows(2).all(|pair| pair[0] + 1 == pair[1]), "{:?}", sequences(&all));
}

#[test]
fn events_are_replayed_as_they_were_and_a_gap_that_cannot_be_filled_is_told() {
    let fleet = Fleet::start(1);
    let events = |arguments: &[&str]| {
        fleet.brine(&[&["events", "--out=jsonl"], arguments].concat()).exits(0)
    };
    let live = fleet.background(&["events", "--out=jsonl", "brine/job/*/[sr]*", "--count", "2"]);
    live.wait_for("Listening");
    fleet.run("m1", "echo hi");
    let live = live.finish().exits(0).records();
    let before = (sequences(&live)[0] - 1).to_string();
    assert_eq!(events(&["--since", &before, "--count", "2"]).records(), live);
    for since in ["0", "1h"] {
        let first = events(&["--since", since, "--count", "1"]);
        assert_eq!(
            (first.record().field("topic"), first.stderr.contains("missing")),
            ("brine/key/m1", false)
        );
    }
    let between = fleet.brine(&["jobs", "--out=jsonl"]).record();
    assert_eq!(
        events(&["--since", between.field("submitted_at"), "brine/job", "--count", "1"]).record()["data"]
            ["jid"],
        between["jid"]
    );

    let brief = Fleet::start_with(1, "keep_jobs_seconds: 1");
    brief.run("m1", "true");
    let kept = || block_on(brief.client().read_events(Default::default())).unwrap().events.len();
    until("the events are deleted", || kept() == 0);
    for since in ["1", "99999"] {
        brief.background(&["events", "--since", since]).wait_for("events are missing here");
    }
}

#[test]
fn a_minions_own_event_comes_under_its_own_topic() {
    let fleet = Fleet::start(1);
    let as_salt =
        Background::start(&mut fleet.tool("salt-run", &["state.event", "*/ret/m2", "count=1"]));
    as_salt.wait_for("Listening");
    fleet.call(&["m1", "event.send", "salt/job/1/ret/m2", "{a: 1}", "b=[x]"]).returns(true);
    let event = fleet
        .brine(&["events", "brine/minion/*/event/*", "--since", "0", "--count", "1", "--out=jsonl"])
        .record();
    assert_eq!(event["topic"], "brine/minion/m1/event/salt/job/1/ret/m2");
    assert_eq!(event["data"]["data"], serde_json::json!({"a": 1, "b": ["x"]}));
    assert!(
        as_salt
            .finish()
            .exits(0)
            .stdout
            .starts_with("salt/minion/m1/salt/job/1/ret/m2\t{\"id\": \"m1\"")
    );
    fleet.call(&["m1", "event.send", "a b"]).is("rejected", false);
    fleet
        .call(&["m1", "event.send", "a", &format!("b={}", "x".repeat(70_000))])
        .is("rejected", false)
        .because("64 KiB");
}

/// Runs a Python program that has nothing of Brine's but the `.proto` files.
fn python(fleet: &Fleet, program: &str, arguments: &[&str]) -> Option<Output> {
    let python = needs::python()?;
    let mut protoc = Command::new(&python);
    protoc
        .current_dir(repository("proto"))
        .args(["-m", "grpc_tools.protoc", "-I.", "--python_out"])
        .arg(fleet.dir());
    Background::start(
        protoc.args(["job", "control", "events"].map(|name| format!("brine/v1/{name}.proto"))),
    )
    .finish()
    .exits(0);

    let mut command = Command::new(python);
    command
        .env("PYTHONPATH", fleet.dir())
        .arg(repository(program))
        .arg(fleet.socket_dir())
        .args(arguments);
    Some(Background::start(&mut command).finish())
}

#[test]
fn the_pyzmq_example_submits_a_job_and_follows_its_events() {
    let fleet = Fleet::start(2);
    let Some(output) = python(&fleet, "examples/run_job.py", &["*", "cmd.run", "echo hi; exit 3"])
    else {
        return;
    };
    let output = output.exits(1);
    let mut lines: Vec<&str> = output.stdout.lines().collect();
    lines.sort_by_key(|line| &line[..2]);
    let life = |id| {
        ["started", r"printed b'hi\n'", "STATUS_FAILED The command exited with status 3."]
            .map(|step| format!("{id} {step}"))
    };
    assert_eq!(lines, [life("m1"), life("m2")].concat());
}

#[test]
fn libzmq_gets_multipart_replies_pongs_and_only_what_it_subscribes_to() {
    let fleet = Fleet::start(1);
    if let Some(output) = python(&fleet, "integration-tests/python/libzmq_peer.py", &[]) {
        assert_eq!(output.exits(0).stdout, "ok\n");
    }
}

#[test]
fn the_docs_show_the_example_as_it_is() {
    let read = |path| std::fs::read_to_string(repository(path)).unwrap();
    assert!(read("docs/clients.md").contains(&read("examples/run_job.py")));
    assert!(read("docs/clients.md").contains(&read("proto/examples/outcomes.rs")));
}

#[test]
fn an_event_that_a_minion_sends_again_is_published_once_even_after_a_restart() {
    use brine_messages::v1::{
        Custom, Hello, WorkerRequest, from_master, from_minion, worker_request,
    };
    let mut fleet = Fleet::start(0);
    let key = brine_transport::tls::Identity::generate().unwrap();
    let send = |fleet: &Fleet, ids: &[&str]| {
        block_on(async {
            let (mut peer, _) = Impostor::enrol(fleet.address, &key, "m1").await;
            peer.send(from_minion::Body::Hello(Hello::default())).await;
            for id in ids {
                let custom =
                    Custom { tag: id.to_string(), id: id.to_string(), ..Custom::default() };
                let body = Some(worker_request::Body::Publish(custom));
                peer.send(from_minion::Body::Request(WorkerRequest { id: 1, body })).await;
                assert!(matches!(peer.receive().await, Ok(from_master::Body::Response(_))));
            }
        })
    };
    send(&fleet, &["a", "a", "b"]);
    fleet.restart(MASTER);
    send(&fleet, &["b", "a", "c"]);
    let events = block_on(fleet.client().read_events(Default::default())).unwrap().events;
    let tags = events.iter().filter_map(|it| it.topic.strip_prefix("brine/minion/m1/event/"));
    assert_eq!(Vec::from_iter(tags), ["a", "b", "c"]);
}

#[test]
fn an_event_is_published_once_although_its_link_breaks_before_the_answer() {
    const SIZE: usize = 20_000;
    let mut fleet = Fleet::start(0);
    let proxy = fleet.add_proxied("m1");
    let send =
        format!("{{module.run: [name: event.send, tag: once, data: {{a: {}}}]}}", "x".repeat(SIZE));
    let gate = format!("{{cmd.run: [name: 'touch $FLEET/waits; {}']}}", Fleet::GATE);
    fleet.serve("t.sls", &format!("wait: {gate}\nsend: {send}"));
    let jid = fleet.submit(&["m1", "state.apply", "t"]);
    until("the run waits", || fleet.path("waits").exists());
    fleet.freeze(MASTER);
    let before = proxy.carried();
    fleet.open_gate();
    until("the event has passed the proxy", || proxy.carried() > before + SIZE as u64);
    proxy.cut();
    fleet.thaw(MASTER);
    fleet.attach(&jid).is("succeeded", true);
    let events = block_on(fleet.client().read_events(Default::default())).unwrap().events;
    assert_eq!(events.iter().filter(|it| it.topic.ends_with("/event/once")).count(), 1);
}
