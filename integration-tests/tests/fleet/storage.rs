//! The store and the spools, through kills, damage and age.

use std::fs;
use std::time::Duration;

use brine_integration_tests::harness::*;
use brine_messages::v1::Submit;

fn job_count(fleet: &Fleet) -> usize {
    block_on(fleet.client().jobs(usize::MAX)).unwrap().len()
}

#[test]
fn a_master_that_is_killed_again_and_again_even_while_it_starts_loses_nothing() {
    let mut fleet = Fleet::new("");
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    let (mut random, mut runs) = (fastrand::Rng::with_seed(3), Vec::new());
    let mut start_up = Duration::from_millis(20);
    for _ in 0..12 {
        // The first kills hit a master that has no key and no store yet.
        for _ in 0..8 {
            fleet.spawn_service(MASTER);
            let_pass(start_up.mul_f64(random.f64()));
            assert!(fleet.service(MASTER).process.is_alive());
            fleet.kill(MASTER);
        }
        let began = std::time::Instant::now();
        fleet.start_service(MASTER);
        start_up = began.elapsed();
        fleet.restart("m1");
        fleet.wait_until_up(1);
        runs.push(fleet.run("m1", "echo x >> $FLEET/f; seq 1000").is("succeeded", true));
        fleet.kill(MASTER);
    }
    fleet.start_service(MASTER);
    runs.iter().for_each(|run| assert_eq!(fleet.show(run.field("jid")), *run));
    assert_eq!(fleet.read("f"), "x\n".repeat(12));
}

#[test]
fn a_half_written_snapshot_does_not_keep_the_store_shut() {
    let mut fleet = Fleet::start_with(1, SLED);
    let run = fleet.run("m1", "echo a");
    fleet.kill(MASTER);
    let snapshot = fleet.data_dir(MASTER).join("store/sled/snap.7FFFFFFFFFFFFFFF.generating");
    fs::write(snapshot, "").unwrap();
    fleet.start_service(MASTER);
    assert_eq!(fleet.show(run.field("jid")), run);
}

#[test]
fn the_largest_records_put_nothing_in_the_files_that_sled_never_syncs() {
    let mut fleet = Fleet::start_with(1, SLED);
    let mut random = fastrand::Rng::with_seed(4);
    let mut jobs = Vec::new();
    for size in [2_999, 3_000, 17_000, 200_000, 1_000_000].into_iter().chain([2_800; 60]) {
        let text: String = std::iter::repeat_with(|| random.alphabetic()).take(size).collect();
        let submit =
            Submit { delivery_wait_ms: Some(100_000), ..Submit::new("m1", "test.echo", [&text]) };
        let mut client = fleet.client();
        let jid = block_on(async {
            let jid = client.submit(submit).await.unwrap().jid;
            client.wait(&jid).await.unwrap();
            jid
        });
        jobs.push((jid, text));
    }
    fleet.restart(MASTER);
    jobs.iter().take(6).for_each(|(jid, text)| assert!(fleet.show(jid)["return"] == **text));
    assert_eq!(fs::read_dir(fleet.data_dir(MASTER).join("store/sled/blobs")).unwrap().count(), 0);
}

#[test]
fn a_damaged_file_of_records_is_named_and_costs_only_its_own_job() {
    let mut fleet = Fleet::start_with(1, &format!("lost_after: 2\n{SLED}"));
    let large = fleet.call(&["m1", "test.echo", &"x".repeat(50_000)]);
    let small = fleet.run("m1", "echo a");
    fleet.stop(MASTER);
    let file = fleet.data_dir(MASTER).join("store/records/1");
    let mut bytes = fs::read(&file).unwrap();
    bytes[100] ^= 1;
    fs::write(file, bytes).unwrap();
    fleet.start_service(MASTER);
    fleet.brine(&["jobs", "show", large.field("jid")]).exits(69).says("store/records/1");
    assert_eq!(fleet.show(small.field("jid")), small);
    fleet.run("m1", "echo b").returns("b");
    assert_eq!(job_count(&fleet), 2);
}

