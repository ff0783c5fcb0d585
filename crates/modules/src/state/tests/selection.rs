//! The functions that choose which states to apply.

use crate::sandbox::{Sandbox, TestMinion};

#[test]
fn there_are_five_ways_to_ask_and_each_returns_salts_fields() {
    let sandbox = Sandbox::new();
    sandbox.call(&["state.highstate"]).is("failed", true).because("top");
    sandbox.serve("top.sls", "base: {'*': [t, u]}");
    sandbox.serve("u.sls", "u: test.nop");
    sandbox.serve_states("a: test.nop\nb: test.nop\nc: {test.nop: [name: sea, require: [a]]}");

    for (words, states) in [
        (&["state.highstate"][..], "a clean, b clean, c clean, u clean"),
        (&["state.apply", "exclude=t"], "u clean"),
        (&["state.sls", "u,t", "exclude=[{id: b}]"], "u clean, a clean, c clean"),
        (&["state.sls_id", "c", "t"], "a clean, c clean"),
        (
            &["state.single", "test.succeed_with_changes", "x", "comment=hi", "test=True"],
            "x differs",
        ),
    ] {
        sandbox.call(words).is("succeeded", true).has_states(states);
    }
    let run = sandbox.call(&["state.sls", "t"]);
    let fields: Vec<&String> =
        run["return"]["test_|-c_|-sea_|-nop"].as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        [
            "name",
            "changes",
            "result",
            "comment",
            "__sls__",
            "__run_num__",
            "start_time",
            "duration",
            "__id__"
        ]
    );
    sandbox
        .call(&["state.sls_id", "d", "t"])
        .is("failed", true)
        .because("no state with the id `d`");
}
