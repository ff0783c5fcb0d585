//! The Python of `_grains/`.

use serde_json::json;

use super::*;

fn grain(value: &str) -> String {
    format!(
        "import salt.modules.cmdmod\ndef role(grains):\n    return {{'role': salt.modules.cmdmod.run('echo {value}') + grains['kernel']}}\n"
    )
}

#[test]
fn a_grain_reaches_the_run_the_pillar_and_targeting_with_no_sync() {
    let Some(mut fleet) = without_salt() else { return };
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [p]}");
    fleet.write("master/srv/pillar/p.sls", "of_role: {{ grains.role }}");
    for role in ["web", "db"] {
        fleet.serve("_grains/role.py", &grain(role));
        let run = fleet.apply("a: {test.nop: [name: {{ grains.role }} {{ pillar.of_role }}]}", &[]);
        assert_eq!(run.state("a")["name"], format!("{role}Linux {role}Linux"));
        fleet.call(&["-G", &format!("role:{role}Linux"), "test.ping"]).returns(true);
    }
    fleet.restart("m1");
    call(&fleet, &["grains.get", "role"]).returns("dbLinux");
    std::fs::remove_file(fleet.file_root().join("_grains/role.py")).unwrap();
    call(&fleet, &["saltutil.sync_grains"]).is("succeeded", true);
    call(&fleet, &["grains.get", "role"]).returns("");
}

#[test]
fn a_broken_grain_costs_no_other_and_keeps_its_last_value() {
    let Some(fleet) = without_salt() else { return };
    fleet.serve("_grains/a.py", "def f():\n    return {'a': 1}\n");
    fleet.serve(
        "_grains/c.py",
        "def bad():\n    raise OSError('no disk')\ndef good():\n    return {'c': 3}\n",
    );
    call(&fleet, &["saltutil.sync_grains"])
        .is("failed", true)
        .because("c.bad has raised OSError: no disk")
        .returns(json!(["grains.a", "grains.c"]));
    fleet.serve("_grains/a.py", "import os\nos.abort()\n");
    fleet.serve("_grains/b.py", "def f():\n    return {'b': 2}\n");
    call(&fleet, &["saltutil.refresh_grains"])
        .is("failed", true)
        .because("_grains/a.py gave no grains. Python was killed with SIGABRT");
    call(&fleet, &["grains.item", "a", "b", "c"]).returns(json!({"a": 1, "b": 2, "c": 3}));
    fleet.apply("a: test.nop", &[]).has_states("a clean");
}

#[test]
fn a_masterless_call_collects_them_each_time() {
    let Some(python) = needs::python() else { return };
    let fleet = Fleet::new("");
    fleet.configure_minion("m1", &format!("python: {}", python.display()));
    fleet.write(
        "m1/srv/salt/_grains/a.py",
        "import os\ndef f():\n    return {'a': open(os.environ['FLEET'] + '/a').read()}\n",
    );
    for value in ["first", "second"] {
        fleet.write("a", value);
        fleet
            .brine(&[
                "call",
                "-c",
                fleet.path("m1").to_str().unwrap(),
                "--local",
                "grains.get",
                "a",
            ])
            .exits(0)
            .prints(value);
    }
}