#[test]
fn any_damage_to_the_file_of_an_open_or_an_ended_job_costs_that_job_alone() {
    type Damage = fn(&std::path::Path);
    fn flip(file: &std::path::Path, from_end: usize) {
        let mut bytes = fs::read(file).unwrap();
        *bytes.iter_mut().nth_back(from_end).unwrap() ^= 1;
        fs::write(file, bytes).unwrap();
    }
    let damages: [Damage; 4] = [
        |file| flip(file, 0),
        |file| flip(file, 20_000),
        |file| fs::write(file, "").unwrap(),
        |file| fs::remove_file(file).unwrap(),
    ];
    let mut fleet = Fleet::start_with(2, SLED);
    let large = |command: &str| format!("{command} # {}", "x".repeat(50_000));
    let good = fleet.run("m1", "echo a");
    fleet.kill("m2");
    let ended = damages.map(|_| fleet.run("m1", &large("true")).field("jid").to_owned());
    let running = damages.map(|_| fleet.begin("m1", &large(&format!("echo a; {}", Fleet::GATE))));
    let queued = damages.map(|_| fleet.submit(&["m2", "cmd.run", &large("touch $FLEET/f")]));
    let waiting = fleet.submit(&["m2", "cmd.run", "echo b"]);
    fleet.stop(MASTER);
    let records = fleet.data_dir(MASTER).join("store/records");
    (0..12).for_each(|index| damages[index % 4](&records.join((index + 1).to_string())));

    fleet.start_service(MASTER);
    fleet.start_service("m2");
    fleet.open_gate();
    fleet.attach(&waiting).is("succeeded", true);
    until("no spool is left", || fleet.spools("m1").is_empty());
    for jid in running.iter().chain(&queued) {
        fleet.brine(&["jobs", "attach", jid]).exits(69).says("store/records/").says("given up");
    }
    assert!(!fleet.path("f").exists() && !fleet.service(MASTER).text().contains("refusing jobs"));
    assert!(fleet.brine(&["jobs", "list", "--minion", "m*"]).exits(0).stdout.contains(&waiting));
    let events = block_on(fleet.client().read_events(Default::default())).unwrap().events;
    assert!(events.iter().any(|event| event.topic.contains(&waiting)));

    let backup = fleet.path("backup").display().to_string();
    fleet.brine(&["master", "--backup", &backup]).exits(0);
    for jid in [ended, running, queued].as_flattened() {
        fleet.brine(&["jobs", "delete", jid]).exits(0);
    }
    assert_eq!(fs::read_dir(records).unwrap().count(), 0);
    fleet.lose_the_master();
    fleet.brine(&["master", "--restore", &backup]).exits(0).says("Jobs: 2.");
    fleet.start_service(MASTER);
    assert_eq!(fleet.show(good.field("jid")), good);
}

#[test]
fn a_deleted_job_is_gone_with_its_output_and_events_and_an_open_one_is_not_deleted() {
    let mut fleet = Fleet::start(1);
    let ended = fleet.run("m1", "seq 100000");
    let jid = ended.field("jid");
    let open = fleet.begin("m1", &format!("echo a; {}", Fleet::GATE));
    assert!(fleet.brine(&["jobs", "delete", &open]).says("has not ended").code != Some(0));
    assert_eq!(
        fleet.brine(&["jobs", "delete", jid]).exits(0).stdout,
        format!("Job {jid} is deleted.\n")
    );
    fleet.restart(MASTER);
    fleet.brine(&["jobs", "show", jid]).exits(1).says("there is no job");
    fleet.brine(&["jobs", "delete", jid]).exits(1).says("there is no job");
    let events = block_on(fleet.client().read_events(Default::default())).unwrap().events;
    let tells_of = |jid: &str| events.iter().any(|event| event.topic.contains(jid));
    assert!(tells_of(&open) && !tells_of(jid));
    assert!(!fleet.data_dir(MASTER).join("store/output").join(jid).exists());
}

