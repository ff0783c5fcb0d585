//! Measures runs with very large output.

use brine_integration_tests::harness::*;
use brine_messages::v1::{Status, Submit};

use crate::report::{Report, verdict};
use crate::samples::{self, Samples, mib, number, time_call, timed};

const SIZE: usize = 100_000_000;

/// Has `m1` print the large file, and returns the jid once the outcome is stored.
fn print_file(fleet: &Fleet) -> String {
    let mut client = fleet.client();
    block_on(async {
        let job = client.submit(Submit::new("m1", "cmd.run", ["cat $FLEET/text"])).await.unwrap();
        assert_eq!(client.wait(&job.jid).await.unwrap()[0].status(), Status::Succeeded);
        job.jid
    })
}

/// How far the memory of the master, and of the minion with its supervisor, rises during a run.
fn growth_mib(fleet: &Fleet) -> [f64; 2] {
    let heap = |name| family(fleet.service(name).process).into_iter().filter_map(heap_kib).sum();
    let before: [u64; 2] = [MASTER, "m1"].map(heap);
    let mut peaks = before;
    std::thread::scope(|scope| {
        let run = scope.spawn(|| print_file(fleet));
        while !run.is_finished() {
            peaks = [peaks[0].max(heap(MASTER)), peaks[1].max(heap("m1"))];
        }
    });
    [0, 1].map(|end| (peaks[end] - before[end]) as f64 / 1024.0)
}

fn one_run(report: &mut Report) {
    let fleet = Fleet::start(1);
    let text: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(b' '..b'~')).take(SIZE).collect();
    std::fs::write(fleet.path("text"), &text).unwrap();
    let [master, minion] = growth_mib(&fleet);
    let times = Samples::take(5, || {
        nix::unistd::sync();
        let (elapsed, jid) = timed(|| print_file(&fleet));
        assert!(fleet.brine(&["jobs", "output", &jid, "m1"]).exits(0).bytes == text);
        elapsed
    });
    let rate = SIZE as f64 / 1e6 / times.median().as_secs_f64();
    let shown = format!("{} MB/s", number(rate));
    report.row(&["100 MB from one run, stored whole", &shown, &verdict("200 MB/s", rate >= 200.0)]);
    for (name, growth) in [("master", master), ("minion and its supervisor", minion)] {
        let target = verdict("under 20 MiB", growth < 20.0);
        report.row(&[&format!("Meanwhile, growth of the {name}"), &mib(growth), &target]);
    }
}

/// Pings a quiet minion and a busy one alternately, while 20 minions send 60 MB each.
fn flood(report: &mut Report) {
    let fleet = Fleet::start(21);
    let busy = (2..=21).map(|number| format!("m{number}")).collect::<Vec<_>>().join(",");
    let mut pings = [("m1", "a quiet minion", Vec::new()), ("m2", "one of the 20", Vec::new())];
    let (elapsed, jid) = timed(|| {
        let jid = fleet.submit(&["-L", &busy, "cmd.run_stderr", "head -c 60000000 /dev/zero >&2"]);
        while block_on(fleet.client().job(&jid)).unwrap().count(Status::is_open) > 0 {
            for (minion, _, times) in &mut pings {
                times.push(time_call(&mut fleet.cli(&[minion, "test.ping"]), "True", 1));
            }
        }
        jid
    });
    assert_eq!(block_on(fleet.client().job(&jid)).unwrap().count(|it| it == Status::Succeeded), 20);
    report.row(&["60 MB from each of 20 minions, stored", &samples::time(elapsed), ""]);
    for (_, kind, times) in pings {
        let times = Samples::from_iter(times);
        let longest = samples::time(times.percentile(100));
        let shown = format!("{}, at most {longest}", samples::time(times.median()));
        report.row(&[&format!("Meanwhile, CLI `test.ping` of {kind}"), &shown, ""]);
    }
}

pub fn measure(report: &mut Report) {
    report.table("Large output", &["Work", "Brine", "Target"]);
    one_run(report);
    flood(report);
}
