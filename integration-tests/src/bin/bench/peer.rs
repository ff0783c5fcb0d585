//! Measures the same work on Brine and on Salt, each with one master and real minions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use brine_integration_tests::harness::*;
use brine_messages::v1::{Status, Submit};

use crate::report::{Report, verdict};
use crate::samples::{self, SETTLE, Samples, mib, ms, number, pss_mib, time_call, timed};

const MINIONS: usize = 20;
const MINUTE: Duration = Duration::from_secs(60);

/// A fleet of Brine or of Salt, with minions from `m1` to `m20`.
pub trait Contender {
    /// How many times a quick call is repeated for one figure.
    const CALLS: usize;

    fn command(&self, arguments: &[&str]) -> Command;
    fn daemon(&self, name: &str) -> Process;
    fn file_root(&self) -> PathBuf;
    /// Where `m1` keeps the files that it has fetched.
    fn file_cache(&self) -> PathBuf;
    /// The time that one client takes for `count` `cmd.run` jobs, each sent after the previous
    /// outcome.
    fn serial_jobs(&self, count: usize) -> Duration;

    fn end(&self, name: &str) {
        let processes = family(self.daemon(name));
        processes.iter().for_each(|process| process.signal(Signal::SIGKILL));
        until("it has ended", || !processes.iter().any(|process| process.is_alive()));
    }
}

impl Contender for Fleet {
    const CALLS: usize = 300;

    fn command(&self, arguments: &[&str]) -> Command {
        self.cli(arguments)
    }

    fn daemon(&self, name: &str) -> Process {
        self.service(name).process
    }

    fn file_root(&self) -> PathBuf {
        Fleet::file_root(self)
    }

    fn file_cache(&self) -> PathBuf {
        self.data_dir("m1").join("cache/files")
    }

    fn serial_jobs(&self, count: usize) -> Duration {
        let mut client = self.client();
        let all = async {
            for _ in 0..count {
                let job = client.submit(Submit::new("m1", "cmd.run", ["echo hi"])).await.unwrap();
                assert_eq!(client.wait(&job.jid).await.unwrap()[0].status(), Status::Succeeded);
            }
        };
        timed(|| block_on(all)).0
    }
}

/// A Salt fleet, by the folder that `scripts/salt-fleet` made for it.
pub struct Salt(pub PathBuf);

impl Salt {
    /// Does the work with only the master and `m1` running, whether or not an earlier part has
    /// killed the fleet's daemons. Leaves no daemon running.
    pub fn with_one_minion<T>(&self, work: impl FnOnce(&Self) -> T) -> T {
        let pid_file = |name: &str| self.0.join(format!("run/{name}.pid"));
        let is_running = |name: &String| {
            let pid = fs::read_to_string(pid_file(name)).unwrap_or_default();
            pid.trim().parse().ok().and_then(Process::find).is_some_and(|it| it.is_alive())
        };
        let names = (1..=MINIONS).map(|number| format!("m{number}")).chain([MASTER.into()]);
        names.filter(is_running).for_each(|name| self.end(&name));
        let daemons = [(MASTER, "salt-master"), ("m1", "salt-minion")].map(|(name, program)| {
            let config = self.0.join(name).join("etc");
            let daemon = Background::start(Command::new(program).arg("-c").arg(config));
            fs::write(pid_file(name), daemon.process.pid.to_string()).unwrap();
            (name, daemon)
        });
        until("Salt's minion answers", || {
            let ping = Command::new("salt").args(["-t", "3", "m1", "test.ping"]).output();
            ping.unwrap().status.success()
        });
        let result = work(self);
        daemons.iter().for_each(|(name, _)| self.end(name));
        result
    }
}

