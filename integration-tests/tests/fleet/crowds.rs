//! Many minions at once. They are simulated, and the master is real.

use std::process::Command;

use brine_integration_tests::harness::*;
use brine_integration_tests::swarm;
use brine_messages::v1::{Status, Submit};

fn succeeded(fleet: &Fleet, jid: &str) -> usize {
    let runs = block_on(fleet.client().wait(jid)).unwrap();
    runs.iter().filter(|run| run.status() == Status::Succeeded).count()
}

#[test]
fn jobs_for_a_crowd_end_whole_though_the_master_is_killed_in_their_midst() {
    let (mut fleet, count) = (Fleet::start(1), 600);
    fleet.spawn_swarm(count);
    fleet.wait_until_up(count + 1);
    let mut jids = Vec::new();
    for ended in [0, 1, 300] {
        let jid = fleet.submit(&["sim-*", "cmd.run", "echo hi"]);
        let job = || block_on(fleet.client().job(&jid)).unwrap();
        until("some runs have ended", || job().count(|it| !it.is_open()) >= ended);
        fleet.restart(MASTER);
        jids.push(jid);
    }
    fleet.run("m1", "echo a").returns("a");
    for jid in &jids {
        assert_eq!(succeeded(&fleet, jid), count);
        let shown = fleet.brine(&["jobs", "show", jid]).exits(0).stdout;
        assert_eq!(shown.matches(":\n    hi\n").count(), count);
    }
    let by_grain = fleet.brine(&["-G", "ip4_interfaces:eth0:10.0.1.51", "--preview-target"]);
    assert_eq!(by_grain.exits(0).stdout, format!("- {}\n", swarm::id(300)));
}

#[test]
fn a_master_raises_its_limit_on_descriptors_and_says_when_that_caps_the_fleet() {
    if !needs::root() || !needs::program("setpriv") {
        return;
    }
    let mut fleet = Fleet::new("");
    let (master, mut limited) = (fleet.service_command(MASTER), Command::new("prlimit"));
    limited.args(["--nofile=64:400", "setpriv", "--bounding-set=-sys_resource"]);
    limited.arg(master.get_program()).args(master.get_args());
    fleet.adopt(MASTER, Background::start(&mut limited));
    fleet.spawn_swarm(450);
    let complaint = "may open 400 descriptors, which is enough for 200 linked minions";
    fleet.service(MASTER).wait_for(complaint);
    fleet.wait_until_up(200);
    fleet.brine(&["minions"]).exits(0).says(complaint);
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    fleet.service("m1").wait_for(complaint);

    // The store and the clients still have their file descriptors.
    let minions = block_on(fleet.client().minions()).unwrap();
    let up: Vec<_> = minions.into_iter().filter(|it| it.up).map(|it| it.id).collect();
    assert_eq!(succeeded(&fleet, &fleet.submit(&["-L", &up.join(","), "cmd.run", "echo hi"])), 200);
    assert!(!fleet.service(MASTER).text().contains("cannot accept"));
}

#[test]
fn a_job_in_a_segment_is_found_by_its_request_and_takes_its_late_outcome() {
    let mut fleet = Fleet::start_with(1, &format!("lost_after: 2\n{SLED}"));
    let lost = fleet.begin("m1", &format!("echo a; {}; echo b", Fleet::GATE));
    fleet.kill("m1");
    fleet.attach(&lost).is("lost", true);
    fleet.spawn_swarm(1);
    fleet.wait_until_up(1);
    let long = "x".repeat(10_000);
    let submit =
        || Submit { delivery_wait_ms: Some(100_000), ..Submit::new("sim-*", "test.echo", [&long]) };
    let submits: Vec<Submit> = (0..120).map(|_| submit()).collect();
    let send = |fleet: &Fleet, submit: &Submit| {
        let jid = block_on(fleet.client().submit(submit.clone())).unwrap().jid;
        assert_eq!(succeeded(fleet, &jid), 1);
        jid
    };
    let jids: Vec<String> = submits.iter().map(|submit| send(&fleet, submit)).collect();
    fleet.restart(MASTER);
    assert!(std::fs::read_dir(fleet.data_dir(MASTER).join("store/records")).unwrap().count() >= 2);

    assert_eq!(send(&fleet, &submits[0]), jids[0]);
    fleet.open_gate();
    fleet.start_service("m1");
    fleet.late(&lost).is("succeeded", true).returns("a\nb");
    let listed = block_on(fleet.client().jobs(usize::MAX)).unwrap().into_iter().map(|job| job.jid);
    assert!(listed.rev().eq([lost].into_iter().chain(jids)));
}
