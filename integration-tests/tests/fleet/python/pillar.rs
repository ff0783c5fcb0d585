//! Python and programs in the pillar, on the master.

use serde_json::json;

use super::*;

fn master_with(python: PathBuf, config: &str) -> Fleet {
    let fleet = fleet_with("", &format!("python: {}\n{config}", python.display()));
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [p]}");
    fleet.serve("_modules/site.py", "def name():\n    return 'site of ' + __grains__['id']\n");
    fleet.serve("_modules/program", "#!/bin/sh\necho '\"from a program\"'");
    fleet
}

#[track_caller]
fn pillar_of(fleet: &Fleet, sls: &str) -> Record {
    fleet.write("master/srv/pillar/p.sls", sls);
    call(fleet, &["pillar.items", "unmask=True"])
}

#[test]
fn modules_programs_py_files_and_ext_pillars_make_a_pillar() {
    let Some(python) = needs::python() else { return };
    let fleet = master_with(
        python,
        "pillar_allow_cmd: true\ninventory.url: there\next_pillar: [{inventory: {key: a}}]",
    );
    let source = "def ext_pillar(minion_id, pillar, key):\n    return {'ext': [minion_id, pillar[key], __salt__['pillar.get'](key), __opts__['inventory.url']]}\n";
    fleet.serve("_pillar/inventory.py", source);
    pillar_of(&fleet, "a: {{ salt['site.name']() }}\nb: {{ salt['program.f']() }}")
        .returns(json!({"a": "site of m1", "b": "from a program", "ext": ["m1", "site of m1", "site of m1", "there"]}));
    pillar_of(&fleet, "#!py\ndef run():\n    return {'a': __salt__['cmd.run']('echo 1')}\n")
        .returns(json!({"a": "1", "ext": ["m1", "1", "1", "there"]}));
}

#[test]
fn none_of_them_runs_without_pillar_allow_cmd() {
    let Some(python) = needs::python() else { return };
    let fleet = master_with(python, "");
    fleet.serve("_modules/words.py", "@jinja_filter()\ndef shout(a): pass");
    for sls in [
        "a: {{ salt['site.name']() }}",
        "a: {{ salt['program.f']() }}",
        "#!py\n",
        "a: {{ 1 | shout }}",
    ] {
        pillar_of(&fleet, sls).is("failed", true).because("pillar_allow_cmd: true");
    }
}

#[test]
fn an_error_a_crash_or_a_hang_fails_the_pillar_and_quotes_nothing() {
    let Some(python) = needs::python() else { return };
    let fleet = master_with(python, "pillar_allow_cmd: true\npillar_timeout: 5s");
    for (code, cause) in [
        ("raise KeyError('hunter2')", "KeyError"),
        ("print('hunter2'); os.abort()", "SIGABRT"),
        ("return ['hunter2' * (1 << 28)]", "MemoryError"),
        ("open('PID', 'w').write(str(os.getpid())); time.sleep(600)", "pillar_timeout"),
    ] {
        let code = code.replace("PID", &fleet.write("w/pid", ""));
        let run = pillar_of(&fleet, &format!("#!py\nimport os, time\ndef run():\n    {code}\n"))
            .is("failed", true)
            .because(cause);
        assert!(!run.field("reason").contains("hunter2"), "{run:?}");
    }
    let pid = fleet.read("w/pid").parse().unwrap();
    until("the Python is gone", || Process::find(pid).is_none_or(|it| !it.is_alive()));
}

#[test]
fn it_cannot_read_the_masters_key_store_or_config() {
    let Some(python) = needs::python() else { return };
    if !needs::have("a kernel with Landlock", brine_sys::landlock::is_available()) {
        return;
    }
    let fleet = master_with(python, "pillar_allow_cmd: true");
    let script = format!(
        "cd {}; find . -name master.key -o -name db -o -path ./master -o -name top.sls | sort",
        fleet.path("master").display()
    );
    let paths =
        Vec::from_iter(fleet.shell(&script).lines().map(|it| fleet.path("master").join(it)));
    assert!(paths.len() >= 3, "{paths:?}");
    let sls = format!(
        "#!py\ndef can_read(path):\n    try:\n        return bool(open(path, 'rb'))\n    except PermissionError:\n        return __salt__['cmd.retcode'](['cat', path]) == 0\ndef run():\n    return {{'readable': [it.split('/')[-1] for it in {paths:?} if can_read(it)]}}\n"
    );
    pillar_of(&fleet, &sls).returns(json!({"readable": ["top.sls"]}));
}

#[test]
fn salts_library_serves_an_ext_pillar_and_a_renderer() {
    let Some(python) = salt_3008() else { return };
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join("hosts/m1")).unwrap();
    std::fs::write(folder.path().join("hosts/m1/motd"), "hello").unwrap();
    let config = format!(
        "pillar_allow_cmd: true\next_pillar: [{{file_tree: {{root_dir: {}}}}}]",
        folder.path().display()
    );
    pillar_of(&master_with(python, &config), "#!yamlex\na: 1")
        .returns(json!({"a": 1, "motd": "hello"}));
}
