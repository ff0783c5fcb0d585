//! Lists and groups of results tell what has happened, in the dashboard, the API and the CLI.

use brine_integration_tests::harness::*;
use serde_json::json;

use super::browse;

#[test]
fn a_large_dry_run_sets_the_minion_that_differs_apart() {
    browse("results.large_dry_run", || {
        let fleet = Fleet::start_with_http(3, "");
        fleet.serve(
            "site.sls",
            "{% for n in range(150) %}
state-{{ n }}:
  test.configurable_test_state:
    - changes: {{ n == 77 and grains.id == 'm2' }}
    - comment: {{ 'x' * 500 }}
{% endfor %}",
        );
        let jid = fleet.submit(&["*", "state.apply", "site", "test=True"]);
        let runs = block_on(fleet.client().wait(&jid)).unwrap();
        assert!(
            runs.iter().all(|run| run.output_end > brine_messages::limits::INLINE_OUTPUT as u64)
        );
        fleet
    });
}

#[test]
fn large_outputs_are_compared_and_those_too_large_for_that_are_never_called_alike() {
    let fleet = Fleet::start_with_http(3, "");
    let api = fleet.api(&["alice"]);
    let briefs = |command: &str| {
        let jid = api.submit("*", "cmd.run", &[command]);
        api.wait(&jid);
        let runs = api.get(&format!("jobs/{jid}/runs?brief=true")).is(200)["runs"].take();
        [0, 1, 2].map(|at| runs[at]["return"].as_str().unwrap().to_owned())
    };
    let [m1, m2, m3] = briefs("seq 30000; case $BRINE_RUN in *m2) echo more; esac");
    assert!(m1 == m3 && m1 != m2 && m1.starts_with("1\n2\n"), "{m1} {m2} {m3}");
    let [m1, m2, _] = briefs("head -c 9000000 /dev/zero");
    assert!(m1 != m2 && m1.contains("too large to compare"), "{m1} {m2}");
}

#[test]
fn a_minions_jobs_are_its_own_with_its_own_outcome_however_many_are_newer() {
    let set_up = || {
        let mut fleet = Fleet::start_with_http(0, "");
        for id in ["web1", "web10"] {
            fleet.configure_minion(id, "");
            fleet.start_service(id);
        }
        fleet.wait_until_up(2);
        let command = "case $BRINE_RUN in *web10) exit 1; esac";
        fleet.brine(&["-t", "100", "*", "cmd.run", command]).exits(1);
        // Jobs with many runs use up a page of the search sooner.
        let target: String = (0..1000).map(|number| format!("gone{number},")).collect();
        let job =
            json!({"target": target + "web10", "target_type": "list", "function": "test.ping"});
        let api = fleet.api(&["bob"]);
        (0..25).for_each(|_| drop(api.post("jobs", job.clone()).is(201)));
        let first_page = api.get("jobs?minion=web1").is(200);
        assert!(first_page["jobs"] == json!([]) && first_page["next"].is_string(), "{first_page}");

        let listed = fleet.brine(&["jobs", "list", "--minion", "web1"]).exits(0).stdout;
        assert!(listed.contains("1 succeeded") && !listed.contains("failed"), "{listed}");
        fleet
    };
    browse("results.one_minion", set_up);
}

#[test]
fn a_lost_run_is_listed_with_its_late_outcome() {
    let set_up = || {
        let fleet = Fleet::start_with_http(1, "lost_after: 2");
        let jid = fleet.begin("m1", &format!("echo a; {}", Fleet::GATE));
        fleet.freeze("m1");
        fleet.attach(&jid).is("lost", true);
        fleet.open_gate();
        fleet.thaw("m1");
        fleet.late(&jid).is("succeeded", true);

        let list = |status| fleet.brine(&["jobs", "list", "--status", status]).exits(0).stdout;
        assert!(list("succeeded").contains("1 succeeded (1 late)"), "{}", list("succeeded"));
        assert!(!list("lost").contains(&jid));
        let job = fleet.api(&["bob"]).get(&format!("jobs/{jid}")).is(200);
        assert_eq!([&job["runs"], &job["late"]], [&json!({"lost": 1}), &json!({"succeeded": 1})]);
        fleet
    };
    browse("results.late_outcome", set_up);
}
