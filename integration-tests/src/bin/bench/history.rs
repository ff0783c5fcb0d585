//! Measures a master with 10,000 stored runs, and with 1,000,000.

use brine_integration_tests::harness::*;
use brine_integration_tests::swarm;
use brine_messages::v1::{Submit, target};
use brine_proto::client::Client;
use futures_util::future::join_all;

use crate::report::Report;
use crate::samples::{SETTLE, Samples, count, mib, pss_mib, time, time_call, timed};

const MINIONS: usize = 1000;
const SIZES: [usize; 2] = [10_000, 1_000_000];

/// Stores `runs` more runs, with ping jobs of `width` minions each. Returns the first jid.
fn add_runs(fleet: &Fleet, runs: usize, width: usize) -> String {
    let clients = (MINIONS / width).min(50);
    let keep_pinging = async |mut client: Client, first: usize| {
        let mut submit = Submit::new("", "test.ping", [""; 0]);
        let target = submit.target.get_or_insert_default();
        target.set_kind(target::Kind::List);
        target.expression = (first..first + width).map(swarm::id).collect::<Vec<_>>().join(",");
        let mut first_jid = None;
        for _ in 0..runs / width / clients {
            submit.request_id = brine_messages::RequestId::random().to_string();
            let job = client.submit(submit.clone()).await.unwrap();
            assert_eq!(client.wait(&job.jid).await.unwrap().len(), width);
            first_jid.get_or_insert(job.jid);
        }
        first_jid.unwrap()
    };
    let all = (0..clients).map(|number| keep_pinging(fleet.client(), 1 + number * width));
    block_on(join_all(all)).swap_remove(0)
}

/// Measures one row of the table, in the order of its headings.
fn cells(fleet: &mut Fleet, oldest: &str, width: usize) -> [String; 6] {
    let_pass(SETTLE);
    let at_work = pss_mib(fleet.service(MASTER).process);
    // Freeze the minions, so that their handshakes do not count in the master's start.
    fleet.freeze("swarm");
    fleet.kill(MASTER);
    let (start, ()) = timed(|| fleet.start_service(MASTER));
    let restarted = pss_mib(fleet.service(MASTER).process);
    let call = |arguments: &[&str], text, times| {
        time(Samples::take(20, || time_call(&mut fleet.cli(arguments), text, times)).median())
    };
    let show = call(&["jobs", "show", oldest], "True", width);
    let list = call(&["jobs", "list", "-n", "10"], "test.ping", 10);
    let du = std::process::Command::new("du").arg("-sk").arg(fleet.data_dir(MASTER)).output();
    let kib = String::from_utf8(du.unwrap().stdout).unwrap();
    let disk = kib.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0;
    fleet.thaw("swarm");
    fleet.wait_until_up(MINIONS);
    [show, list, time(start), mib(at_work), mib(restarted), mib(disk)]
}

pub fn measure(report: &mut Report) {
    let figures = ["`jobs show`", "`jobs list`", "Start", "PSS", "PSS after a start", "Disk"];
    report.table("Stored runs", &[&["Runs", "In each job"], &figures[..]].concat());
    for width in [MINIONS, 10, 1] {
        let mut fleet = Fleet::start(0);
        fleet.spawn_swarm(MINIONS);
        fleet.wait_until_up(MINIONS);
        let (mut stored, mut oldest) = (0, None);
        for size in SIZES {
            let first = add_runs(&fleet, size - std::mem::replace(&mut stored, size), width);
            let cells = cells(&mut fleet, oldest.get_or_insert(first), width);
            let cells = cells.each_ref().map(String::as_str);
            report.row(&[&[&*count(size), &count(width)], &cells[..]].concat());
        }
    }
}
