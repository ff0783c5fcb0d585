//! Online backups, and restores that run nothing again.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use brine_integration_tests::harness::*;

fn master_flag(fleet: &Fleet, flag: &str, file: &str) -> Output {
    fleet.brine(&["master", flag, fleet.path(file).to_str().unwrap()])
}

#[test]
fn a_restore_brings_back_jobs_and_keys_and_runs_nothing_again() {
    let mut fleet = Fleet::start(2);
    let mark = "echo $BRINE_RUN >> $FLEET/f";
    let ended = ["echo small", "seq 400000"].map(|command| fleet.run("m1", command));
    let running = fleet.begin("m1", &format!("{mark}; echo a; {}; echo b", Fleet::GATE));
    fleet.kill("m2");
    let queued = fleet.submit(&["m2", "cmd.run", mark]);
    master_flag(&fleet, "--backup", "backup").exits(0).says("private key");
    assert_eq!(fleet.path("backup").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fleet.start_service("m2");
    fleet.attach(&queued).is("succeeded", true);
    let forgotten = fleet.begin("m2", &format!("{mark}; echo a; {}", Fleet::GATE));
    let follower = fleet.background(&["jobs", "attach", "--stream", &running]);
    follower.wait_for("m1: a");
    fleet.lose_the_master();
    master_flag(&fleet, "--restore", "backup").exits(0).says("Jobs: 4.").says("now lost: 2.");
    fs::write(fleet.path("master/master.d/test.conf"), "auto_accept: false").unwrap();
    fleet.start_service(MASTER);
    fleet.wait_until_up(2);

    ended.iter().for_each(|run| assert!(fleet.show(run.field("jid")) == *run));
    fleet.show(&queued).is("lost", None::<bool>).because("restored from a backup");
    fleet.show(&running).is("lost", true);
    assert!(follower.finish().exits(1).stdout.contains("restored from a backup"));
    fleet.brine(&["jobs", "show", &forgotten]).exits(1);
    fleet.open_gate();
    fleet.late(&running).is("succeeded", true).returns("a\nb");
    until("no spool is left", || fleet.spools("m1").is_empty() && fleet.spools("m2").is_empty());
    fleet.brine(&["-t", "100", "*", "cmd.run", "true"]).exits(0);
    assert_eq!(fleet.read("f"), format!("{running}:m1\n{queued}:m2\n{forgotten}:m2\n"));
}

#[test]
fn a_backup_shows_one_moment_however_long_it_takes() {
    let mut fleet = Fleet::start_with(1, "keep_jobs_seconds: 2");
    let open = fleet.begin("m1", &format!("seq 100000; {}; echo b", Fleet::GATE));
    until("its output is in", || fleet.output(&open, "m1").ends_with("100000\n"));
    let large = fleet.submit(&["m1", "cmd.run_stderr", "head -c 4000000 /dev/zero; sleep 999"]);
    until("its output is in", || fleet.output(&large, "m1").len() == 4_000_000);
    let last = block_on(fleet.client().job(&large)).unwrap();
    assert_eq!(last.count(|status| status.is_open()), 1);

    // Build a backup page by page, so that the store can change in between. Only its header is
    // taken from a backup by the CLI.
    master_flag(&fleet, "--backup", "backup").exits(0);
    let whole = fs::read(fleet.path("backup")).unwrap();
    let line = whole.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    let key = u32::from_le_bytes(whole[line..][..4].try_into().unwrap()) as usize;
    let mut file = whole[..line + 8 + key].to_vec();
    let mut page = block_on(fleet.client().backup(0)).unwrap();

    fleet.open_gate();
    fleet.attach(&open).is("succeeded", true);
    fleet.brine(&["jobs", "cancel", &large]).exits(0);
    fleet.attach(&large).is("cancelled", true);
    fleet.run("m1", "true");
    fleet.brine(&["key", "-d", "m1", "-y"]).exits(0);
    // Long enough for both jobs to be deleted, were it not for the backup.
    let_pass(std::time::Duration::from_secs(4));
    assert!(page.more);
    loop {
        file.extend_from_slice(&page.data);
        if !page.more {
            break;
        }
        let used = page.cursor;
        page = block_on(fleet.client().backup(used)).unwrap();
        assert!(block_on(fleet.client().backup(used)).is_err());
    }
    fs::write(fleet.path("backup"), file).unwrap();

    fleet.kill("m1");
    fleet.lose_the_master();
    master_flag(&fleet, "--restore", "backup")
        .exits(0)
        .says("keys: 1. Jobs: 2.")
        .says("now lost: 2.");
    fs::write(fleet.path("master/master.d/test.conf"), "").unwrap();
    fleet.start_service(MASTER);
    fleet.show(&large).is("lost", true);
    assert_eq!(fleet.output(&large, "m1").len(), 4_000_000);
}

#[test]
fn neither_a_backup_nor_a_restore_destroys_anything() {
    let mut fleet = Fleet::start_with(1, SLED);
    let run = fleet.run("m1", "seq 20000");
    fs::write(fleet.path("notes"), "mine").unwrap();
    master_flag(&fleet, "--backup", "notes").exits(1).says("is not a backup");
    master_flag(&fleet, "--backup", "no/such").exits(1).says("cannot create");
    master_flag(&fleet, "--backup", "backup").exits(0);
    master_flag(&fleet, "--backup", "backup").exits(0);
    master_flag(&fleet, "--restore", "backup").exits(78).says("another master is using");
    fleet.stop(MASTER);
    master_flag(&fleet, "--backup", "backup").exits(69);
    master_flag(&fleet, "--restore", "backup").exits(78).says("store away first");

    let data = fleet.data_dir(MASTER);
    fs::rename(data.join("store"), data.join("old")).unwrap();
    let good = fs::read(fleet.path("backup")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let newer = [b"Brine backup, format 2", &good[22..]].concat();
    for (bytes, message) in [
        (&b"mine"[..], "is not a backup"),
        (&good[..good.len() - 1], "cut short or damaged"),
        (&flipped, "cut short or damaged"),
        (&newer, "has format 2"),
    ] {
        fs::write(fleet.path("bad"), bytes).unwrap();
        master_flag(&fleet, "--restore", "bad").exits(1).says(message);
        assert!(!data.join("store").exists() && !data.join("store.new").exists());
    }
    fs::copy(fleet.data_dir("m1").join("pki/minion.key"), data.join("pki/master.key")).unwrap();
    master_flag(&fleet, "--restore", "backup").exits(78).says("master.key away first");

    fs::remove_file(data.join("pki/master.key")).unwrap();
    master_flag(&fleet, "--restore", "backup").exits(0);
    fleet.start_service(MASTER);
    assert_eq!((fleet.show(run.field("jid")), &*fleet.read("notes")), (run, "mine"));
}

#[test]
fn damaged_output_costs_a_backup_only_that_output() {
    let mut fleet = Fleet::start_with(1, SLED);
    let [bad, good] = [(); 2].map(|()| fleet.run("m1", "seq 20000"));
    let (jid, store) = (bad.field("jid"), fleet.data_dir(MASTER).join("store"));
    let path = store.join("output").join(jid).join("m1");
    let mut log = fs::read(&path).unwrap();
    log[20] ^= 1;
    fs::write(path, log).unwrap();
    let read = fleet.brine(&["jobs", "output", jid, "m1"]).exits(0).says("were dropped");
    let whole = fleet.output(good.field("jid"), "m1");
    assert!(whole.ends_with(&read.stdout) && (1..whole.len()).contains(&read.stdout.len()));

    master_flag(&fleet, "--backup", "backup").exits(0);
    fleet.lose_the_master();
    master_flag(&fleet, "--restore", "backup").exits(0);
    fleet.start_service(MASTER);
    assert_eq!(fleet.show(good.field("jid")), good);
    let restored = fleet.brine(&["jobs", "output", jid, "m1"]).exits(0);
    assert!((restored.stdout, restored.stderr) == (read.stdout, read.stderr));
}
