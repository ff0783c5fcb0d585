//! Thousands of simulated minions in one process, as a load for a master.
//!
//! Each has its own key and TLS connection, and the real minion's dialer, link and journal. Only
//! the supervisor is simulated: a run prints `hi` and succeeds, at once or, if its command is
//! `sleep N`, after N seconds. Its spool is in memory.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use brine_config::MasterAddress;
use brine_exec::spec::CommandSpec;
use brine_exec::spool::{FORMAT, Opened, Pid, Record, Spools, Started};
use brine_messages::limits::CHUNK;
use brine_messages::v1::{Chunk, Outcome, Status, Stream};
use brine_messages::{Jid, MinionId};
use brine_minion::journal::{Action, Journal};
use brine_minion::{Dialer, Link, LinkEvent};
use brine_sys::host::uptime_ms;
use brine_transport::tls::Identity;
use serde_json::{Value as Json, json};
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep_until};

const BOOT_ID: &str = "swarm";

pub fn id(number: usize) -> String {
    format!("sim-{number:05}.example.com")
}

/// Runs until the process is killed.
pub async fn run(masters: Vec<MasterAddress>, numbers: RangeInclusive<usize>, mut grains: Json) {
    let minions = LocalSet::new();
    for number in numbers {
        let id: MinionId = id(number).parse().unwrap();
        let dialer = Dialer::with_key(masters.clone(), &id, &Identity::generate().unwrap());
        let mut host = Host::default();
        let mut journal = Journal::new(BOOT_ID.into(), &mut host);
        individualise(&mut grains, number);
        journal.set_grains(&grains.clone().into());
        minions.spawn_local(serve(Link::new(dialer.unwrap()), journal, host));
    }
    minions.await
}

/// Gives a minion its own values for the grains in which real hosts of one kind differ.
fn individualise(grains: &mut Json, number: usize) {
    let hex = |digits: usize| String::from_iter((0..digits).map(|_| fastrand::digit(16)));
    let (name, ipv4) = (id(number), format!("10.0.{}.{}", number / 250, number % 250 + 1));
    let ipv6 = format!("fe80::{}", [4; 4].map(hex).join(":"));
    let own = json!({
        "id": name, "host": name.split('.').next(), "localhost": name, "nodename": name,
        "fqdn": name, "fqdn_ip4": [ipv4],
        "ipv4": [ipv4, "127.0.0.1"], "ipv6": ["::1", ipv6],
        "ip_interfaces": {"eth0": [ipv4, ipv6], "lo": ["127.0.0.1", "::1"]},
        "ip4_interfaces": {"eth0": [ipv4], "lo": ["127.0.0.1"]},
        "ip6_interfaces": {"eth0": [ipv6], "lo": ["::1"]},
        "hwaddr_interfaces": {"eth0": ([2; 6].map(hex).join(":"))},
        "machine_id": hex(32), "uuid": hex(36), "serialnumber": hex(20),
        "server_id": fastrand::u32(..), "pid": fastrand::u16(..), "mem_total": fastrand::u16(..),
    });
    own.as_object().unwrap().iter().for_each(|(name, value)| grains[name] = value.clone());
}

async fn serve(mut link: Link, mut journal: Journal, mut host: Host) {
    loop {
        let next_end = host.0.values().filter_map(|run| run.ends_at).min();
        tokio::select! {
            event = link.next() => match event {
                LinkEvent::Up { lost_after_ms } => journal.linked(lost_after_ms, &mut host),
                LinkEvent::Down => journal.unlinked(),
                LinkEvent::Message(message) => journal.receive(uptime_ms(), message),
                LinkEvent::Drained => {}
            },
            () = async { sleep_until(next_end.unwrap()).await }, if next_end.is_some() => {}
        }
        host.carry_out(&mut journal, &mut link);
        host.end_due_runs();
        journal.poll(uptime_ms(), &mut host);
        host.carry_out(&mut journal, &mut link);
        while link.backlog() < CHUNK
            && let Some(report) = journal.next_report(&mut host)
        {
            link.send(report);
        }
    }
}

struct Run {
    spool: Vec<Record>,
    supervisor: Pid,
    /// `None` once the run has ended.
    ends_at: Option<Instant>,
    outcome: Outcome,
}

#[derive(Default)]
struct Host(BTreeMap<Jid, Run>);

impl Host {
    fn carry_out(&mut self, journal: &mut Journal, link: &mut Link) {
        for action in journal.take_actions() {
            match action {
                Action::Send(message) => link.send(message),
                Action::DropLink(reason) => link.hang_up(reason),
                Action::Launch { jid, command, .. } => drop(self.0.insert(jid, Run::of(&command))),
                Action::Wake { supervisor, .. } => {
                    for run in self.0.values_mut().filter(|run| run.supervisor == supervisor.into())
                    {
                        run.outcome =
                            Outcome::new(Status::Cancelled, Some(true), "it was stopped.");
                        run.end();
                    }
                }
                Action::Sweep { jid, .. } => journal.swept(jid, Vec::new()),
                Action::Delete(jid) => drop(self.0.remove(&jid)),
                Action::SaveReceipt(_) => {}
            }
        }
    }

    fn end_due_runs(&mut self) {
        let is_due = |run: &&mut Run| run.ends_at.is_some_and(|at| at <= Instant::now());
        self.0.values_mut().filter(is_due).for_each(Run::end);
    }
}

impl Run {
    fn of(plan: &CommandSpec) -> Self {
        let seconds = plan.argv.last().and_then(|line| line.strip_prefix("sleep ")?.parse().ok());
        let supervisor = Pid { pid: 0, start_time: fastrand::u64(..) };
        let opened = Opened { format: FORMAT, boot_id: BOOT_ID.into(), ..Opened::default() };
        Self {
            spool: vec![
                Record::Opened(opened),
                Record::Supervisor(supervisor),
                Record::Started(Started { command: supervisor, pipes: Vec::new() }),
                Record::Output(Chunk::of(Stream::Stdout, "hi\n")),
            ],
            supervisor,
            ends_at: Some(Instant::now() + Duration::from_secs(seconds.unwrap_or(0))),
            outcome: Outcome {
                retcode: Some(0),
                value: plan.returns().value(0, Some(0)),
                duration_ms: Some(1000 * seconds.unwrap_or(0)),
                ..Outcome::new(Status::Succeeded, Some(true), "")
            },
        }
    }

    fn end(&mut self) {
        self.spool.extend(self.ends_at.take().map(|_| Record::Ended(self.outcome.clone())));
    }
}

/// In these spools, an offset is a record's index.
impl Spools for Host {
    fn list(&mut self) -> Vec<Jid> {
        self.0.keys().copied().collect()
    }

    fn epoch(&mut self) -> Vec<u8> {
        // Padded to the length of a real epoch.
        format!("{:24}", std::process::id()).into()
    }

    fn is_locked(&mut self, jid: Jid) -> bool {
        self.0.get(&jid).is_some_and(|run| run.ends_at.is_some())
    }

    fn read(&mut self, jid: Jid, offset: u64) -> Option<(Record, u64)> {
        Some((self.0.get(&jid)?.spool.get(offset as usize)?.clone(), offset + 1))
    }
}
