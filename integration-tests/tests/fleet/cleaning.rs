//! `clean` when one of the master's `file_roots` has gone.

use brine_integration_tests::harness::*;

#[test]
fn a_root_that_has_gone_is_not_taken_for_an_empty_one() {
    let mut fleet = Fleet::start(1);
    let roots = ["never-made", "current/tree"].map(|name| fleet.path("w").join(name));
    let [never_made, overlay] = roots.each_ref().map(|path| path.display());
    let base = fleet.path("master/srv/salt");
    let config = format!("file_roots: {{base: [{never_made}, {overlay}, {}]}}", base.display());
    fleet.write("master/master.d/roots.conf", &config);
    fleet.shell("mkdir -p v1/tree/d t; touch v1/tree/d/own t/stale; ln -s v1 current");
    fleet.serve("d/common", "");
    fleet.restart(MASTER);
    let sls = "it: {file.recurse: [name: $W/t, source: salt://d, clean: true]}";
    assert_eq!(fleet.files_after_cleaning(sls), "common own");

    fleet.shell("mv v1/tree v1/moved");
    fleet.apply(sls, &[]).is("failed", true).because("current/tree is gone");
    fleet.shell("mv v1 v2");
    fleet.restart(MASTER);
    fleet.apply(sls, &[]).is("failed", true).because("current leads nowhere");
    assert_eq!(fleet.shell("ls t | xargs"), "common own");
}
