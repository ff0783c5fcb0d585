//! Descriptors, threads, processes, spools and memory stay flat on both ends.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use brine_integration_tests::harness::*;
use brine_messages::v1::Submit;

/// What a heap may gain through fragmentation alone.
const MASTER_SLACK_KIB: u64 = 2048;
const MINION_SLACK_KIB: u64 = 256;

fn at_rest(fleet: &Fleet) -> [Usage; 2] {
    fleet.wait_until_up(1);
    until("no spool or process is left", || {
        fleet.spools("m1").is_empty()
            && fleet.commands().is_empty()
            && children(fleet.service("m1").process).is_empty()
    });
    [MASTER, "m1"].map(|name| usage(fleet.service(name).process))
}

#[track_caller]
fn assert_flat(fleet: &Fleet, name: &str, before: Usage, slack_kib: u64) {
    let now = || usage(fleet.service(name).process);
    // Sockets take a moment to close, and idle threads to end.
    until(&format!("{name} has no more than {before:?}"), || {
        now().descriptors <= before.descriptors && now().threads <= before.threads + 1
    });
    println!("{name}: {before:?}\n    then {:?}", now());
    assert!(now().heap_kib <= before.heap_kib + slack_kib, "{name}: {before:?}, then {:?}", now());
}

/// Does the work in five rounds. Returns the usage after the last, with the master's largest heap
/// after any of them: an idle master gives free pages back, so one reading can be far too low.
fn in_rounds(fleet: &Fleet, count: usize, work: impl Fn(usize)) -> [Usage; 2] {
    let rounds = [count / 5; 5].map(|count| {
        work(count);
        at_rest(fleet)
    });
    let heap_kib = rounds.iter().map(|[master, _]| master.heap_kib).max().unwrap();
    let [.., [master, minion]] = rounds;
    [Usage { heap_kib, ..master }, minion]
}

fn stays_flat(fleet: &Fleet, warm_up: usize, count: usize, work: impl Fn(usize)) {
    let [master, minion] = in_rounds(fleet, warm_up, &work);
    let [after, _] = in_rounds(fleet, count, &work);
    println!("{MASTER}, at its largest: {after:?}");
    assert!(after.heap_kib <= master.heap_kib + MASTER_SLACK_KIB, "{master:?}, then {after:?}");
    assert_flat(fleet, MASTER, master, MASTER_SLACK_KIB);
    assert_flat(fleet, "m1", minion, MINION_SLACK_KIB);
}

/// Each job has a connection of its own, as from the CLI. Some fail, each in its way.
fn run_jobs(fleet: &Fleet, count: usize) {
    let lane = async |first: usize| {
        for number in (first..count).step_by(4) {
            let (words, status): (&[&str], _) = match number % 50 {
                0 => (&["sleep 999", "timeout=0.02"], "timed_out"),
                1 => (&["true", "cwd=/no/such"], "rejected"),
                2 => (&["kill -9 $$"], "killed"),
                3 => (&["seq 20000; sleep 0.05 &"], "succeeded"),
                _ => (&["echo hi"], "succeeded"),
            };
            let submit = Submit::new("m1", "cmd.run", words.iter().copied());
            let mut client = fleet.client();
            let job =
                client.submit(Submit { delivery_wait_ms: Some(100_000), ..submit }).await.unwrap();
            assert_eq!(client.wait(&job.jid).await.unwrap()[0].status().name(), status);
        }
    };
    block_on(futures_util::future::join_all((0..4).map(lane)));
}

/// The store's filters grow with the jobs that are kept, so `retention` holds their number level.
fn jobs_leave_nothing(retention: &str, warm_up: usize, count: usize) {
    let fleet = Fleet::start_with(1, retention);
    stays_flat(&fleet, warm_up, count, |count| run_jobs(&fleet, count));
}

/// With the slack above, this finds a leak of 1 KiB a job in the master, and 130 bytes in the
/// minion.
#[test]
fn two_thousand_jobs_leave_nothing() {
    jobs_leave_nothing("keep_jobs_seconds: 2", 1000, 2000);
}

#[test]
#[ignore = "takes two minutes; .ci/full runs it"]
fn ten_thousand_jobs_leave_nothing() {
    // Keep jobs by size. If they were kept by age, a slow warm-up would keep too few to write a
    // segment, and the memory for that would first be taken during the measurement.
    jobs_leave_nothing("keep_jobs_bytes: 8MiB\nlost_after: 20", 10_000, 10_000);
}

