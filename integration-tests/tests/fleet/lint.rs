//! `brine lint` finds what would make `state.apply` refuse or fail, and blames nothing else.

use brine_integration_tests::harness::*;

/// Lints a tree of these files, whose top file gives `s` to all unless it is among them.
#[track_caller]
fn lint(files: &[(&str, &str)], arguments: &[&str], exit_code: i32) -> String {
    let fleet = Fleet::new("");
    for (path, text) in [("top.sls", "base: {'*': [s]}")].iter().chain(files) {
        fleet.serve(path, text);
    }
    let mut command = fleet.cli(&[&["lint", "."], arguments].concat());
    let output = Background::start(command.current_dir(fleet.file_root())).finish();
    eprintln!("{files:?}: {}", output.stdout);
    output.exits(exit_code).stdout
}

#[track_caller]
fn finds(files: &[(&str, &str)], arguments: &[&str], problem: &str) {
    let report = lint(files, arguments, 1);
    let is_it = |line: &str| line.starts_with("error: ") && line.contains(problem);
    assert!(report.lines().any(is_it), "{problem}: {report}");
}

const PILLAR: [(&str, &str); 2] =
    [("pillar/top.sls", "base: {'*': [p]}"), ("pillar/p.sls", "app: {port: 81}")];
const WITH_PILLAR: &[&str] = &["--pillar-root", "pillar"];

#[test]
fn a_missing_source_is_found_in_each_argument_that_names_one() {
    for state in [
        "/f: {file.managed: [source: salt://absent]}",
        "/f: {file.managed: [source: [salt://nope, salt://absent]]}",
        "/f: {file.managed: [source: salt://files/a, source_hash: salt://absent]}",
        "/f: {file.recurse: [source: salt://absent]}",
        "/f: {file.append: [sources: [salt://files/a, salt://absent]]}",
        "/f: {archive.extracted: [source: salt://absent.tar]}",
        "salt://absent now: cmd.script",
        "p: {pkg.installed: [sources: [tool: salt://absent.deb]]}",
        "p: {pip.installed: [requirements: salt://absent]}",
        "k: {ssh_auth.present: [user: root, source: salt://absent]}",
    ] {
        finds(&[("s.sls", state), ("files/a", "")], &[], "salt://absent");
    }
    let folder = [("s.sls", "/f: {file.managed: [source: salt://files]}"), ("files/a", "")];
    finds(&folder, &[], "no file salt://files");
}

#[test]
fn a_template_that_cannot_render_is_found() {
    let managed = "/f: {file.managed: [source: salt://files/t, template: jinja]}";
    for (state, template, problem) in [
        (managed, "{{ salt['no.such']() }}", "no.such"),
        (managed, "{{ salt['file.read']('/f', nope=1) }}", "files/t:1"),
        (managed, "{{ pillar.a }}\n{% if %}", "files/t:2"),
        (managed, "{{ port }}", "files/t:1"),
        ("/f: {file.recurse: [source: salt://files, template: jinja]}", "{{ port }}", "files/t:1"),
        ("/f: {file.append: [source: salt://files/t]}", "{{ port }}", "files/t:1"),
        ("salt://files/t: {cmd.script: [template: jinja]}", "{{ port }}", "files/t:1"),
    ] {
        finds(&[("s.sls", state), ("files/t", template)], &[], problem);
    }
}

#[test]
fn a_state_that_is_sure_to_fail_on_its_arguments_is_found() {
    let sum = "ab".repeat(32);
    let wrong_sum = format!("/f: {{file.managed: [source: salt://top.sls, source_hash: {sum}]}}");
    for (state, problem) in [
        ("/f: {file.managed: [contents_pillar: 'app:key']}", "no key `app:key`"),
        ("/f: {file.managed: [contents_pillar: app]}", "not of the type"),
        ("/f: {file.managed: [contents_grains: nope]}", "no key `nope`"),
        ("/f: {file.serialize: [dataset_pillar: nope]}", "no key `nope`"),
        ("a: {test.check_pillar: [string: ['app:port']]}", "not of the type"),
        ("a: test.fail_without_changes", "always fails"),
        ("a: {module.run: [test.echo: [txet: hi]]}", "txet"),
        (&wrong_sum, "the checksum of salt://top.sls"),
    ] {
        finds(&[&PILLAR[..], &[("s.sls", state)]].concat(), WITH_PILLAR, problem);
    }
}

