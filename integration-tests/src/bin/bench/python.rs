//! Measures what a tree's Python and Salt's library add to a run.

use std::fs;
use std::time::Duration;

use brine_integration_tests::harness::*;

use crate::peer::{Contender, Salt};
use crate::report::{Report, verdict};
use crate::samples::{SETTLE, Samples, ms, number, spread, time, time_call};

const MODULE: &str = "
import logging, os, time
import salt.exceptions, salt.utils.files, salt.utils.json, salt.utils.path

def ping(text='hi'):
    return text

def each_call(function, *args):
    began = time.perf_counter()
    for _ in range(10000):
        __salt__[function](*args)
    return (time.perf_counter() - began) / 10000
";

fn fleet_with(config: &str) -> Fleet {
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", &format!("mine_enabled: false\n{config}"));
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    fleet
}

fn own_package(report: &mut Report) {
    let fleet = fleet_with("python: /usr/bin/python3\nsalt_library: false");
    fleet.serve("_modules/app.py", MODULE);
    fleet.call(&["m1", "app.ping"]).returns("hi");
    let_pass(SETTLE);
    let [builtin, of_tree] = ["test.echo", "app.ping"].map(|function| {
        Samples::take(100, || time_call(&mut fleet.cli(&["m1", function, "hi"]), "\n    hi\n", 1))
    });
    let added = of_tree.median() - builtin.median();
    report.row(&[
        "What a tree's module adds to a job",
        &time(added),
        "",
        "",
        &verdict("under 60 ms", ms(added) < 60.0),
    ]);
    for words in [["grains.get", "os"], ["test.echo", "hi"]] {
        let run = fleet.call(&[&["m1", "app.each_call"], &words[..]].concat());
        let each = Duration::from_secs_f64(run["return"].as_f64().unwrap());
        let name = format!("A module's call of `{}`", words[0]);
        let shown = format!("{:.3} ms", ms(each));
        report.row(&[&name, &shown, "", "", &verdict("under 0.2 ms", ms(each) < 0.2)]);
    }
}

/// Times a no-change highstate of 20 files, and of one more state that Brine leaves to the library.
fn highstate(fleet: &impl Contender, is_brine: bool) -> Samples {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    let serve = |name: &str, text: &str| fs::write(fleet.file_root().join(name), text).unwrap();
    fs::create_dir_all(fleet.file_root()).unwrap();
    serve("top.sls", "base: {'*': [mixed]}");
    (0..20).for_each(|n| serve(&format!("file{n}"), &"key = value\n".repeat(50)));
    let files = format!(
        "{path}/{{{{ n }}}}: {{file.managed: [source: 'salt://file{{{{ n }}}}', mode: 644]}}"
    );
    let of_library = format!("{path}/wide: {{file.managed: [contents: a, encoding: utf-16]}}");
    serve(
        "mixed.sls",
        &format!("{{% for n in range(20) %}}\n{files}\n{{% endfor %}}\n{of_library}"),
    );
    let mut command = fleet.command(&["m1", "state.highstate"]);
    time_call(&mut command, "\nSucceeded: 21 (changed=21)\n", 1);
    time_call(&mut command, "Served by", usize::from(is_brine));
    let_pass(SETTLE);
    Samples::take(20, || time_call(&mut command, "\nSucceeded: 21\n", 1))
}

pub fn measure(report: &mut Report) {
    report.table("Python", &["Work", "Brine", "Salt", "Times better", "Target"]);
    own_package(report);
    let name = "No-change highstate of 20 files, and a state of Salt's library";
    let Some(folder) = std::env::var_os("SALT_FLEET") else {
        return report.row(&[name, "not run", "not run", "", ""]);
    };
    let salt = Salt(folder.into()).with_one_minion(|salt| highstate(salt, false));
    // Beside Salt's fleet, the first `python3` in `PATH` is Salt's.
    let python = brine_exec::find_program("python3").unwrap();
    let brine = highstate(&fleet_with(&format!("python: {}", python.display())), true);
    let ratio = ms(salt.median()) / ms(brine.median());
    report.row(&[
        name,
        &spread(&brine),
        &spread(&salt),
        &number(ratio),
        &verdict("4 times", ratio >= 4.0),
    ]);
}
