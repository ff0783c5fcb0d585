//! `fixture FILE.tar.gz` packs what this version stores, for the tests of later versions to open.
//!
//! Run it once for each new format, and never change a fixture that is committed. With
//! `BRINE_TEST_STORE=postgres` the archive holds a dump of the database.

use std::fs;
use std::process::Command;

use brine_integration_tests::harness::*;

fn main() {
    let target = std::path::absolute(std::env::args().nth(1).expect("a file is named")).unwrap();
    let mut fleet = Fleet::start(2);
    let mut ended = vec![
        fleet.call(&["m1", "test.ping"]),
        fleet.call(&["m1", "cmd.run_all", "echo out; echo err >&2; exit 3"]),
        fleet.run("m1", "seq 2000"),
        fleet.call(&["m1", "test.echo", &"long ".repeat(2000)]),
        fleet.call(&["m1", "cmd.run", "echo a; sleep 9", "timeout=0.5"]),
    ];
    // Large enough that the store puts an output and a job's log in files of their own, and seals a
    // segment of jobs and one of events.
    ended.push(fleet.run("m1", "yes | head -c 100000"));
    ended.push(fleet.call(&["m1", "test.echo", &"longer ".repeat(9000)]));
    let data = format!("data={{text: {}}}", "x".repeat(25_000));
    ended.extend((0..50).map(|_| fleet.call(&["m1", "event.send", "filler", &data])));
    let lines: String = ended.iter().map(|run| format!("{}\n", run.0)).collect();
    fs::write(fleet.path("ended"), lines).unwrap();
    fleet.brine(&["key", "-r", "m2", "-y", "--include-accepted"]).exits(0);
    fs::write(fleet.path("token"), fleet.brine(&["key", "token", "--expires", "3650d"]).stdout)
        .unwrap();

    // Leave two spools whose end the master has not received, and a run that is still queued.
    let done = fleet.begin("m1", &format!("echo a; {}; echo b", Fleet::GATE));
    let cut_short = fleet.begin("m1", "echo a; sleep 999");
    fleet.stop("m1");
    let queued = fleet.submit(&["m1", "cmd.run", "echo queued"]);
    fs::write(fleet.path("open"), [done, cut_short, queued].join("\n")).unwrap();
    fleet.open_gate();
    until("one run has ended", || fleet.supervisors().len() == 1);
    fleet.brine(&["master", "--backup", fleet.path("backup").to_str().unwrap()]).exits(0);
    fleet.kill_runs();
    fleet.kill(MASTER);
    let dump = (!fleet.data_dir(MASTER).join("store/format").exists()).then_some("database.sql");
    if let Some(file) = dump.map(|name| fleet.path(name)) {
        fleet.database().dump(&file);
    }

    let mut tar = Command::new("tar");
    tar.current_dir(fleet.dir()).args([
        "--exclude=ballast",
        "--owner=0",
        "--group=0",
        "--numeric-owner",
        "-czf",
    ]);
    tar.arg(target).args(["master/var", "m1/var", "backup", "ended", "open", "token"]).args(dump);
    Background::start(&mut tar).finish().exits(0);
}
