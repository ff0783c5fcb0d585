//! Hosts that reboot, and clocks that are wrong.

use std::fs;
use std::path::PathBuf;

use brine_integration_tests::harness::*;

#[test]
fn a_reboot_in_mid_run_is_interrupted_and_says_so() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::start(1);
    let jid = fleet.begin("m1", "echo x >> $FLEET/f; echo a; sleep 999");
    fleet.kill("m1");
    fleet.kill_runs();
    let _ = fs::remove_dir_all(fleet.path("m1/run"));
    let next_boot = "cat /proc/sys/kernel/random/uuid > $DIR/boot_id
        mount --bind $DIR/boot_id /proc/sys/kernel/random/boot_id";
    Mounts::new(&fleet, next_boot).start_service(&mut fleet, "m1");

    fleet.attach(&jid).is("interrupted", true).because("rebooted").returns("a");
    fleet.run("m1", "cat $FLEET/f").returns("x");
}

fn libfaketime() -> Option<PathBuf> {
    let folders = ["/usr/lib", "/usr/lib64"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let mut places =
        folders.map(|entry| entry.path()).chain(["/usr/lib".into(), "/usr/lib64".into()]);
    let found = places
        .find_map(|dir| Some(dir.join("faketime/libfaketimeMT.so.1")).filter(|it| it.exists()));
    needs::have("libfaketime", found.is_some()).then_some(found)?
}

/// `time` is in libfaketime's form.
fn set_clock(fleet: &Fleet, time: &str) {
    fs::write(fleet.path("clock.new"), time).unwrap();
    fs::rename(fleet.path("clock.new"), fleet.path("clock")).unwrap();
}

fn start_with_clock(fleet: &mut Fleet, name: &str, library: PathBuf) {
    let mut command = fleet.service_command(name);
    command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", fleet.path("clock"));
    command.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
    // Its work-around for an old glibc makes timed waits spin.
    command.env("FAKETIME_FORCE_MONOTONIC_FIX", "0");
    fleet.adopt(name, Background::start(&mut command));
}

/// A run with a deadline of ten minutes meets each step, and a short deadline still works.
fn step_clock_in_mid_run(fleet: &Fleet, steps: &[&str]) {
    let script = format!("echo a; {}; echo b", Fleet::GATE);
    let jid = fleet.submit(&["--deadline", "10m", "m1", "cmd.run", &script]);
    until("it has started", || fleet.output(&jid, "m1") == "a\n");
    let mut last_jid = jid.clone();
    for step in steps {
        set_clock(fleet, step);
        let run = fleet.call(&["m1", "cmd.run", "sleep 999", "timeout=0.2"]).is("timed_out", true);
        assert!(run["duration_ms"].as_u64().unwrap() < 600_000 && *run.field("jid") > *last_jid);
        last_jid = run.field("jid").into();
    }
    fleet.open_gate();
    fleet.attach(&jid).is("succeeded", true).returns("a\nb");
    assert!(!fleet.service("m1").text().contains("the link is down"));
}

#[test]
fn a_minions_clock_may_say_1970_or_step_in_mid_run() {
    let Some(library) = libfaketime() else { return };
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    set_clock(&fleet, "1970-01-02 00:00:00");
    start_with_clock(&mut fleet, "m1", library);
    fleet.wait_until_up(1);
    step_clock_in_mid_run(
        &fleet,
        &["1970-01-02 01:00:00", "1970-01-01 23:00:00", "2099-01-02 00:00:00"],
    );
    ["1970-01-0", "2099-01-0"].iter().for_each(|date| fleet.service("m1").wait_for(date));
}

#[test]
fn a_masters_clock_may_step_in_mid_run() {
    let Some(library) = libfaketime() else { return };
    let mut fleet = Fleet::new("");
    set_clock(&fleet, "+0");
    start_with_clock(&mut fleet, MASTER, library);
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    step_clock_in_mid_run(&fleet, &["+1h", "-1h", "1970-01-02 00:00:00"]);
    fleet.service(MASTER).wait_for("1970-01-0");
}
