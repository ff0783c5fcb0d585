//! How a run ends, and what it leaves behind.

use std::fs;

use brine_exec::spool::{self, Record as Spooled};
use brine_integration_tests::harness::*;

#[test]
fn a_daemon_holding_stdout_does_not_hold_the_run() {
    let fleet = Fleet::start(1);
    let run = fleet.run("m1", "sleep 200 & echo started $$ $! $PPID").is("succeeded", true);
    let pids: Vec<&str> =
        run.field("return").strip_prefix("started ").unwrap().split(' ').collect();
    assert_eq!(Process::find(pids[0].parse().unwrap()), None, "the shell is a zombie");
    let (daemon, drainer) = (process(pids[1]), process(pids[2]));
    assert!(daemon.is_alive());
    assert_eq!(children(drainer), [daemon]);
}

#[test]
fn a_daemon_that_goes_on_writing_neither_blocks_nor_dies_nor_fills_the_disk() {
    let mut fleet = Fleet::start(1);
    let flood = "head -c 50000000 /dev/zero";
    let daemon =
        format!("({}; {flood} && {flood} >&2 && touch $FLEET/written) & echo $PPID", Fleet::GATE);
    let run = fleet.call(&["m1", "cmd.run_stdout", &daemon]).is("succeeded", true);
    let drainer = process(run.field("return"));

    until("the spool is gone", || fleet.spools("m1").is_empty() && fleet.supervisors().is_empty());
    assert!(
        !drainer.open_files().any(|path| path.starts_with(fleet.dir())),
        "the drainer holds a file"
    );
    fleet.restart("m1");
    fleet.open_gate();
    until("the daemon has written everything", || fleet.path("written").exists());
    until("nothing of Brine's is left", || !drainer.is_alive());
    assert_eq!(fleet.output(run.field("jid"), "m1").trim(), run.field("return"));
}

#[test]
fn supervisors_are_reaped() {
    let fleet = Fleet::start(1);
    fleet.run("m1", "true").is("succeeded", true);
    until("the minion has no child", || children(fleet.service("m1").process).is_empty());
}

#[test]
fn death_by_a_signal_names_the_signal() {
    let fleet = Fleet::start(1);
    let run = fleet
        .run("m1", "ulimit -c 0; echo before; kill -SEGV $$")
        .is("killed", true)
        .returns("before");
    assert_eq!((run.field("signal"), run["retcode"].is_null()), ("SIGSEGV", true));
    assert_eq!(fleet.run("m1", "kill -40 $$").is("killed", true).field("signal"), "SIGRTMIN+6");
}

#[test]
fn a_command_that_signals_its_group_or_its_supervisor_harms_only_itself() {
    let fleet = Fleet::start(1);
    assert_eq!(fleet.run("m1", "kill -KILL 0").is("killed", true).field("signal"), "SIGKILL");
    fleet
        .run("m1", "kill -TERM $PPID; kill -HUP $PPID; echo alive")
        .is("succeeded", true)
        .returns("alive");
}

/// Four processes, each of which can be traced to its run in only one way: by its session, its
/// pipe, its environment or its parent.
const ELUSIVE_TREE: &str = r#"
    hide() { env -i FLEET="$FLEET" "$@"; }
    (hide sleep 999 >/dev/null 2>&1 &)
    (hide setsid sleep 999 &)
    (setsid sleep 999 >/dev/null 2>&1 &)
    env -i FLEET="$FLEET" setsid sleep 999 >/dev/null 2>&1 &
    echo $PPID; wait"#;

#[test]
fn when_the_supervisor_is_killed_the_run_is_interrupted_and_its_tree_is_gone() {
    for minion_is_down in [false, true] {
        let mut fleet = Fleet::start(1);
        let jid = fleet.begin("m1", ELUSIVE_TREE);
        let supervisor = process(&fleet.output(&jid, "m1"));
        let is_sleep = |process: &&Process| {
            fs::read(format!("/proc/{}/comm", process.pid)).is_ok_and(|name| name == b"sleep\n")
        };
        until("the whole tree is there", || fleet.commands().iter().filter(is_sleep).count() == 4);

        if minion_is_down {
            fleet.kill("m1");
        }
        supervisor.signal(Signal::SIGKILL);
        if minion_is_down {
            fleet.start_service("m1");
        }
        fleet
            .attach(&jid)
            .is("interrupted", true)
            .because("supervisor died")
            .returns(supervisor.pid.to_string());
        assert_eq!(fleet.commands(), []);
    }
}

/// Stops the minion and its one run, and lets `edit` change each record of the spool.
pub fn crash_and_rewrite_spool(fleet: &mut Fleet, edit: impl Fn(&mut Spooled)) {
    fleet.kill("m1");
    fleet.kill_runs();
    let path = fleet.spools("m1").remove(0);
    let file = fs::File::open(&path).unwrap();
    let (mut offset, mut bytes) = (0, Vec::new());
    while let Some((mut record, next)) = spool::read(
        |buffer, at| std::os::unix::fs::FileExt::read_exact_at(&file, buffer, at),
        offset,
    ) {
        edit(&mut record);
        bytes.extend(spool::encode(&record));
        offset = next;
    }
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_stored_pid_that_now_belongs_to_another_process_is_not_signalled() {
    let mut fleet = Fleet::start(1);
    let jid = fleet.begin("m1", "echo up; sleep 999");
    // Like a supervisor, it leads a session. It started later, as a process that reuses a pid does.
    let started = fleet.commands().iter().map(|process| process.start_time).max();
    let bystander = until_some("a later process exists", || {
        Some(Background::start(std::process::Command::new("setsid").args([
            "sh",
            "-c",
            "echo up; exec sleep 999",
        ])))
        .filter(|bystander| Some(bystander.process.start_time) > started)
    });
    bystander.wait_for("up");

    crash_and_rewrite_spool(&mut fleet, |record| match record {
        Spooled::Supervisor(supervisor) => supervisor.pid = bystander.process.pid,
        Spooled::Started(started) => started.command.pid = bystander.process.pid,
        _ => {}
    });
    fleet.start_service("m1");
    fleet.attach(&jid).is("interrupted", true);

    let status = fs::read_to_string(format!("/proc/{}/status", bystander.process.pid)).unwrap();
    assert!(status.contains("State:\tS") || status.contains("State:\tR"), "{status}");
}
