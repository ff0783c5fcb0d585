//! Each service recovers by itself from a full disk, and nothing is lost.

use std::fs;

use brine_integration_tests::harness::*;

fn minion_on_a_small_disk() -> (Fleet, Mounts) {
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    let disk = Mounts::small_disk(&fleet, "m1", 8);
    disk.start_service(&mut fleet, "m1");
    fleet.wait_until_up(1);
    (fleet, disk)
}

#[test]
fn a_minion_with_a_full_disk_answers_restarts_and_runs_the_rm_that_fixes_it() {
    if !needs::root() {
        return;
    }
    let (mut fleet, disk) = minion_on_a_small_disk();
    disk.fill(&fleet, "m1");
    fleet.call(&["m1", "test.ping"]).is("succeeded", true);

    let jid = fleet.begin("m1", &format!("echo x >> $FLEET/f; echo a; {}; echo b", Fleet::GATE));
    assert!(fleet.path("m1/run/brine/spool").join(&jid).exists());
    fleet.kill("m1");
    disk.start_service(&mut fleet, "m1");
    fleet.open_gate();
    fleet.attach(&jid).is("succeeded", true).returns("a\nb");

    let long = fleet.call(&["m1", "cmd.run_stderr", "head -c 5242880 /dev/zero"]);
    assert_eq!(long["truncated_bytes"], 3 << 20);

    fleet.run("m1", "rm $FLEET/m1/var/big").is("succeeded", true);
    let own_spool =
        "ls $FLEET/m1/var/lib/brine/minion/spool/${BRINE_RUN%:*} > /dev/null; cat $FLEET/f";
    fleet.run("m1", own_spool).returns("x");
}

#[test]
fn a_run_that_fills_its_minions_disk_keeps_its_head_its_end_and_its_outcome() {
    if !needs::root() {
        return;
    }
    let (fleet, _disk) = minion_on_a_small_disk();
    let run =
        fleet.run("m1", "echo head; head -c 30000000 /dev/zero | tr '\\0' x; echo tail; exit 3");
    let run = run.is("failed", true);
    let output = fleet.output(run.field("jid"), "m1");
    assert!(output.starts_with("head\nxx") && output.ends_with("xxtail\n"));
    assert_eq!(output.len() as u64 + run["truncated_bytes"].as_u64().unwrap(), 30_000_010);
    fleet.run("m1", "seq 100000 | tail -1").returns("100000");
}

fn master_on_a_small_disk(config: &str) -> (Fleet, Mounts) {
    let mut fleet = Fleet::new(&format!("{config}\n{SLED}"));
    let disk = Mounts::small_disk(&fleet, MASTER, 40);
    disk.start_service(&mut fleet, MASTER);
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    (fleet, disk)
}

#[test]
fn a_master_with_a_full_disk_refuses_jobs_withholds_acks_and_recovers() {
    if !needs::root() {
        return;
    }
    for restarts in [0, 2, 20] {
        let (mut fleet, disk) = master_on_a_small_disk("lost_after: 6");
        let old = fleet.run("m1", "echo old");
        let jid = fleet.begin("m1", &format!("echo a; {}; echo b", Fleet::GATE));
        let big = disk.fill(&fleet, MASTER);
        fleet.open_gate();
        fleet.service(MASTER).wait_for("refusing jobs");
        // Whatever has filled the disk takes all the room that the master frees.
        for _ in 0..restarts {
            fleet.kill(MASTER);
            disk.fill(&fleet, MASTER);
            disk.start_service(&mut fleet, MASTER);
        }

        fleet.brine(&["m1", "cmd.run", "touch $FLEET/f"]).exits(69).says("is full");
        if restarts == 0 {
            let_pass(std::time::Duration::from_secs(8));
        }
        // Queries work for as long as the ballast lasts.
        if restarts < 20 {
            assert_eq!(fleet.show(old.field("jid")), old);
            fleet.show(&jid).is("running", true);
        }
        assert_eq!(fleet.spools("m1").len(), 1);

        fs::remove_file(big).unwrap();
        fleet.service(MASTER).wait_for("INFO the store works again");
        fleet.attach(&jid).is("succeeded", true).returns("a\nb");
        fleet.run("m1", "test -e $FLEET/f").is("failed", true);
        assert_eq!(fleet.show(old.field("jid")), old);
    }
}

#[test]
fn output_that_fills_the_masters_disk_waits_on_its_minion_and_arrives_whole() {
    if !needs::root() {
        return;
    }
    let (fleet, disk) = master_on_a_small_disk("");
    let big = disk.path(&fleet.path("master/var/big"));
    fs::write(&big, vec![1; 22 << 20]).unwrap();
    let jid = fleet.submit(&["m1", "cmd.run_stderr", "seq 2000000"]);
    fleet.service(MASTER).wait_for("is full");
    fs::remove_file(big).unwrap();

    fleet.attach(&jid).is("succeeded", true);
    assert!(
        fleet.output(&jid, "m1").lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=2_000_000)
    );
}

#[test]
fn a_master_that_cannot_write_for_another_reason_waits_without_making_its_links_flap() {
    let fleet = Fleet::start_with(1, SLED);
    let output = fleet.data_dir(MASTER).join("store/output");
    let jid = fleet.begin("m1", &format!("echo a; {}; seq 20000", Fleet::GATE));
    fs::remove_dir(&output).unwrap();
    fs::write(&output, "").unwrap();
    fleet.open_gate();
    fleet.service(MASTER).wait_for("refusing jobs");
    let_pass(std::time::Duration::from_secs(3));
    fleet.brine(&["m1", "test.ping"]).exits(69).says("store/output");
    assert_eq!(fleet.service("m1").text().matches(" linked ").count(), 1);

    fs::remove_file(&output).unwrap();
    fleet.service(MASTER).wait_for("INFO the store works again");
    fleet.attach(&jid).is("succeeded", true);
    assert!(fleet.output(&jid, "m1").ends_with("19999\n20000\n"));
}
