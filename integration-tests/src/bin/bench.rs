//! The time of a whole CLI call, and the memory of an idle minion. `scripts/bench` runs this.
//!
//! With the pid of a Salt minion named `m1` and its master's `file_roots` as arguments, it measures that Salt too.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use brine_integration_tests::harness::*;

const SETTLE: Duration = Duration::from_secs(5);

/// From spawn to exit.
fn time_call(command: &mut Command, expected: &str) -> Duration {
    let start = Instant::now();
    let output = command.output().unwrap();
    let elapsed = start.elapsed();
    assert!(
        output.status.success()
            && output.stdout.ends_with(format!(":\n    {expected}\n").as_bytes()),
        "{output:?}"
    );
    elapsed
}

/// The median and the 95th percentile.
fn summary(mut times: Vec<Duration>) -> String {
    times.sort();
    let ms = |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1000.0;
    format!("{:.1} ms (p95 {:.1})", ms(50), ms(95))
}

fn time_calls(command: &mut Command, expected: &str, calls: usize) -> String {
    summary((0..calls + 3).map(|_| time_call(command, expected)).skip(3).collect())
}

/// Pings a quiet minion and a busy one in turn, for as long as 20 send 60 MB each.
fn time_pings_in_a_flood() {
    let fleet = Fleet::start(21);
    let busy: Vec<String> = (2..=21).map(|number| format!("m{number}")).collect();
    let start = Instant::now();
    let jid =
        fleet.submit(&["-L", &busy.join(","), "cmd.run_stderr", "head -c 60000000 /dev/zero"]);
    let mut pings = [("m1", "a quiet", Vec::new()), ("m2", "a busy", Vec::new())];
    while block_on(fleet.client().job(&jid)).unwrap().count(|status| status.is_open()) > 0 {
        for (minion, _, times) in &mut pings {
            times.push(time_call(&mut fleet.cli(&[minion, "test.ping"]), "True"));
        }
    }
    println!("| 60 MB from each of 20 minions, stored | {:.1?} | not run |", start.elapsed());
    fleet.brine(&["jobs", "attach", &jid]).exits(0);
    for (_, kind, times) in pings {
        let longest = times.iter().max().copied().unwrap();
        println!(
            "| Meanwhile, `test.ping` of {kind} one | {}, at most {longest:.1?} | not run |",
            summary(times)
        );
    }
}

/// Files of 50 states, each of which imports a map, loops, and requires the state before it.
fn write_tree(fleet: &Fleet, states: usize) -> String {
    let name = format!("tree{states}");
    std::fs::create_dir_all(fleet.path(&name).join("s")).unwrap();
    let write = |path: &str, text: &str| fleet.write(format!("{name}/{path}"), text);
    write("top.sls", "base: {'*': ['s.*']}");
    write(
        "map.jinja",
        "{% set app = salt['grains.filter_by']({'default': {'dir': '/a'}}, merge=salt['pillar.get']('app')) %}",
    );
    let text = "{% from 'map.jinja' import app %}{% for n in range(50) %}
{{ sls }}-{{ n }}:
  file.touch:
    - name: {{ ('%s/%s%d' % (app.dir, sls, n)) | yaml }}
    {% if n %}- require: [{{ sls }}-{{ n - 1 }}]{% endif %}
{% endfor %}";
    (0..states / 50).for_each(|file| drop(write(&format!("s/{file}.sls"), text)));
    let folder = fleet.path(&name).display().to_string();
    write(
        "minion",
        &format!(
            "{{id: m1, root_dir: {folder}-root, file_client: local, file_roots: {{base: [{folder}]}}}}"
        ),
    );
    folder
}

fn time_compiling(with_salt: bool) {
    let fleet = Fleet::new("");
    for states in [1000, 10_000] {
        let folder = write_tree(&fleet, states);
        let time = |mut command: Command, calls| {
            command.args(["-c", &folder, "--out=json", "state.show_lowstate"]);
            let once = |_| {
                let (start, output) = (Instant::now(), command.output().unwrap());
                let elapsed = start.elapsed();
                assert_eq!(
                    String::from_utf8_lossy(&output.stdout).matches("__id__").count(),
                    states,
                    "{output:?}"
                );
                elapsed
            };
            summary((0..=calls).map(once).skip(1).collect())
        };
        let brine = time(fleet.cli(&["call"]), 20);
        let salt = if with_salt { time(Command::new("salt-call"), 7) } else { "not run".into() };
        println!("| `state.show_lowstate` of {states} states, with no master | {brine} | {salt} |");
    }
}

