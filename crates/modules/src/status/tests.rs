//! The functions of `status`. `scripts/beside-salt` compares their shapes with Salt's.

use crate::sandbox::Sandbox;

fn uptime() -> u64 {
    let text = std::fs::read_to_string("/proc/uptime").unwrap();
    text.split('.').next().unwrap().parse().unwrap()
}

#[test]
fn the_hosts_uptime_and_load_are_described() {
    let sandbox = Sandbox::new();
    let before = uptime();
    let told = sandbox.value(&["status.uptime"])["seconds"].as_u64().unwrap();
    assert!((before..=uptime()).contains(&told));
    assert!(sandbox.value(&["status.loadavg"])["15-min"].is_f64());
}
