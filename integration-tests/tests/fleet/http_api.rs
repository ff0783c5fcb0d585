//! `/api/v1`.

use std::process::Command;

use brine_integration_tests::harness::*;
use brine_messages::limits::MIB;
use serde_json::{Value as Json, json};

const JSON: (&str, &str) = ("content-type", "application/json");

/// One field of every item, read a page at a time.
fn pages(api: &Api, path: &str, cursor: &str, list: &str, field: &str) -> Vec<Json> {
    let (mut all, mut from) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{path}{from}")).is(200);
        all.push(page[list].as_array().unwrap().iter().map(|it| it[field].clone()).collect());
        let Some(next) = page["next"].as_str() else { return all };
        from = format!("&{cursor}={next}");
    }
}

#[test]
fn a_job_is_submitted_followed_and_read_as_the_cli_has_it() {
    let fleet = Fleet::start_with_http(2, "");
    let api = fleet.api(&["alice"]);
    let command = r"printf 'a\377b'; echo oops >&2; exit 3";
    let job = json!({"target": "m*", "function": "cmd.run_all", "args": [command], "kwargs": {"cwd": "/"}});
    let answer = api.post("jobs", job);
    let place = answer.headers["location"].to_str().unwrap().to_owned();
    let jid = answer.is(201)["jid"].as_str().unwrap().to_owned();

    let runs = api.wait(&jid);
    let shown = fleet.brine(&["jobs", "show", &jid, "--out=jsonl"]).records();
    assert_eq!(api.get(&format!("{place}/runs/m2")).is(200), shown[1].0);
    assert_eq!((&runs["m1"]["status"], &runs["m1"]["retcode"]), (&json!("failed"), &json!(3)));
    let job = api.get(&place).is(200);
    assert_eq!((&job["user"], &job["runs"]), (&json!("alice"), &json!({"failed": 2})));

    assert_eq!(api.get(&format!("{place}/runs/m1/output/raw")).bytes, b"a\xffb");
    assert_eq!(api.get(&format!("{place}/runs/m1/output/raw?stderr=true")).bytes, b"oops\n");
    let chunks = api.get(&format!("{place}/runs/m1/output")).is(200)["chunks"].take();
    let exact = json!({"stream": "stdout", "text": "a\u{fffd}b", "base64": "Yf9i"});
    assert!(chunks.as_array().unwrap().contains(&exact), "{chunks}");
}

#[test]
fn large_output_is_a_reference_in_its_run_and_whole_in_its_download() {
    let fleet = Fleet::start_with_http(1, "");
    let api = fleet.api(&["alice"]);
    let jid = api.submit("m1", "cmd.run", &["head -c 83886080 /dev/zero | tr '\\0' x"]);
    api.wait(&jid);
    let run = format!("jobs/{jid}/runs/m1");
    assert_eq!(api.get(&run).is(200)["return"], json!({"output": "stdout"}));
    assert_eq!(api.get(&format!("{run}/output/raw")).bytes.len(), 80 * MIB);
    assert_eq!(api.get(&format!("{run}/output")).is(200)["more"], true);
    api.get(&format!("/jobs/{jid}")).fails(400, "invalid", "read it in pages");
}

#[test]
fn a_repeated_key_gives_the_same_job_across_a_restart_and_only_to_its_token() {
    let mut fleet = Fleet::start_with_http(1, "");
    let (alice, bob) = (fleet.api(&["alice"]), fleet.api(&["bob"]));
    let send = |api: &Api, word: &str| {
        let job = json!({"target": "m1", "function": "cmd.run", "arguments": [format!("echo {word} >> $FLEET/f")], "delivery_wait_ms": 100_000});
        api.send("jobs", &[JSON, ("idempotency-key", "k")], Some(&job.to_string()))
    };
    let jid = send(&alice, "x").is(201)["jid"].take();
    fleet.restart(MASTER);
    let alice = Api::at(&alice.url, &alice.token);
    assert_eq!(send(&alice, "x").is(201)["jid"], jid);
    send(&alice, "y").fails(409, "conflict", "use a new key");
    alice.wait(jid.as_str().unwrap());
    bob.wait(send(&bob, "z").is(201)["jid"].as_str().unwrap());
    assert_eq!(fleet.read("f"), "x\nz\n");
}

