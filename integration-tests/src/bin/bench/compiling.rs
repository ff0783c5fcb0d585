//! Measures compiling a large state tree, with no master.

use std::process::Command;

use brine_integration_tests::harness::{Fleet, TestMinion};

use crate::report::Report;
use crate::samples::{Samples, count, ms, number, spread, time_call};

/// Writes a tree in files of 50 states, and returns its folder. Each file imports a map and loops,
/// and each state requires the one before it.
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

pub fn measure(report: &mut Report) {
    report.table("Compiling a tree", &["`state.show_lowstate`", "Brine", "Salt", "Times better"]);
    let fleet = Fleet::new("");
    for states in [1000, 10_000] {
        let folder = write_tree(&fleet, states);
        let time = |mut command: Command, calls| {
            command.args(["-c", &folder, "--out=json", "state.show_lowstate"]);
            Samples::take(calls, || time_call(&mut command, "__id__", states))
        };
        let brine = time(fleet.cli(&["call"]), 20);
        let salt = std::env::var_os("SALT_FLEET").map(|_| time(Command::new("salt-call"), 5));
        let (salt, ratio) = salt.map_or(("not run".into(), String::new()), |salt| {
            (spread(&salt), number(ms(salt.median()) / ms(brine.median())))
        });
        report.row(&[&format!("{} states", count(states)), &spread(&brine), &salt, &ratio]);
    }
}
