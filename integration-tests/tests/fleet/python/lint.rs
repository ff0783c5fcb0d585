//! The report of what a tree needs: `brine lint` for a tree, and `state.lint` for a minion.

use serde_json::json;

use super::*;

fn serve_tree(fleet: &Fleet) {
    fleet.serve("top.sls", "base: {'*': [t]}");
    let ran = fleet.path("ran").display().to_string();
    fleet.serve(
        "_modules/app.py",
        &format!("import rados\nopen('{ran}', 'w')\ndef port():\n    return 80\n"),
    );
    fleet.serve("_states/note.py", "import salt.utils.files\nimport salt.utils.cloud\ndef present(name):\n    __salt__['hashutil.hmac_compute']('a', 'b')\n");
    fleet.serve("conf", "{% if false %}{{ 'a' | to_camelcase }}{% endif %}");
    fleet.serve_states(
        "a: note.present
b: {file.managed: [name: $W/b, source: salt://conf, template: jinja]}
{% if grains.os == 'Plan 9' %}
c:
  file.prepend:
    - text: {{ salt.app.port() }} {{ salt['no.such']() }}
{% endif %}",
    );
}

fn lint(fleet: &Fleet, python: PathBuf, arguments: &[&str]) -> Output {
    fleet.write("master/minion", &format!("python: {}", python.display()));
    fleet.brine(&[&["lint", fleet.file_root().to_str().unwrap()], arguments].concat())
}

#[test]
fn lint_ends_with_a_report_by_kind_from_every_branch_and_runs_nothing() {
    let (Some(plain), Some(salt)) = (needs::python(), salt_3008()) else { return };
    let fleet = Fleet::new("");
    serve_tree(&fleet);
    let report = lint(&fleet, salt, &[]).exits(0).stdout;
    let expected = "
Native: 1 of the states and 0 of the functions that are used.
Needs Python:
  function: app.port
  package: rados
  state: note.present
Needs Salt's library:
  filter: to_camelcase
  function: hashutil.hmac_compute
  import: salt.utils.cloud in _states/note.py
  state: file.prepend
Served by nothing:
  function no.such: `brine doc` lists the functions. Salt's library lacks it too, unless a `saltext` package that is not installed has it.
No problems in 1 SLS file.
";
    assert!(report.ends_with(expected), "{report}");
    let report =
        lint(&fleet, plain, &[]).exits(0).prints("where Salt's library is not installed").stdout;
    assert!(report.contains("\n  state file.prepend: "), "{report}");
    assert!(!fleet.path("ran").exists());
}

#[test]
fn what_python_would_render_or_a_broken_pillar_would_give_makes_no_false_error() {
    let Some(python) = needs::python() else { return };
    let fleet = Fleet::new("");
    fleet.serve("top.sls", "base: {'*': [made, t, u]}");
    fleet.serve("made.sls", "#!py\ndef run():\n    return {'made': {'test.nop': []}}\n");
    fleet.serve("t.sls", "a: {test.nop: [require: [made]]}");
    fleet.serve("u.sls", "b: test.nop");
    lint(&fleet, python.clone(), &[]).exits(0).prints("renderer: py");

    fleet.serve("_modules/app.py", "def users():\n    pass\n");
    fleet.serve("u.sls", "{% for name, _ in salt.app.users().items() %}{% endfor %}");
    fleet.serve("v.sls", "c: {file.absent: [name: '{{ salt.app.users() }}']}");
    lint(&fleet, python.clone(), &[])
        .exits(0)
        .prints("may fail: u.sls:1")
        .prints("may fail: v.sls:1");

    fleet.serve("u.sls", "b: {test.nop: [name: {{ pillar.app.name }}]}");
    fleet.write("pillar/top.sls", "base: {'*': [p]}");
    fleet.write("pillar/p.sls", "app: {name: [}");
    let report = lint(&fleet, python, &["--pillar-root", fleet.path("pillar").to_str().unwrap()]);
    report
        .exits(1)
        .prints("error: in the pillar, p.sls:1")
        .prints("are left out")
        .prints("\n1 problem in");
}

#[test]
fn state_lint_tells_which_hosts_can_drop_salt() {
    let Some(python) = salt_3008() else { return };
    let mut fleet = Fleet::start(0);
    for (name, role) in [("m1", "web"), ("m2", "db"), ("m3", "web")] {
        fleet.configure_minion(
            name,
            &format!("python: {}\ngrains: {{role: {role}}}", python.display()),
        );
        fleet.start_service(name);
    }
    fleet.wait_until_up(3);
    fleet.serve("top.sls", "base: {'*': [t]}");
    fleet.serve("_modules/app.py", "def port():\n    return 80\n");
    fleet.serve_states("a{{ salt.app.port() }}: test.nop\n{% if grains.role == 'db' %}\n$W/b: {file.managed: [encoding: latin-1]}\n$W/c: file.prepend\n{% endif %}");
    let result = |library: &[&str]| {
        json!({
            "can_drop_salt": library.is_empty(),
            "needs_python": ["function app.port"],
            "needs_python_packages": [],
            "needs_salt_library": library,
            "unserved": {},
            "errors": [],
        })
    };
    call(&fleet, &["state.lint"]).is("succeeded", true).returns(result(&[]));
    fleet
        .call(&["m2", "state.lint"])
        .returns(result(&["state file.managed with encoding", "state file.prepend"]));
    let grouped = fleet.brine(&["*", "state.lint", "--out=grouped"]).exits(0).stdout;
    assert_eq!(grouped.matches("can_drop_salt").count(), 2, "{grouped}");
    assert_eq!(fleet.shell("ls"), "");

    // Neither an included file nor a computed name hides a need.
    fleet.serve("conf", "{% include 'part' %}");
    fleet.serve("part", "{{ salt['hashutil.base64_encodestring']('a') }}");
    fleet.serve("_states/any.py", "def of(name):\n    return __states__[name]('/no/such/file')\n");
    fleet.serve_states(
        "$W/a: {file.managed: [source: salt://conf, template: jinja]}\nfile.keyvalue: any.of",
    );
    let needs = call(&fleet, &["state.lint"])["return"]["needs_salt_library"].clone();
    assert_eq!(
        needs,
        json!([
            "a call within any.of",
            "a call within file.managed",
            "function hashutil.base64_encodestring"
        ])
    );

    fleet.serve_states("a: no.such");
    let run = call(&fleet, &["state.lint"]).is("failed", true);
    assert!(
        run["return"]["can_drop_salt"] == false
            && run["return"]["unserved"]["state no.such"].is_string()
    );
}