#[test]
fn with_its_shelves_gone_the_master_goes_on_with_the_jobs_that_are_left() {
    let mut fleet = Fleet::start_with(1, SLED);
    let data = format!("data={{text: {}}}", "x".repeat(25_000));
    let runs: Vec<Record> =
        (0..50).map(|_| fleet.call(&["m1", "event.send", "a", &data])).collect();
    fleet.stop(MASTER);
    fs::remove_dir_all(fleet.data_dir(MASTER).join("store/records")).unwrap();
    fleet.start_service(MASTER);
    fleet.service(MASTER).wait_for("what was there is left out");
    fleet.brine(&["jobs", "show", runs[0].field("jid")]).exits(69).says("store/records/");
    fleet.run("m1", "echo a").returns("a");
    assert!((2..20).contains(&job_count(&fleet)));
    assert!(!fleet.service(MASTER).text().contains("refusing jobs"));
    fleet.brine(&["jobs", "delete", runs[0].field("jid")]).exits(0);
    fleet.brine(&["jobs", "show", runs[1].field("jid")]).exits(1).says("there is no job");
}

fn flip_a_bit(file: &std::path::Path, at: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[at] ^= 0x10;
    fs::write(file, bytes).unwrap();
}

#[test]
fn damage_to_sled_while_the_master_is_stopped_costs_nothing() {
    let mut fleet = Fleet::start_with(1, SLED);
    let runs =
        Vec::from_iter((0..40).map(|_| fleet.call(&["m1", "test.echo", &"x".repeat(12_000)])));
    fleet.kill("m1");
    fleet.stop(MASTER);
    fleet.copy_the_store();
    let store = fleet.data_dir(MASTER).join("store");
    let size = fs::metadata(store.join("sled/db")).unwrap().len() as usize;
    let in_db = (0..12).map(|twelfth| ("sled/db", size * twelfth / 12 + 99));
    let mut rebuilt = 0;
    for (name, at) in in_db.chain([("sled/conf", 3), ("checkpoint", 0), ("checkpoint", 99)]) {
        fleet.put_the_store_back();
        fleet.forget_commit_records();
        flip_a_bit(&store.join(name), at);
        fleet.start_service(MASTER);
        assert_eq!(job_count(&fleet), runs.len(), "{name} at {at}");
        runs.iter().step_by(13).for_each(|run| assert_eq!(fleet.show(run.field("jid")), *run));
        fleet.submit(&["m1", "test.ping"]);
        let says_so = fleet.service(MASTER).text().contains("as it was at its last checkpoint");
        assert_eq!(says_so, store.join("sled.damaged").exists());
        rebuilt += u32::from(says_so);
        fleet.kill(MASTER);
    }
    assert!(rebuilt >= 2, "only {rebuilt} flips have needed the checkpoint");
}

#[test]
fn a_store_that_cannot_be_mended_is_refused_at_the_start_with_the_fix() {
    let mut fleet = Fleet::start_with(1, SLED);
    fleet.stop(MASTER);
    let store = fleet.data_dir(MASTER).join("store");
    let refusal = || Background::start(&mut fleet.service_command(MASTER)).finish().exits(78);
    flip_a_bit(&store.join("sled/conf"), 3);
    flip_a_bit(&store.join("checkpoint"), 20);
    refusal().says("store/sled cannot be used").says("--restore");
    flip_a_bit(&store.join("format"), 0);
    refusal().says("the store is damaged").says("store/format ");
}

#[test]
fn no_reply_leaves_the_master_before_the_store_is_synced() {
    if !needs::program("strace") {
        return;
    }
    let mut fleet = Fleet::new(SLED);
    let (master, log) = (fleet.service_command(MASTER), fleet.path("calls"));
    let mut strace = std::process::Command::new("strace");
    // With -D strace forks, so the pid that the test has started is the master's.
    strace.args([
        "-D",
        "-f",
        "-y",
        "-s99999",
        "-e",
        "trace=pwrite64,fdatasync,sendto,writev",
        "-o",
    ]);
    strace.arg(log).arg(master.get_program()).args(master.get_args());
    fleet.adopt(MASTER, Background::start(&mut strace));
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    fleet.kill("m1");
    fleet.wait_until_up(0);

    fleet.submit(&["m1", "test.echo", "a-word-to-find"]);
    let is_reply = |line: &str| line.contains("<socket:") && line.contains("a-word-to-find");
    let calls = until_some("the reply is traced", || {
        Some(fleet.read("calls")).filter(|calls| calls.lines().any(is_reply))
    });
    let before: Vec<&str> = calls.lines().take_while(|line| !is_reply(line)).collect();
    let last = |call: &str| {
        before.iter().rposition(|line| line.contains(call) && line.contains("/sled/db>")).unwrap()
    };
    let written = before.iter().position(|line| line.contains("a-word-to-find")).unwrap();
    assert!(written < last("fdatasync("), "{}", before[written..].join("\n"));
}

