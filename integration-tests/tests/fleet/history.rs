//! Finding past jobs, as `brine jobs` and as `salt-run`.

use brine_integration_tests::harness::*;
use serde_json::{Value as Json, json};

#[test]
fn jobs_are_filtered_and_paged() {
    let fleet = Fleet::start(2);
    let run = |user: &str, arguments: &[&str]| {
        let mut command = fleet.cli(&[&["--out=jsonl", "-t", "100"], arguments].concat());
        Background::start(command.env("SUDO_USER", user)).finish().records()[0]
            .field("jid")
            .to_owned()
    };
    let jids = [
        run("", &["m1", "test.ping"]),
        run("alice", &["*", "cmd.run", "[ ${BRINE_RUN#*:} = m1 ]"]),
        run("bob", &["m2", "cmd.run", "true"]),
    ];
    let list = |flags: &[&str]| fleet.brine(&[&["jobs", "--out=jsonl"], flags].concat()).exits(0);
    let found = |flags: &[&str]| -> Vec<usize> {
        list(flags)
            .records()
            .iter()
            .map(|job| jids.iter().position(|jid| job["jid"] == *jid).unwrap())
            .collect()
    };
    for (flags, expected) in [
        (&["--minion", "m1"][..], &[0, 1][..]),
        (&["--function", "cmd.*"], &[1, 2]),
        (&["--user", "alice"], &[1]),
        (&["--user", "sudo_*"], &[1, 2]),
        (&["--status", "failed,lost"], &[1]),
        (&["--status", "failed", "--minion", "m1"], &[]),
        (&["--status", "succeeded", "--minion", "m[2-9]"], &[2]),
        (&["--since", "1h", "--until", "2200-01-01"], &[0, 1, 2]),
        (&["--until", "1h"], &[]),
        (&["--since", "2200-01-01T12:00"], &[]),
        (&["-n", "2"], &[1, 2]),
        (&["-n", "2", "--before", &jids[1]], &[0]),
    ] {
        assert_eq!(found(flags), expected, "{flags:?}");
    }
    list(&["-n", "2"]).says(&format!("--before {}", jids[1]));
    fleet.brine(&["jobs", "--status", "fail"]).exits(64).says("failed");
    fleet.brine(&["jobs", "--since", "last week"]).exits(64).says("2h");
}

#[test]
fn salt_run_finds_jobs_and_minions() {
    let mut fleet = Fleet::start(3);
    fleet.kill("m3");
    fleet.freeze("m2");
    let run = |arguments: &[&str]| -> Json {
        let mut command = fleet.tool("salt-run", &[&["--out=json"], arguments].concat());
        serde_json::from_str(&Background::start(&mut command).finish().exits(0).stdout).unwrap()
    };
    assert_eq!(run(&["manage.status"]), json!({"up": ["m1"], "down": ["m2", "m3"]}));
    assert_eq!(run(&["manage.down", "tgt=m[13]"]), json!(["m3"]));

    let jid = fleet.submit(&["-L", "m1,m3", "cmd.run", "echo hi", "cwd=/"]);
    until("m1 has returned", || run(&["jobs.lookup_jid", &jid]) == json!({"m1": "hi"}));
    let active = &run(&["jobs.active"])[&jid];
    assert_eq!(
        json!([active["Running"], active["Returned"], active["Target"]]),
        json!([[{"m3": null}], ["m1"], ["m1", "m3"]])
    );
    let listed = run(&["jobs.list_jobs", "search_function=cmd.*"]);
    assert_eq!(
        (listed.as_object().unwrap().len(), &listed[&jid]["Arguments"]),
        (1, &json!(["echo hi", {"__kwarg__": true, "cwd": "/"}]))
    );
    fleet.brine(&["run", "jobs.lookup_jd"]).exits(64).says("did you mean `jobs.lookup_jid`");
    fleet
        .brine(&["run", "manage.down", "removekeys=True"])
        .exits(64)
        .says("no argument `removekeys`");
}