impl Contender for Salt {
    const CALLS: usize = 20;

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("salt");
        command.args(["-t", "60"]).args(arguments);
        command
    }

    fn daemon(&self, name: &str) -> Process {
        process(&fs::read_to_string(self.0.join(format!("run/{name}.pid"))).unwrap())
    }

    fn file_root(&self) -> PathBuf {
        self.0.join("srv/salt")
    }

    fn file_cache(&self) -> PathBuf {
        self.0.join("m1/var/cache/salt/minion/files")
    }

    fn serial_jobs(&self, count: usize) -> Duration {
        let mut client = Command::new("python3");
        client.arg(repository("integration-tests/salt/warm_client.py"));
        client.arg(self.0.join("master/etc/master")).arg(count.to_string());
        let seconds = Background::start(&mut client).finish().exits(0).stdout;
        Duration::from_secs_f64(seconds.trim().parse().unwrap())
    }
}

/// One measurement. A lower `cost` is better.
struct Figure {
    name: &'static str,
    /// How many times better than Salt Brine is meant to be.
    target: Option<f64>,
    cost: f64,
    shown: String,
}

fn of_calls(name: &'static str, target: f64, samples: Samples) -> Figure {
    let (cost, shown) = (ms(samples.median()), samples::spread(&samples));
    Figure { name, target: Some(target), cost, shown }
}

fn managed(path: &Path, source: &str) -> String {
    format!(
        "{}:\n  file.managed:\n    - source: salt://{source}\n    - mode: 644\n",
        path.display()
    )
}

/// Times a `state.apply` of 20 unchanged files, each with its own source on the master.
fn twenty_files<C: Contender>(fleet: &C, folder: &Path) -> Samples {
    let state = |number| {
        let name = format!("file{number}");
        fs::write(fleet.file_root().join(&name), format!("key = {number}\n").repeat(50)).unwrap();
        managed(&folder.join(&name), &name)
    };
    fs::write(fleet.file_root().join("twenty.sls"), (0..20).map(state).collect::<String>())
        .unwrap();
    let mut apply = fleet.command(&["m1", "state.apply", "twenty"]);
    time_call(&mut apply, "\nSucceeded: 20 (changed=20)\n", 1);
    let_pass(SETTLE);
    Samples::take(C::CALLS, || time_call(&mut apply, "\nSucceeded: 20\n", 1))
}

/// Times a `file.managed` of 100 MB. Each time, the minion has neither the file nor a cached copy.
fn large_file(fleet: &impl Contender, folder: &Path) -> Samples {
    let (mut bytes, path) = (vec![0; 100_000_000], folder.join("large"));
    fastrand::fill(&mut bytes);
    fs::write(fleet.file_root().join("large"), &bytes).unwrap();
    fs::write(fleet.file_root().join("large.sls"), managed(&path, "large")).unwrap();
    let_pass(SETTLE);
    Samples::take(5, || {
        let _ = (fs::remove_file(&path), fs::remove_dir_all(fleet.file_cache()));
        nix::unistd::sync();
        let mut apply = fleet.command(&["m1", "state.apply", "large"]);
        let elapsed = time_call(&mut apply, "\nSucceeded: 1 (changed=1)\n", 1);
        assert!(fs::read(&path).unwrap() == bytes);
        elapsed
    })
}

fn idle(fleet: &impl Contender, began: Instant) -> [Figure; 3] {
    let memory = |name, daemon| {
        let cost = pss_mib(fleet.daemon(daemon));
        Figure { name, target: Some(10.0), cost, shown: mib(cost) }
    };
    // Measure memory first. A host that reclaims idle pages would make it look smaller later.
    let_pass(SETTLE);
    let [master, minion] = [memory("Idle master, PSS", MASTER), memory("Idle minion, PSS", "m1")];
    let cpu = || family(fleet.daemon("m1")).into_iter().map(cpu_time).sum::<Duration>();
    // A minion updates its mine within its first two minutes, and then once an hour.
    let_pass(SETTLE + (2 * MINUTE).saturating_sub(began.elapsed()));
    let before = cpu();
    let_pass(MINUTE);
    let used = cpu().saturating_sub(before);
    let (cost, shown) = (ms(used), samples::time(used));
    [master, minion, Figure { name: "Idle minion, CPU in a minute", target: None, cost, shown }]
}