#[test]
fn a_job_is_cancelled_and_retried_where_it_did_not_succeed() {
    let fleet = Fleet::start_with_http(2, "");
    let (alice, bob) = (fleet.api(&["alice"]), fleet.api(&["bob"]));
    let command = format!("case $BRINE_RUN in *m2) {};; esac", Fleet::GATE);
    let jid = alice.submit("*", "cmd.run", &[&command]);
    let counts = json!({"running": 1, "succeeded": 1});
    until("one run is left", || alice.get(&format!("jobs/{jid}")).is(200)["runs"] == counts);
    let retry = |jid: &str| alice.post(&format!("jobs/{jid}/retry"), json!({}));
    retry(&jid).fails(409, "conflict", "force=true");

    assert_eq!(bob.post(&format!("jobs/{jid}/cancel"), json!({})).is(200)["cancelled_by"], "bob");
    Record(alice.wait(&jid)["m2"].take()).is("cancelled", true).because("bob");
    fleet.open_gate();
    let again = retry(&jid).is(201)["jid"].as_str().unwrap().to_owned();
    assert_eq!(alice.wait(&again).as_object().unwrap().keys().collect::<Vec<_>>(), ["m2"]);
    retry(&again).fails(409, "conflict", "succeeded on every minion");
}

#[test]
fn lists_come_in_pages() {
    let fleet = Fleet::start_with_http(3, "");
    let api = fleet.api(&["alice"]);
    let jids = ["test.ping", "test.version", "test.ping"].map(|it| api.submit("*", it, &[]));
    let ids = [json!(["m1", "m2"]), json!(["m3"])];
    assert_eq!(pages(&api, "minions?limit=2", "after", "minions", "minion"), ids);
    assert_eq!(pages(&api, "keys?limit=2", "after", "keys", "minion"), ids);
    assert_eq!(
        pages(&api, &format!("jobs/{}/runs?limit=2", jids[0]), "after", "runs", "minion"),
        ids
    );
    let newest_first = [json!([jids[2], jids[1]]), json!([jids[0]])];
    assert_eq!(pages(&api, "jobs?limit=2", "before", "jobs", "jid"), newest_first);
    assert_eq!(pages(&api, "jobs?function=*.version", "before", "jobs", "jid"), [json!([jids[1]])]);

    assert_eq!(api.get("minions/m2").is(200)["grains"]["id"], "m2");
    let preview = api.post("preview", json!({"target": "m3,gone", "target_type": "list"})).is(200);
    let digest = preview["digest"].as_str().unwrap();
    let whole = json!({"minions": ["m3"], "unknown": ["gone"], "undecided": {}, "next": null, "digest": digest});
    assert_eq!(preview, whole);
    let job = |target| json!({"target": target, "function": "test.ping", "preview_digest": digest});
    api.post("jobs", job("m[23]")).fails(409, "conflict", "other minions");
    api.post("jobs", job("m3")).is(201);
}

#[test]
fn only_the_key_that_was_seen_is_accepted_and_it_is_known_by_whom() {
    let mut fleet = Fleet::start_with_http(0, "auto_accept: false");
    let api = fleet.api(&["alice"]);
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    let key =
        until_some("it asks", || api.get("keys?state=pending").is(200)["keys"].get(0).cloned());
    let accept = |fingerprint: &Json| {
        let change = json!({"minion": "m1", "fingerprint": fingerprint, "state": "accepted"});
        api.post("keys", json!({"changes": [change]}))
    };
    accept(&json!("00")).fails(404, "not_found", "0 of the 1 changes");
    accept(&key["fingerprint"]).is(200);
    fleet.wait_until_up(1);

    fleet.restart(MASTER);
    let api = Api::at(&api.url, &api.token);
    assert_eq!(api.get("minions/m1").is(200)["key"]["changed_by"], "alice");
    let events = api.stream("events?since=0&topic=brine/key/", &[]).take(2);
    let told: Vec<_> = events.map(|it| it["data"]["data"]["user"].clone()).collect();
    assert_eq!(told, [Json::Null, json!("alice")]);
}

