//! The functions of `network`. `scripts/beside-salt` compares their shapes with Salt's.

use serde_json::json;

use crate::sandbox::Sandbox;

#[test]
fn the_hosts_addresses_are_described() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.value(&["network.interfaces"])["lo"]["inet"][0]["netmask"], "255.0.0.0");
    assert_eq!(
        sandbox.value(&["network.ip_addrs", "lo", "include_loopback=True", "cidr=127.0.0.0/8"]),
        json!(["127.0.0.1"])
    );
    assert_eq!(sandbox.value(&["network.ip_addrs", "cidr=127.0.0.0/8"]), json!([]));
}
