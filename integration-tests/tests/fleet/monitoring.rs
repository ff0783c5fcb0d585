//! Metrics, readiness, and the example alerts.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use brine_integration_tests::harness::*;

fn samples(fleet: &Fleet) -> BTreeMap<String, f64> {
    let text = fleet.anonymous_api().get("/metrics").text();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
    pairs.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

#[test]
fn metrics_follow_the_fleet_and_name_no_minion() {
    let fleet = Fleet::start_with_http(2, "");
    fleet.run("m1", "exit 1").is("failed", true);
    fleet.call(&["m2", "test.ping"]);
    let jid = fleet.begin("m2", "echo a; sleep 600");
    fleet.api(&["alice"]).get(&format!("jobs/{jid}/runs/m2")).is(200);
    let all = samples(&fleet);
    for (series, value) in [
        ("ready", 1),
        ("links", 2),
        ("jobs_total", 3),
        (r#"keys{state="accepted"}"#, 2),
        (r#"runs_open{status="running"}"#, 1),
        (r#"runs_ended_total{status="failed"}"#, 1),
        (r#"runs_ended_total{status="lost"}"#, 0),
        ("run_latency_seconds_count", 2),
        ("run_start_latency_seconds_count", 2),
        (r#"queue_depth{queue="followers"}"#, 0),
    ] {
        assert_eq!(all[&format!("brine_{series}")], value as f64, "{series}");
    }
    assert!(all[r#"brine_store_bytes{part="jobs"}"#] > 0.0);
    assert!(!all.keys().any(|series| series.contains("m2") || series.contains(&jid)));

    // An alert on a misspelt metric would never fire.
    let alerts = fs::read_to_string(repository("examples/alerts.yml")).unwrap();
    let words = alerts.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let is_moot = |name: &str| fleet.its_database().is_some() && name == "brine_store_free_bytes";
    for name in words.filter(|word| word.starts_with("brine_") && !is_moot(word)) {
        assert!(all.keys().any(|series| series.split('{').next() == Some(name)), "{name}");
    }
}

#[test]
fn promtool_passes_the_metrics_and_sees_each_alert_fire() {
    if !needs::program("promtool") {
        return;
    }
    let fleet = Fleet::start_with_http(1, "");
    fleet.run("m1", "true");
    fleet.anonymous_api().get("/healthz").is(200);
    let metrics =
        fs::File::open(fleet.write("metrics", &fleet.anonymous_api().get("/metrics").text()));
    let mut check = Command::new("promtool");
    Background::with_stdin(check.args(["check", "metrics"]), metrics.unwrap()).finish().exits(0);
    for (verb, file) in
        [("check", "examples/alerts.yml"), ("test", "integration-tests/alerts.test.yml")]
    {
        let mut promtool = Command::new("promtool");
        Background::start(promtool.args([verb, "rules"]).arg(repository(file))).finish().exits(0);
    }
}

#[test]
fn a_master_with_a_full_disk_is_alive_and_not_ready_until_there_is_room() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::new(SLED);
    fleet.configure_http();
    let disk = Mounts::small_disk(&fleet, MASTER, 40);
    disk.start_service(&mut fleet, MASTER);
    let probe = fleet.anonymous_api();
    probe.get("/readyz").is(200);
    let big = disk.fill(&fleet, MASTER);
    until("it is not ready", || probe.get("/readyz").status == 503);
    probe.get("/healthz").is(200);
    assert_eq!(samples(&fleet)["brine_ready"], 0.0);
    fs::remove_file(big).unwrap();
    until("it is ready", || probe.get("/readyz").status == 200);
}