#[test]
fn events_resume_with_no_gap_and_no_repeat_across_a_restart() {
    let mut fleet = Fleet::start_with_http(1, "");
    let api = fleet.api(&["alice"]);
    let path = "events?topic=brine/job/*/ret/*";
    let ping = |fleet: &Fleet| fleet.call(&["m1", "test.ping"])["jid"].clone();
    let mut stream = api.stream(path, &[]);
    let (first, second) = (ping(&fleet), ping(&fleet));
    let seen = stream.next().unwrap();
    assert_eq!(seen["data"]["data"]["jid"], first);

    fleet.restart(MASTER);
    let third = ping(&fleet);
    let stream = api.stream(path, &[("last-event-id", seen["id"].as_str().unwrap())]);
    let fourth = ping(&fleet);
    let jids: Vec<_> = stream.take(3).map(|it| it["data"]["data"]["jid"].clone()).collect();
    assert_eq!(jids, [second, third, fourth]);
}

#[test]
fn secret_arguments_are_masked_in_jobs_and_events() {
    let fleet = Fleet::start_with_http(1, "");
    let api = fleet.api(&["alice"]);
    let jid = api.submit("m1", "state.apply", &["none", "pillar={key: hunter2}"]);
    let event = api.stream("events?since=0&topic=brine/job/*/new", &[]).next().unwrap().to_string();
    let paths = ["jobs".into(), format!("jobs/{jid}"), "/jobs".into(), format!("/jobs/{jid}")];
    for text in paths.iter().map(|path| api.get(path).text()).chain([event]) {
        assert!(text.contains("pillar") && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn an_error_has_a_code_and_names_its_cause() {
    let fleet = Fleet::start_with_http(1, "");
    let api = fleet.api(&["alice"]);
    let submit = |more: Json| {
        let mut job = json!({"target": "*", "function": "test.ping"});
        job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        api.post("jobs", job)
    };
    submit(json!({"tgt": "*"})).fails(400, "malformed", "unknown field `tgt`");
    submit(json!({"batch": {"size": "2"}})).fails(400, "malformed", "batch.size");
    submit(json!({"target": "(", "target_type": "pcre"})).fails(422, "invalid", "(");
    submit(json!({"target": "db*"})).fails(404, "no_match", "");
    api.send("jobs", &[JSON], Some("{")).fails(400, "malformed", "not JSON");
    api.send("jobs", &[("content-type", "text/plain")], Some("{}")).fails(
        415,
        "wrong_media_type",
        "JSON",
    );
    api.get("jobs?limit=0").fails(400, "malformed", "from 1 to 1000");
    api.get("jobs?status=ok").fails(400, "malformed", "succeeded");
    api.get("jobs/20000101000000000000").fails(404, "not_found", "20000101000000000000");
    api.get("preview").fails(405, "wrong_method", "Allow");
    api.get("job").fails(404, "not_found", "openapi.json");
    assert_eq!(api.get("jobs").is(200)["jobs"], json!([]));
}

#[test]
fn schemathesis_finds_nothing_against_the_document() {
    let Some(python) = needs::python() else { return };
    // Simulated minions run nothing, whatever command is made up for them.
    let mut fleet = Fleet::start_with_http(0, "");
    fleet.spawn_swarm(3);
    fleet.wait_until_up(3);
    let api = fleet.api(&["fuzz"]);
    let jid = api.submit("*", "cmd.run", &["true"]);
    api.wait(&jid);
    let mut command = Command::new(python.with_file_name("schemathesis"));
    command.arg("--config-file").arg(repository("integration-tests/python/schemathesis.toml"));
    command.args(["run", &format!("{}/api/v1/openapi.json", api.url)]).current_dir(fleet.dir());
    let examples = std::env::var("BRINE_TEST_EXAMPLES").unwrap_or("15".into());
    command.args(["--max-examples", &examples]).env("TOKEN", &api.token).env("JID", jid);
    let report = command.output().unwrap();
    let text = String::from_utf8_lossy(&report.stdout);
    assert!(report.status.success(), "{text}{}", String::from_utf8_lossy(&report.stderr));
    assert!(text.contains("Tested: 21"), "{text}");
}
