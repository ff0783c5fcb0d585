//! Measures three masters on one PostgreSQL, with 3,000 and 30,000 simulated minions.

use std::time::Duration;

use brine_integration_tests::harness::*;
use brine_messages::v1::Status;

use crate::relinking::time_return;
use crate::report::{Report, verdict};
use crate::samples::{SETTLE, Samples, count, mib, number, time, time_call, timed};

const SIZES: [usize; 2] = [3000, 30_000];
const ROUNDS: usize = 5;
const IDLE: Duration = Duration::from_secs(20);

/// The median time and CPU time of one piece of work.
struct Cost {
    time: Duration,
    /// The sum for all three masters.
    masters_cpu: Duration,
    database_cpu: Duration,
}

struct Figures {
    ping: Cost,
    run: Cost,
    one: Duration,
    idle: Cost,
    memory_mib: f64,
    first_job: Duration,
    relinking: Duration,
    lost: usize,
}

/// Measures `work` over `rounds` rounds, after one more round that only warms up.
fn cost(fleet: &mut Fleet, rounds: usize, work: impl Fn(&Fleet) -> Duration) -> Cost {
    let server = fleet.database().process();
    let masters = MASTERS.map(|name| fleet.service(name).process);
    let cpu =
        || [&masters[..], &family(server)].map(|all| all.iter().map(|it| cpu_time(*it)).sum());
    let round = |_| {
        let (before, time, after): ([Duration; 2], _, [Duration; 2]) = (cpu(), work(fleet), cpu());
        [time, after[0] - before[0], after[1].saturating_sub(before[1])]
    };
    let all = Vec::from_iter((0..=rounds).map(round));
    let [time, masters_cpu, database_cpu] =
        [0, 1, 2].map(|column| Samples::from_iter(all[1..].iter().map(|it| it[column])).median());
    Cost { time, masters_cpu, database_cpu }
}

fn start(minions: usize) -> Fleet {
    let mut fleet = Fleet::new("");
    let url = fleet.database().url();
    MASTERS.iter().for_each(|name| fleet.add_master(name, &url, ""));
    fleet.add_minion_on("m1", &[MASTERS[2], MASTERS[0]]);
    // Each master's minions are in two halves with different second choices, so that the minions of
    // a failed master spread over both of the others.
    let share = minions / 6;
    for (part, order) in [[0, 1], [0, 2], [1, 2], [1, 0], [2, 0], [2, 1]].iter().enumerate() {
        let numbers = part * share + 1..=(part + 1) * share;
        let swarm = Background::start(&mut fleet.swarm_on(&order.map(|it| MASTERS[it]), numbers));
        fleet.adopt(&format!("swarm{part}"), swarm);
        fleet.wait_until_up((part + 1) * share + 1);
    }
    fleet
}

fn figures(minions: usize) -> Figures {
    let mut fleet = start(minions);
    let mut to_all = |call: &[&str], text| {
        let call = [&["-t", "60", "s*"], call].concat();
        cost(&mut fleet, ROUNDS, |fleet| time_call(&mut fleet.cli(&call), text, minions))
    };
    let ping = to_all(&["test.ping"], ":\n    True\n");
    let run = to_all(&["cmd.run", "echo hi"], ":\n    hi\n");
    let mut call = fleet.cli(&["-t", "60", "m1", "cmd.run", "echo hi"]);
    let one = Samples::take(100, || time_call(&mut call, "hi\n", 1)).median();
    let peaks = MASTERS.map(|name| usage(fleet.service(name).process).peak_kib);
    let memory_mib = peaks.into_iter().max().unwrap() as f64 / 1024.0;
    let_pass(SETTLE);
    let idle = cost(&mut fleet, 1, |_| timed(|| let_pass(IDLE)).0);

    let jid = fleet.submit(&["s*", "cmd.run", "sleep 20"]);
    let mut client = fleet.client();
    let mut running = || block_on(client.job(&jid)).unwrap().count(|it| it == Status::Running);
    until("all runs have started", || running() as usize == minions);
    let (relinking, (first_job, _)) = time_return(&mut fleet, minions / 3 + 1, |fleet| {
        timed(|| {
            fleet.kill(MASTERS[2]);
            time_call(&mut call, "hi\n", 1)
        })
    });
    let dead = fleet.address_of(MASTERS[2]).to_string();
    assert!(block_on(client.minions()).unwrap().iter().all(|it| it.up && it.master != dead));
    let ended = block_on(fleet.client().wait(&jid)).unwrap();
    let lost = ended.iter().filter(|run| run.status() != Status::Succeeded).count();
    Figures { ping, run, one, idle, memory_mib, first_job, relinking, lost }
}

fn percent(cpu: Duration, of: Duration) -> String {
    format!("{}%", number(100.0 * cpu.div_duration_f64(of)))
}

pub fn measure(report: &mut Report) {
    let all = SIZES.map(figures);
    let [small, large] = SIZES.map(count);
    report.table("Three masters", &["Simulated minions", &small, &large, "Target at 30,000"]);
    let mut row = |name, cell: fn(&Figures) -> String, target: &str| {
        let [small, large] = all.each_ref().map(cell);
        report.row(&[name, &small, &large, target]);
    };
    let target = verdict("under 5 s", all[1].ping.time < Duration::from_secs(5));
    row("CLI `test.ping` to all, stored and printed", |it| time(it.ping.time), &target);
    row("The three masters' CPU for it", |it| time(it.ping.masters_cpu), "");
    row("PostgreSQL's CPU for it", |it| time(it.ping.database_cpu), "");
    row("CLI `cmd.run` to all", |it| time(it.run.time), "");
    row("The three masters' CPU for it", |it| time(it.run.masters_cpu), "");
    row("PostgreSQL's CPU for it", |it| time(it.run.database_cpu), "");
    row("CLI `cmd.run` for a real minion of another master", |it| time(it.one), "");
    row("The largest master's memory at its peak", |it| mib(it.memory_mib), "");
    row("The three masters idle, of one core", |it| percent(it.idle.masters_cpu, it.idle.time), "");
    row("PostgreSQL idle, of one core", |it| percent(it.idle.database_cpu, it.idle.time), "");
    let target = verdict("under 10 s", all[1].first_job < Duration::from_secs(10));
    row(
        "`kill -9` of a master: a job has run on its real minion",
        |it| time(it.first_job),
        &target,
    );
    let target = verdict("under 10 s", all[1].relinking < Duration::from_secs(10));
    row("All its minions are up on the other two", |it| time(it.relinking), &target);
    row(
        "Runs that missed their real outcome by that",
        |it| it.lost.to_string(),
        &verdict("none", all[1].lost == 0),
    );
}