#[test]
fn what_only_other_minions_get_is_checked_too() {
    let top = ("top.sls", "base: {'web*': [a, b]}");
    for (a, b, problem) in [
        ("a: {test.nop: [require: [nope]]}", "b: test.nop", "no such state"),
        ("a: {test.nop: [require: [b]]}", "b: {test.nop: [require: [a]]}", "wait for one another"),
        ("extend: {nope: {test.nop: [order: 1]}}", "b: test.nop", "`nope`"),
        ("same: test.nop", "same: test.nop", "`same`"),
        ("/f: {file.managed: [source: salt://absent]}", "b: test.nop", "salt://absent"),
    ] {
        finds(&[top, ("a.sls", a), ("b.sls", b)], &[], problem);
    }
    finds(&[top, ("a.sls", ""), ("b.sls", "")], &["--id", "db1"], "gives db1 no state");
    for (name, problem) in [("nope", "no SLS `nope`"), ("bad", "in the pillar, bad.sls:1")] {
        let top = format!("base: {{'web*': [{name}]}}");
        let files = [("s.sls", ""), ("pillar/top.sls", &top), ("pillar/bad.sls", "a: b: c")];
        finds(&files, WITH_PILLAR, problem);
    }
}

#[test]
fn what_may_well_work_is_no_problem() {
    let states = "
/a: {file.managed: [source: [salt://absent, salt://t], template: jinja, context: {port: 1}, extra: 2]}
/b: {file.managed: [source: [salt://absent, /etc/on-the-host]]}
/c: {file.managed: [source: 'salt://absent?saltenv=dev']}
/d: {file.managed: [source: salt://plain]}
/empty:
  file.managed:
    - source: salt://empty
    - source_hash: sha256=E3B0C44298FC1C149AFBF4C8996FB92427AE41E4649B934CA495991B7852B855
/e: {file.managed: [source: salt://of-host, template: jinja]}
/f: {file.managed: [contents_pillar: not:given]}
rescue: {test.fail_without_changes: [onfail: [/a]]}";
    let files = [
        ("top.sls", "base: {'*': [s], 'web*': [web], 'w*': [common], 'db*': [db]}"),
        ("s.sls", states),
        ("t", "{{ port + extra }} {{ name }} {{ source }} {{ user }} {{ tpldir }}"),
        ("empty", ""),
        ("plain", "{{ not a template"),
        ("of-host", "{{ salt['network.interfaces']()['eth0']['inet'] }}"),
        ("common.sls", "tool: pkg.installed{% if false %}{{ salt['no.such']() }}{% endif %}"),
        ("web.sls", "app: {test.nop: [require: [pkg: tool, sls: common], watch_in: [pkg: tool2]]}"),
        ("db.sls", "app: test.nop\ntool2: pkg.installed"),
    ];
    let report = lint(&files, &[], 0);
    for doubt in ["no environment dev", "of-host:1", "no key `not:given`", "function no.such"] {
        assert!(report.contains(doubt), "{doubt}: {report}");
    }
}

#[test]
fn a_folder_with_config_and_states_has_both_checked() {
    let fleet = Fleet::new("");
    let lint = || fleet.brine(&["lint", fleet.path("both").to_str().unwrap()]);
    fleet.write("both/minion.d/a.conf", "app: {name: vim}");
    fleet.write("both/salt/top.sls", "base: {'*': [a]}");
    fleet.write("both/salt/a.sls", "{{ opts.app.name }}: pkg.installed");
    assert!(lint().exits(0).stdout.contains("No problems in this config and 1 SLS file."));
    fleet.write("both/minion.d/b.conf", "master_type: func");
    fleet.write("both/salt/b.sls", "x: nosuch.state");
    let report = lint().exits(1).stdout;
    assert!(report.contains("master_type") && report.contains("nosuch.state"), "{report}");
}

#[test]
fn a_key_that_config_get_reads_is_not_said_to_have_no_effect() {
    let fleet = Fleet::new("");
    fleet.configure_minion("m1", "app: {port: 81}");
    let mut command = fleet.service_command("m1");
    let checked = Background::start(command.arg("--check-config")).finish().exits(0);
    let said = format!("{}{}", checked.stdout, checked.stderr);
    assert!(said.contains("only `config.get`") && !said.contains("no effect"), "{said}");
}

#[test]
fn an_sls_of_another_role_may_use_that_roles_pillar_and_one_that_is_imported_may_hold_data() {
    let tree = |state: &'static str, pillar: &'static str| {
        [
            ("top.sls", "base: {'*': [s], 'db*': [db]}"),
            ("s.sls", "{% import_yaml 'defaults.sls' as it %}a{{ it.port }}: test.nop"),
            ("defaults.sls", "port: 1"),
            ("db.sls", state),
            ("pillar/top.sls", "base: {'db*': [p]}"),
            ("pillar/p.sls", pillar),
        ]
    };
    let arguments = &[WITH_PILLAR, &["--id", "web1"]].concat();
    lint(&tree("b{{ pillar.db.port }}: test.nop", "db: {port: 1}"), arguments, 0);
    finds(&tree("b{{ pillar.db.prot }}: test.nop", "db: {port: 1}"), arguments, "db.sls:1");
    finds(&tree("b: test.nop", "db: {{ 1 + }}"), arguments, "p.sls:1");
}

#[test]
fn a_target_in_curly_quotes_is_named() {
    finds(&[("top.sls", "base:\n  ‘*’: [s]"), ("s.sls", "a: test.nop")], &[], "curly quotes");
}
