//! Measures one master with 100, 1,000 and 10,000 simulated minions.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use brine_integration_tests::harness::*;
use brine_messages::v1::Status;

use crate::bare;
use crate::relinking::time_return;
use crate::report::{Report, verdict};
use crate::samples::{SETTLE, Samples, count, mib, ms, number, time, time_call};

const SIZES: [usize; 3] = [100, 1000, 10_000];
const ROUNDS: usize = 9;
/// Long enough for three heartbeats.
const IDLE: Duration = Duration::from_secs(30);

/// The median time of a job for all minions, and the master's median CPU time for it.
struct Round {
    time: Duration,
    cpu: Duration,
}

struct Figures {
    bare_cpu: Duration,
    ping: Round,
    run: Round,
    memory_mib: f64,
    idle_percent: f64,
    beside: Duration,
    relinking: Duration,
    lost: u32,
}

fn rounds(fleet: &Fleet, minions: usize, call: &[&str], text: &str) -> Round {
    let (master, mut cpu) = (fleet.service(MASTER).process, Vec::new());
    let times = Samples::take(ROUNDS, || {
        let before = cpu_time(master);
        let elapsed = time_call(&mut fleet.cli(&[&["s*"], call].concat()), text, minions);
        cpu.push(cpu_time(master) - before);
        elapsed
    });
    Round { time: times.median(), cpu: Samples::from_iter(cpu.split_off(1)).median() }
}

/// The 99th percentile of `cmd.run` on the one real minion, while jobs for all minions, the real
/// one included, follow one another.
fn beside_jobs_for_all(fleet: &Fleet, minions: usize) -> Duration {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                time_call(&mut fleet.cli(&["*", "test.ping"]), "True", minions + 1);
                time_call(&mut fleet.cli(&["*", "cmd.run", "echo hi"]), "hi\n", minions + 1);
            }
        });
        let mut call = fleet.cli(&["m1", "cmd.run", "echo hi"]);
        let times = Samples::take(500, || time_call(&mut call, "hi\n", 1));
        is_over.store(true, Relaxed);
        times.percentile(99)
    })
}

/// Kills and restarts the master during a job. Returns the time until all minions are up again, and
/// how many of the job's runs were lost.
fn relinking(fleet: &mut Fleet, minions: usize) -> (Duration, u32) {
    let jid = fleet.submit(&["s*", "cmd.run", "sleep 8"]);
    let mut client = fleet.client();
    let mut runs = |wanted| block_on(client.job(&jid)).unwrap().count(|it| it == wanted);
    until("all runs have started", || runs(Status::Running) as usize == minions);
    let (elapsed, ()) = time_return(fleet, minions + 1, |fleet| fleet.restart(MASTER));
    fleet.wait_until_up(minions + 1);
    let ended = block_on(fleet.client().wait(&jid)).unwrap();
    let with = |status| ended.iter().filter(|run| run.status() == status).count();
    assert_eq!(with(Status::Succeeded) + with(Status::Lost), minions);
    (elapsed, with(Status::Lost) as u32)
}

fn figures(minions: usize) -> Figures {
    let bare_cpu = bare::cpu_of_rounds(minions, ROUNDS).median();
    let mut fleet = Fleet::start(1);
    fleet.spawn_swarm(minions);
    fleet.wait_until_up(minions + 1);
    let ping = rounds(&fleet, minions, &["test.ping"], ":\n    True\n");
    let run = rounds(&fleet, minions, &["cmd.run", "echo hi"], ":\n    hi\n");
    let beside = beside_jobs_for_all(&fleet, minions);
    let master = fleet.service(MASTER).process;
    let memory_mib = usage(master).peak_kib as f64 / 1024.0;
    let_pass(SETTLE);
    let before = cpu_time(master);
    let_pass(IDLE);
    let idle_percent = 100.0 * (cpu_time(master) - before).div_duration_f64(IDLE);
    let (relinking, lost) = relinking(&mut fleet, minions);
    Figures { bare_cpu, ping, run, memory_mib, idle_percent, beside, relinking, lost }
}

pub fn measure(report: &mut Report) {
    let all = SIZES.map(figures);
    let [small, medium, large] = SIZES.map(count);
    let headings = ["Minions", &small, &medium, &large, "Target at 10,000"];
    report.table("Simulated minions", &headings);
    let mut row = |name, cell: fn(&Figures) -> String, target: String| {
        let [small, medium, large] = all.each_ref().map(cell);
        report.row(&[name, &small, &medium, &large, &target]);
    };
    let (it, second) = (&all[2], Duration::from_secs(1));
    let target = verdict("under 1 s", it.ping.time < second);
    row("CLI `test.ping` to all, stored and printed", |it| time(it.ping.time), target);
    let target = verdict("at most 3 bare rounds", it.ping.cpu <= 3 * it.bare_cpu);
    row("The master's CPU for it", |it| time(it.ping.cpu), target);
    row("The CPU of a bare TLS echo round", |it| time(it.bare_cpu), String::new());
    let target = verdict("under 2 s", it.run.time < 2 * second);
    row("CLI `cmd.run` to all, from Offer to Ack", |it| time(it.run.time), target);
    row("The master's CPU for it", |it| time(it.run.cpu), String::new());
    let target = verdict("under 100 ms", it.beside < second / 10);
    row("CLI `cmd.run` for one, beside jobs for all, p99", |it| time(it.beside), target);
    let target = verdict("under 250 MB", it.memory_mib * 1.048_576 < 250.0);
    row("The master's memory at its peak, with grains", |it| mib(it.memory_mib), target);
    let target = verdict("under 10%", it.idle_percent < 10.0);
    row("Idle master, of one core", |it| format!("{}%", number(it.idle_percent)), target);
    let target = verdict("under 30 s", it.relinking < 30 * second);
    row("All linked again after `kill -9` of the master", |it| time(it.relinking), target);
    row("Runs `lost` by that", |it| it.lost.to_string(), verdict("none", it.lost == 0));

    let line = |name, time: fn(&Figures) -> Duration| {
        let points = SIZES.iter().zip(&all).map(|(size, it)| (*size as f64, ms(time(it))));
        (name, points.collect())
    };
    report.plot.growth = vec![
        line("cmd.run", |it| it.run.time),
        line("test.ping", |it| it.ping.time),
        line("CPU of a bare TLS round", |it| it.bare_cpu),
    ];
}
