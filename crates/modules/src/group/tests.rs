//! The states of `group`, with scripted commands. The guests test them with the real ones.

use crate::sandbox::{Answer, Sandbox, TestMinion};

/// No host has this group.
const STATE: &str = "group.present: [name: brine-no-such-group, gid: 4242, system: true]";

#[test]
fn a_new_group_is_added_only_in_a_real_run_and_a_refusal_is_quoted() {
    let sandbox = Sandbox::new();
    sandbox.refuses(STATE, "needs the program groupadd");

    sandbox.script("groupadd", |_| Answer::fails(4, "groupadd: GID '4242' already exists"));
    sandbox.apply(&format!("it: {{{STATE}}}"), &["test=True"]).has_states("it differs");
    assert_eq!(sandbox.take_commands(), [""; 0]);
    sandbox.refuses(STATE, "exited with status 4: groupadd: GID '4242' already exists");
    assert_eq!(sandbox.take_commands(), ["groupadd -g 4242 -r brine-no-such-group"]);
}

#[test]
fn a_command_that_succeeds_without_adding_the_group_is_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.script("groupadd", |_| Answer::default());
    sandbox.refuses(STATE, "this is still to change");
}
