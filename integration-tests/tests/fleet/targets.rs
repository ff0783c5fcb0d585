//! Choosing minions.

use brine_integration_tests::harness::*;

#[track_caller]
fn matched(fleet: &Fleet, arguments: &[&str]) -> String {
    let listed = fleet.brine(&[&["--preview-target"], arguments].concat()).exits(0).stdout;
    listed.lines().map(|line| line.strip_prefix("- ").unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_kind_of_target_finds_minions_that_are_offline_even_after_a_restart_of_the_master() {
    let mut fleet = Fleet::start_with(
        0,
        "nodegroups: {webs: 'G@role:web', ends: [m1, 'm[3-9]'], words: [N@webs, and, not, m1]}",
    );
    for (name, grains) in [
        ("m1", "role: web, ipv4: [10.0.0.1]"),
        ("m2", "role: web, ipv4: [10.0.1.1]"),
        ("m3", "role: db, a: {b: [c]}"),
    ] {
        fleet.configure_minion(name, &format!("grains: {{{grains}}}"));
        fleet.start_service(name);
    }
    fleet.wait_until_up(3);
    ["m1", "m2", "m3"].into_iter().for_each(|name| fleet.kill(name));
    fleet.restart(MASTER);
    for (arguments, expected) in [
        (&["m[12]"][..], "m1 m2"),
        (&["-L", "m3,m1"], "m1 m3"),
        (&["-E", "m(2|3)"], "m2 m3"),
        (&["-G", "role:w*"], "m1 m2"),
        (&["-G", "a|b|c", "--delimiter", "|"], "m3"),
        (&["-P", "role:(DB|x)"], "m3"),
        (&["-S", "10.0.0.0/24"], "m1"),
        (&["-N", "ends"], "m1 m3"),
        (&["-N", "words"], "m2"),
        (&["-C", "(N@webs and not S@10.0.1.1) or G@role:db"], "m1 m3"),
    ] {
        assert_eq!(matched(&fleet, arguments), expected, "{arguments:?}");
    }
    assert_eq!(block_on(fleet.client().jobs(1)).unwrap(), []);
    let queued = fleet.submit(&["-G", "role:db", "test.ping"]);
    fleet.start_service("m3");
    fleet.attach(&queued).is("succeeded", true);
}

#[test]
fn an_id_that_a_list_names_in_vain_is_never_dropped_in_silence() {
    let fleet = Fleet::start_with(1, "nodegroups: {pair: [m1, gone]}");
    for target in [["-L", "m1,gone"], ["-C", "L@m1,gone and not m2"], ["-N", "pair"]] {
        let job = fleet.brine(&[&["--out=jsonl"], &target[..], &["test.ping"]].concat()).exits(1);
        assert_eq!(job.statuses(), "gone undelivered, m1 succeeded");
        fleet.brine(&[&["--preview-target"], &target[..]].concat()).exits(0).says("the id gone");
    }
    fleet.brine(&["-C", "* and not L@gone", "test.ping"]).exits(0);
    fleet.brine(&["-L", "gone", "test.ping"]).exits(2).says("the id gone");
}

#[test]
fn a_subset_is_of_linked_minions_and_not_always_the_same() {
    let mut fleet = Fleet::start(4);
    fleet.kill("m1");
    fleet.wait_until_up(3);
    let pick =
        || fleet.brine(&["--subset", "2", "--out=jsonl", "*", "test.ping"]).exits(0).statuses();
    let first = pick();
    assert_eq!(first.matches("succeeded").count(), 2);
    until("another pair is picked", || pick() != first);
}

#[test]
fn a_malformed_target_or_flag_is_refused_with_its_place_or_what_to_use() {
    let fleet = Fleet::start(1);
    for (arguments, words) in [
        (&["-C", "m1 and or m2"][..], "before `or`\n  m1 and or m2\n         ^"),
        (&["-N", "nope"], "no such nodegroup"),
        (&["-S", "m1"], "an address or a subnet"),
        (&["-G", "-L", "m1"], "cannot be used with"),
        (&["-R", "%web"], "use -L"),
        (&["--hide-timeout", "m1"], "--out=jsonl"),
        (&["-b", "0", "m1"], "from 1 up"),
        (&["-b", "101%", "m1"], "up to 100%"),
        (&["-b", "1", "--max-failures", "0", "m1"], "1 is --failhard"),
        (&["--failhard", "m1"], "--batch"),
        (&["--subset", "0", "m1"], "--subset"),
        (&["--out-file", "/proc/none/f", "m1"], "--out-file"),
    ] {
        fleet.brine(&[arguments, &["test.ping"]].concat()).exits(64).says(words);
    }
    assert_eq!(block_on(fleet.client().jobs(1)).unwrap(), []);
    let broken = Fleet::new("nodegroups: {a: 'N@b', b: 'x and'}");
    broken
        .brine(&["master", "--check-config"])
        .exits(78)
        .says("test.conf:1")
        .says("missing at the end");
}

#[test]
fn a_retry_goes_where_the_job_did_not_succeed_and_unless_forced_not_where_it_may_be_running() {
    let mut fleet = Fleet::start(4);
    fleet.kill("m4");
    let command = format!(
        r#"id=${{BRINE_RUN#*:}}; echo $id >>$FLEET/starts; [ -e $FLEET/mended ] && exit
        case $id in m2) exit 1;; m3) echo waiting; {};; esac"#,
        Fleet::GATE
    );
    let jid = fleet.submit(&["-t", "2", "*", "cmd.run", &command]);
    let show = || fleet.brine(&["jobs", "show", &jid, "--out=jsonl"]).statuses();
    until("the job stands still", || {
        show() == "m1 succeeded, m2 failed, m3 running, m4 undelivered"
            && !fleet.output(&jid, "m3").is_empty()
    });
    fleet.write("mended", "");
    fleet.start_service("m4");
    let retry = |extra: &[&str]| {
        fleet.brine(&[&["--retry", &jid, "--out=jsonl", "-t", "100"], extra].concat()).exits(0)
    };
    let second = retry(&[]).says("m3 is left out");
    assert_eq!(second.statuses(), "m2 succeeded, m4 succeeded");
    fleet.brine(&["--retry", &jid]).says("m3 is left out").says("No other minion is left");
    assert_eq!(retry(&["--force"]).statuses(), "m3 succeeded");
    let starts = ["m1", "m2", "m3", "m4"].map(|id| fleet.read("starts").matches(id).count());
    assert_eq!(starts, [1, 2, 2, 1]);
    let second = second.records()[0].field("jid").to_owned();
    for attempt in [&jid, &second] {
        fleet.brine(&["--retry", attempt, "--force"]).exits(0).says("nothing was sent");
    }
    let shown = |jid: &str| fleet.brine(&["jobs", "show", jid]).stdout;
    assert!(shown(&jid).contains(&format!("Retries:   {second}, ")));
    assert!(shown(&second).contains(&format!("Retry of:  {jid}")));
}
