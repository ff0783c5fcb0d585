//! The states of `host`, on a hosts file in the sandbox.

use crate::sandbox::{Sandbox, TestMinion};

#[test]
fn names_are_given_to_addresses_and_taken_from_them() {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!(
        "hosts.file: {}",
        sandbox.write("w/hosts", "# own\n::1   one   two\n192.0.2.1 db\n")
    ));
    sandbox.converges("host.present: [name: db, ip: [192.0.2.2, 192.0.2.3], clean: true]");
    sandbox.converges("host.present: [name: web, ip: 192.0.2.2, comment: ours]");
    sandbox.converges("host.absent: [name: db, ip: 192.0.2.2]");
    sandbox.converges("host.only: [name: 192.0.2.3, hostnames: [a, b]]");
    assert_eq!(
        sandbox.read("w/hosts"),
        "# own\n::1   one   two\n192.0.2.2\t\tweb\t\t# ours\n192.0.2.3\t\ta b\n"
    );

    sandbox.write("w/hosts", "2001:DB8:0::1 DB web\n");
    let db = "[name: db, ip: '2001:db8::1']";
    sandbox.apply(&format!("it: {{host.present: {db}}}"), &[]).has_states("it clean");
    sandbox.converges(&format!("host.absent: {db}"));
    assert_eq!(sandbox.read("w/hosts"), "2001:DB8:0::1 web\n");
}
