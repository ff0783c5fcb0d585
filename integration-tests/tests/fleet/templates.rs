//! Templates under `brine lint`.

use brine_integration_tests::harness::*;

#[test]
fn lint_names_a_grain_that_lacks_salts_value_unless_it_is_given() {
    let fleet = Fleet::new("");
    fleet.serve("s.sls", "x: test.nop");
    fleet.serve("files/run", "#!/bin/sh\n{{ grains.get('pythonexecutable') }} job.py\n");
    let tree = fleet.file_root();
    let lint = |more: &[&str]| fleet.brine(&[&["lint", tree.to_str().unwrap()], more].concat());
    let report = lint(&[]).exits(1).stdout;
    assert!(report.contains("files/run:2: the grain `pythonexecutable`"), "{report}");
    lint(&["--grains-file", &fleet.write("grains.yaml", "pythonexecutable: /opt/python")]).exits(0);
}