fn tree_pss_kib(root: Process) -> u64 {
    usage(root).pss_kib
        + children(root).into_iter().filter(|child| child.is_alive()).map(tree_pss_kib).sum::<u64>()
}

/// Of 20 files, each from a source of its own on the master. The first calls make them.
fn time_states(mut command: Command, tree: &Path, calls: usize) -> String {
    let target = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(tree).unwrap();
    let state = |number| {
        std::fs::write(
            tree.join(format!("file{number}")),
            format!("setting = {number}\n").repeat(50),
        )
        .unwrap();
        format!(
            "{}/{number}:\n  file.managed:\n    - source: salt://file{number}\n    - mode: 644\n",
            target.path().display()
        )
    };
    std::fs::write(tree.join("twenty.sls"), (0..20).map(state).collect::<String>()).unwrap();
    let_pass(SETTLE);
    command.args(["m1", "state.apply", "twenty"]);
    let once = |call| {
        let (start, output) = (Instant::now(), command.output().unwrap());
        let elapsed = start.elapsed();
        let expected =
            if call == 0 { "\nSucceeded: 20 (changed=20)\n" } else { "\nSucceeded: 20\n" };
        assert!(String::from_utf8_lossy(&output.stdout).contains(expected), "{output:?}");
        elapsed
    };
    summary((0..calls + 3).map(once).skip(3).collect())
}

fn measure(
    cli: impl Fn(&[&str]) -> Command,
    tree: &Path,
    minion: Process,
    calls: usize,
) -> [String; 5] {
    let states = time_states(cli(&[]), tree, calls);
    let run = time_calls(&mut cli(&["m1", "cmd.run", "echo hi"]), "hi", calls);
    let ping = time_calls(&mut cli(&["m1", "test.ping"]), "True", calls);
    let_pass(SETTLE);
    let memory = format!("{:.1} MiB", tree_pss_kib(minion) as f64 / 1024.0);

    assert!(cli(&["--async", "m1", "cmd.run", "sleep 30"]).output().unwrap().status.success());
    let_pass(SETTLE);
    let start = Instant::now();
    minion.signal(Signal::SIGTERM);
    until("the minion has stopped", || !minion.is_alive());
    [run, ping, states, memory, format!("{:.0} ms", start.elapsed().as_secs_f64() * 1000.0)]
}

fn main() {
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    // A copy shares no pages with the master, as on a host of its own.
    let mut minion = Command::new(fleet.copy_of_binary());
    fleet.adopt("m1", Background::start(minion.args(["minion", "-c"]).arg(fleet.path("m1"))));
    fleet.wait_until_up(1);
    let_pass(SETTLE);
    let brine = measure(
        |arguments| fleet.cli(arguments),
        &fleet.file_root(),
        fleet.service("m1").process,
        300,
    );
    drop(fleet);

    let salt_cli = |arguments: &[&str]| {
        let mut command = Command::new("salt");
        command.args(arguments);
        command
    };
    let salt = std::env::args().nth(1).zip(std::env::args().nth(2));
    let salt = salt.map(|(pid, tree)| measure(salt_cli, tree.as_ref(), process(&pid), 20));

    println!("| Measure | Brine | Salt |\n|---|---|---|");
    for (index, name) in [
        "CLI `cmd.run 'echo hi'`",
        "CLI `test.ping`",
        "CLI `state.apply`, 20 files, no change",
        "Idle minion, PSS",
        "Stopping a minion that has a run",
    ]
    .iter()
    .enumerate()
    {
        println!(
            "| {name} | {} | {} |",
            brine[index],
            salt.as_ref().map_or("not run", |salt| &salt[index])
        );
    }
    time_compiling(salt.is_some());
    time_pings_in_a_flood();
}
