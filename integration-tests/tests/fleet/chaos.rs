//! A short version of `scripts/chaos`.

use brine_integration_tests::chaos;
use brine_integration_tests::harness::needs;

#[test]
fn the_ledger_agrees_with_the_witnesses_after_a_storm_of_faults() {
    let report = chaos::run(100, 1, 1);
    assert!(report.violations.is_empty() && report.runs == 1000, "{report}");
    assert!(report.outcomes["succeeded"] >= 100 && report.faults.len() == 9, "{report}");
}

#[test]
fn the_ledger_agrees_with_the_witnesses_with_three_masters_and_a_database_in_the_storm() {
    if needs::postgres() {
        let report = chaos::run(100, 1, 3);
        assert!(report.violations.is_empty() && report.runs == 1000, "{report}");
        assert!(report.outcomes["succeeded"] >= 100 && report.faults.len() == 13, "{report}");
    }
}