#[test]
fn a_torn_or_corrupt_spool_costs_only_its_own_run() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [Damage; 6] = [
        |_| {},
        |spool| spool.clear(),
        |spool| spool.truncate(spool.len() - 1),
        |spool| spool[20] ^= 1,
        |spool| *spool.iter_mut().rev().nth(300).unwrap() ^= 1,
        |spool| spool.fill(0xff),
    ];
    let mut fleet = Fleet::start(1);
    let script = format!("echo x >> $FLEET/f; echo a; {}; seq 1000", Fleet::GATE);
    let jids = damages.map(|_| fleet.begin("m1", &script));
    fleet.kill("m1");
    fleet.open_gate();
    until("the supervisors are done", || fleet.supervisors().is_empty());
    for (jid, damage) in jids.iter().zip(damages) {
        let path = fleet.data_dir("m1").join("spool").join(jid);
        let mut spool = fs::read(&path).unwrap();
        damage(&mut spool);
        fs::write(path, spool).unwrap();
    }
    fleet.start_service("m1");

    fleet.attach(&jids[0]).is("succeeded", true);
    let whole = fleet.output(&jids[0], "m1");
    for jid in &jids[1..] {
        fleet.attach(jid).is("interrupted", true);
        assert!(whole.starts_with(&fleet.output(jid, "m1")));
    }
    until("the spools are gone", || fleet.spools("m1").is_empty());
    fleet.run("m1", "wc -l < $FLEET/f").returns("6");
}

#[test]
fn a_spool_that_cannot_be_opened_costs_only_its_own_run() {
    let mut fleet = Fleet::start(1);
    let [bad, good] = [(); 2].map(|()| fleet.begin("m1", &format!("echo a; {}", Fleet::GATE)));
    fleet.kill("m1");
    let path = fleet.data_dir("m1").join("spool").join(&bad);
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink(&bad, &path).unwrap();
    fleet.start_service("m1");
    fleet.attach(&bad).is("lost", true);
    fleet.open_gate();
    fleet.attach(&good).is("succeeded", true);
}

#[test]
fn old_jobs_are_deleted_with_their_output_and_an_open_one_never_is() {
    let fleet = Fleet::start_with(1, "keep_jobs_seconds: 3");
    let open = fleet.begin("m1", &format!("seq 20000; {}", Fleet::GATE));
    let ended = fleet.submit(&["m1", "cmd.run", "seq 20000"]);
    until("only the open job is left", || job_count(&fleet) == 1);
    fleet.brine(&["jobs", "show", &ended]).exits(1).says("there is no job");
    fleet.show(&open).is("running", true);

    let outputs = || match fleet.its_database() {
        Some(database) => database.sql("SELECT DISTINCT jid FROM brine.output").lines().count(),
        None => fs::read_dir(fleet.data_dir(MASTER).join("store/output")).unwrap().count(),
    };
    until("only its output is left", || outputs() == 1);
    fleet.open_gate();
    until("nothing is left", || job_count(&fleet) == 0 && outputs() == 0);
}

#[test]
fn past_keep_jobs_bytes_the_oldest_ended_jobs_go_first() {
    let fleet = Fleet::start_with(1, "keep_jobs_bytes: 3500KiB\nlost_after: 6");
    let megabyte = "head -c 1000000 /dev/zero";
    let open = fleet.begin("m1", &format!("{megabyte}; {}", Fleet::GATE));
    let ended =
        [(); 4].map(|()| fleet.call(&["m1", "cmd.run_stderr", megabyte]).field("jid").to_owned());
    until("two jobs are deleted", || job_count(&fleet) == 3);
    let kept = block_on(fleet.client().jobs(10)).unwrap();
    assert!(kept.iter().map(|job| &job.jid).eq([&ended[3], &ended[2], &open]));
    assert_eq!(fleet.output(&open, "m1").len(), 1_000_000);
}
