//! Networks that stall or move, and hosts that are cloned or reinstalled.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};

use brine_integration_tests::harness::*;

#[test]
fn both_ends_notice_a_proxy_that_stops_forwarding_and_the_minion_reconnects() {
    let mut fleet = Fleet::start_with(0, "lost_after: 12");
    let proxy = fleet.add_proxied("m1");
    let jid = fleet.begin("m1", &format!("echo a; {}; echo b", Fleet::GATE));
    proxy.stall();
    fleet.open_gate();
    fleet.service("m1").wait_for("the master has gone silent");
    fleet.attach(&jid).is("succeeded", true).returns("a\nb");

    // The minion is frozen this time, so the master must be the one to notice the stall.
    proxy.stall();
    fleet.freeze("m1");
    fleet.service(MASTER).wait_for("it has stopped answering");
    fleet.thaw("m1");
    fleet.run("m1", "true").is("succeeded", true);
    assert!(proxy.accepted() >= 3);
}

#[test]
fn a_minion_follows_its_masters_name_to_another_address() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::start(0);
    let old = Proxy::to(fleet.address);
    let std::net::IpAddr::V4(own) = fleet.address.ip() else { unreachable!() };
    let other = Ipv4Addr::from(own.to_bits() + 512);
    let new = Proxy::at(SocketAddr::from((other, old.address.port())), fleet.address);
    let hosts = fleet.path("hosts");
    let name =
        |proxy: &Proxy| fs::write(&hosts, format!("{} boss.test\n", proxy.address.ip())).unwrap();
    name(&old);
    fleet.configure_minion("m1", &format!("master: boss.test:{}", old.address.port()));
    // Without the DNS, so that no look-up can leave the machine.
    let mounts = Mounts::new(
        &fleet,
        "echo 'hosts: files' > $DIR/nsswitch
        mount --bind $DIR/nsswitch /etc/nsswitch.conf; mount --bind $DIR/hosts /etc/hosts",
    );
    mounts.start_service(&mut fleet, "m1");
    fleet.wait_until_up(1);
    let jid = fleet.begin("m1", &format!("echo a; {}", Fleet::GATE));
    assert_eq!(new.accepted(), 0);

    name(&new);
    drop(old);
    fleet.open_gate();
    fleet.attach(&jid).is("succeeded", true);
    assert!(new.accepted() > 0);
}

fn conflict(fleet: &Fleet) -> String {
    until_some("the conflict is shown", || {
        let minions = block_on(fleet.client().minions()).unwrap();
        Some(minions[0].conflict.clone()).filter(|conflict| !conflict.is_empty())
    })
}

#[test]
fn a_clone_gets_no_link_and_no_run_and_evicts_nobody() {
    let mut fleet = Fleet::start(1);
    let proxy = Proxy::to(fleet.address);
    let config = format!("id: m1\nmaster: {}\njob_env: {{CLONE: x}}", proxy.address);
    fleet.configure_minion("clone", &config);
    let pki = fleet.data_dir("clone").join("pki");
    fs::create_dir_all(&pki).unwrap();
    fs::copy(fleet.data_dir("m1").join("pki/minion.key"), pki.join("minion.key")).unwrap();
    fleet.start_service("clone");

    assert!(conflict(&fleet).contains("remove minion.key"));
    fleet.service("clone").wait_for("a second host");
    for command in ["minions", "key"] {
        let shown = fleet.brine(&[command]).exits(0);
        assert!((shown.stdout + &shown.stderr).contains("remove minion.key"));
    }
    let mut runs = 0;
    until("the clone has tried again and again", || {
        fleet.run("m1", "echo $CLONE >> $FLEET/f").is("succeeded", true);
        runs += 1;
        proxy.accepted() >= 5
    });
    assert_eq!(fleet.read("f"), "\n".repeat(runs));
    assert!(!fleet.service("m1").text().contains("the link is down"));
    assert!(!fleet.service("clone").text().contains("starting a run"));
}

#[test]
fn a_reinstalled_host_is_denied_until_the_operator_does_what_is_shown() {
    let mut fleet = Fleet::start(1);
    fleet.kill("m1");
    fs::remove_dir_all(fleet.data_dir("m1")).unwrap();
    fleet.start_service("m1");

    assert!(conflict(&fleet).contains("`brine key -d m1`"));
    fleet.service("m1").wait_for("with another key");
    assert!(fleet.brine(&["key", "-L"]).stdout.contains("Denied Keys:\nm1\n"));
    let run = fleet.brine(&["--out=jsonl", "-t", "1", "m1", "cmd.run", "touch $FLEET/f"]);
    run.record().is("undelivered", false);

    fleet.brine(&["key", "-d", "m1", "-y"]).exits(0);
    fleet.wait_until_up(1);
    fleet.run("m1", "test -e $FLEET/f").is("failed", true);
}
