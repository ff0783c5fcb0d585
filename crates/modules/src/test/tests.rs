//! The functions and states of `test`.

use crate::sandbox::{Sandbox, TestMinion};

#[test]
fn the_test_functions_answer() {
    let sandbox = Sandbox::new();
    sandbox.allow("/bin/sleep");
    sandbox.call(&["test.ping"]).is("succeeded", true).returns(true);
    sandbox.call(&["test.version"]).returns(brine_messages::VERSION);
    sandbox.call(&["test.sleep", "0.01"]).returns(true);
    for text in ["true", "16:10", "1.10", "010", "{a: 1}", "-5", ""] {
        sandbox.call(&["test.echo", text]).returns(text);
    }
}

#[test]
fn the_test_states_say_what_they_are_told_to() {
    let sls = "
a: {test.configurable_test_state: [result: false, changes: false, warnings: careful]}
b: {test.show_notification: [text: hello]}
c: {test.check_pillar: [integer: n, listing: [l]]}
d: {test.check_pillar: [string: n, present: 'a:b']}";

    let run = Sandbox::new()
        .apply(sls, &["pillar={n: 1, l: []}"])
        .has_states("a failed, b clean, c clean, d failed");
    assert_eq!(
        run.state("d")["comment"],
        "Pillar key \"a:b\" is missing.\nPillar key \"n\" is not text."
    );
}