fn reconnects_leave_nothing(warm_up: usize, count: usize) {
    // The pause before a minion dials is at most a sixth of this.
    let mut fleet = Fleet::start_with(0, "lost_after: 1");
    let proxy = fleet.add_proxied("m1");
    let links = || fleet.service("m1").text().matches(" linked ").count();
    stays_flat(&fleet, warm_up, count, |count| {
        for _ in 0..count {
            let before = links();
            proxy.cut();
            until("the minion has a new link", || links() > before);
        }
    });
}

#[test]
fn fifty_reconnects_leave_nothing() {
    reconnects_leave_nothing(20, 50);
}

#[test]
#[ignore = "takes four minutes; .ci/full runs it"]
fn a_thousand_reconnects_leave_nothing() {
    // Writing the first segment of events takes about 2.5 MiB, which later ones use again.
    reconnects_leave_nothing(1100, 1000);
}

#[test]
fn a_thousand_failed_attempts_to_connect_leave_nothing() {
    let mut fleet = Fleet::new("");
    let listener = TcpListener::bind((fleet.address.ip(), 0)).unwrap();
    // One address hangs up and one refuses. Many in a list are tried with no pause between them.
    let pair = format!("'{}', '{}', ", listener.local_addr().unwrap(), fleet.address);
    fleet.configure_minion("m1", &format!("master: [{}]", pair.repeat(200)));
    let attempts = Arc::new(AtomicUsize::new(0));
    let count = attempts.clone();
    std::thread::spawn(move || listener.incoming().for_each(|_| _ = count.fetch_add(1, Relaxed)));
    fleet.start_service("m1");

    until("it has warmed up", || attempts.load(Relaxed) >= 400);
    let (before, so_far) = (usage(fleet.service("m1").process), attempts.load(Relaxed));
    until("it has failed 1,000 times in each way", || attempts.load(Relaxed) >= so_far + 1000);
    assert_flat(&fleet, "m1", before, MINION_SLACK_KIB);
    fleet.start_service(MASTER);
    fleet.wait_until_up(1);
}

/// The store's bytes on disk, and its inodes.
fn disk_use(fleet: &Fleet) -> [u64; 2] {
    ["--block-size=1", "--inodes"].map(|unit| {
        let mut du = std::process::Command::new("du");
        let output = Background::start(du.args(["-s", unit]).arg(fleet.data_dir(MASTER))).finish();
        output.stdout.split('\t').next().unwrap().parse().unwrap()
    })
}

/// In ten rounds. One job in a hundred prints enough to need a file.
#[test]
#[ignore = "takes two minutes; .ci/full runs it"]
fn with_a_short_retention_the_disk_levels_off_over_a_hundred_thousand_jobs() {
    let fleet = Fleet::start_with(1, "keep_jobs_seconds: 1");
    let client = async |count: usize| {
        let mut client = fleet.client();
        for number in 0..count {
            let submit = match number % 100 {
                0 => Submit::new("m1", "cmd.run", ["seq 15000"]),
                _ => Submit::new("m1", "test.echo", ["x".repeat(500)]),
            };
            client.submit(Submit { delivery_wait_ms: Some(100_000), ..submit }).await.unwrap();
        }
    };
    let round = || {
        block_on(futures_util::future::join_all((0..10).map(|_| client(1000))));
        until("every job is deleted", || block_on(fleet.client().jobs(1)).unwrap().is_empty());
        // Files are deleted after their jobs, and those of records only at the next checkpoint.
        let output = fleet.data_dir(MASTER).join("store/output");
        until("all output is deleted", || output.read_dir().unwrap().next().is_none());
        disk_use(&fleet)
    };
    let first = Vec::from_iter((0..5).map(|_| round()));
    let [bytes, inodes] = [0, 1].map(|measure| first.iter().map(|it| it[measure]).max().unwrap());
    println!("bytes and inodes after each of the first rounds: {first:?}");
    for _ in 0..5 {
        println!("and after the next: {:?}", round());
        until("the disk's use is back at that of the first rounds", || {
            let [bytes_now, inodes_now] = disk_use(&fleet);
            bytes_now <= bytes * 5 / 4 + (4 << 20) && inodes_now <= inodes + 3
        });
    }
}
