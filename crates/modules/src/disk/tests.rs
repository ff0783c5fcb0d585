//! The functions of `disk`. `scripts/beside-salt` compares their shapes with Salt's.

use crate::sandbox::Sandbox;

#[test]
fn the_hosts_disks_are_described() {
    let sandbox = Sandbox::new();
    sandbox.allow("df");
    let usage = sandbox.value(&["disk.usage"]);
    let mut mounts = usage.as_object().unwrap().values();
    assert!(mounts.any(|mount| mount["capacity"].as_str().unwrap().ends_with('%')));
}