fn stopping(fleet: &impl Contender) -> Figure {
    time_call(&mut fleet.command(&["--async", "m1", "cmd.run", "sleep 30"]), "job ID", 1);
    let_pass(SETTLE);
    let minion = fleet.daemon("m1");
    let (elapsed, ()) = timed(|| {
        minion.signal(Signal::SIGTERM);
        until("the minion has stopped", || !minion.is_alive())
    });
    let (cost, shown) = (ms(elapsed), samples::time(elapsed));
    Figure { name: "Stopping a minion that has a run", target: None, cost, shown }
}

/// Takes all measurements of one fleet, and leaves none of its daemons running.
fn figures<C: Contender>(fleet: &C) -> Vec<Figure> {
    let began = Instant::now();
    let calls = |count, arguments: &[&str], text, times| {
        Samples::take(count, || time_call(&mut fleet.command(arguments), text, times))
    };
    let all = calls(C::CALLS / 2, &["*", "cmd.run", "echo hi"], ":\n    hi\n", MINIONS);
    (2..=MINIONS).for_each(|number| fleet.end(&format!("m{number}")));
    let ping = calls(C::CALLS, &["m1", "test.ping"], ":\n    True\n", 1);
    let run = calls(C::CALLS, &["m1", "cmd.run", "echo hi"], ":\n    hi\n", 1);
    let cost = fleet.serial_jobs(3 * C::CALLS).as_secs_f64() / (3 * C::CALLS) as f64;
    let shown = format!("{} a second", number(1.0 / cost));
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(fleet.file_root()).unwrap();
    let mut figures = vec![
        of_calls("CLI `test.ping`, one minion", 100.0, ping),
        of_calls("CLI `cmd.run 'echo hi'`, one minion", 70.0, run),
        of_calls("CLI `cmd.run 'echo hi'`, 20 minions", 20.0, all),
        Figure { name: "Serial `cmd.run` from a warm client", target: Some(20.0), cost, shown },
        of_calls("No-change `state.apply`, 20 files", 60.0, twenty_files(fleet, folder.path())),
        of_calls("`file.managed`, 100 MB", 10.0, large_file(fleet, folder.path())),
    ];
    figures.extend(idle(fleet, began));
    figures.push(stopping(fleet));
    fleet.end(MASTER);
    figures
}

fn brine_fleet() -> Fleet {
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    // A copy of the binary shares no pages with the master, as if the minion had its own host.
    let mut minion = Command::new(fleet.copy_of_binary());
    fleet.adopt("m1", Background::start(minion.args(["minion", "-c"]).arg(fleet.path("m1"))));
    for name in (2..=MINIONS).map(|number| format!("m{number}")) {
        fleet.configure_minion(&name, "");
        fleet.spawn_service(&name);
    }
    fleet.wait_until_up(MINIONS);
    fleet
}

pub fn measure(report: &mut Report) {
    let salt = std::env::var_os("SALT_FLEET").map(|folder| figures(&Salt(folder.into())));
    let brine = figures(&brine_fleet());
    report.table("Beside Salt", &["Work", "Brine", "Salt", "Times better", "Target"]);
    for (index, Figure { name, target, cost, shown }) in brine.into_iter().enumerate() {
        let Some(salt) = salt.as_ref().map(|salt| &salt[index]) else {
            report.row(&[name, &shown, "not run", "", ""]);
            continue;
        };
        let ratio = salt.cost / cost;
        report.plot.ratios.extend(target.map(|_| (name.into(), ratio)));
        let target = match target {
            Some(target) => verdict(&format!("{target} times"), ratio >= target),
            None if name.contains("CPU") => verdict("under 10 ms", cost < 10.0),
            None => String::new(),
        };
        report.row(&[name, &shown, &salt.shown, &number(ratio), &target]);
    }
}
