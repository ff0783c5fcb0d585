//! Measures pillar and states for many real minions at once, which share one host with the master.

use brine_integration_tests::harness::*;

use crate::report::Report;
use crate::samples::{SETTLE, count, mib, time, time_call};

const FILES: usize = 20;

fn write_trees(fleet: &Fleet) {
    let pillar = |name, text: &str| fleet.write(format!("master/srv/pillar/{name}.sls"), text);
    pillar("top", "base: {'*': [app, users]}");
    pillar("app", &format!("app: {{dir: {}/hosts/{{{{ grains.id }}}}}}", fleet.dir().display()));
    pillar("users", "users:\n{% for n in range(20) %}  user{{ n }}: {uid: {{ n }}}\n{% endfor %}");
    fleet.serve("top.sls", "base: {'*': [files]}");
    let states = "{{ pillar.app.dir }}/{{ n }}:
  file.managed: [source: 'salt://file{{ n }}', mode: 644, makedirs: true]";
    fleet.serve("files.sls", &format!("{{% for n in range({FILES}) %}}\n{states}\n{{% endfor %}}"));
    (0..FILES).for_each(|n| drop(fleet.serve(&format!("file{n}"), &"key = value\n".repeat(50))));
}

pub fn measure(report: &mut Report) {
    let headings = ["Minions", "Work", "Time", "The master's CPU", "Its memory at the peak"];
    report.table("Real minions", &headings);
    let (mut fleet, mut started) = (Fleet::start(0), 0);
    write_trees(&fleet);
    for minions in [100, 1000] {
        for name in (std::mem::replace(&mut started, minions)..minions).map(|n| format!("m{n}")) {
            // The mine's first update would render a pillar in the middle of a measurement.
            fleet.configure_minion(&name, "mine_enabled: false");
            fleet.spawn_service(&name);
        }
        fleet.wait_until_up(minions);
        let call = |function, text| {
            time_call(&mut fleet.cli(&["-t", "300", "*", function]), text, minions)
        };
        call("state.highstate", "\nSucceeded: 20");
        let_pass(SETTLE);
        let master = fleet.service(MASTER).process;
        for (name, function, text) in [
            ("`pillar.items`", "pillar.items", "user19:"),
            ("No-change highstate, 20 files", "state.highstate", "\nSucceeded: 20\n"),
        ] {
            let before = cpu_time(master);
            let elapsed = time(call(function, text));
            let (cpu, peak) = (time(cpu_time(master) - before), usage(master).peak_kib as f64);
            report.row(&[&count(minions), name, &elapsed, &cpu, &mib(peak / 1024.0)]);
        }
    }
}
