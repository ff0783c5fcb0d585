//! What a template gets from the state and the call that render it. `sls/tests/templates.rs` has the language.

use brine_integration_tests::harness::*;

#[test]
fn a_context_keeps_the_order_and_the_types_of_its_keys() {
    let fleet = Fleet::start(1);
    fleet.serve("conf", "{{ cfg | join }} {{ cfg[80] }} {{ cfg | yaml }}\r\n");
    let context = "{cfg: {z: 1, 80: web, a: 2}}";
    let expected = "z80a web {z: 1, 80: web, a: 2}\n";
    fleet.converges(&format!(
        "file.managed: [name: $W/f, source: salt://conf, template: jinja, context: {context}]"
    ));
    assert_eq!(fleet.read("w/f"), expected);

    fleet.serve("conf", "{{ cfg | join }} {{ cfg[80] }}");
    let name = fleet.path("w/single");
    let state = ["m1", "state.single", "file.managed", name.to_str().unwrap()];
    let arguments = ["source=salt://conf", "template=jinja", &format!("context={context}")];
    fleet.call(&[&state[..], &arguments].concat()).is("succeeded", true);
    assert_eq!(fleet.read("w/single"), "z80a web");
}

#[test]
fn opts_has_the_environment_of_the_call() {
    let fleet = Fleet::start(1);
    fleet.serve("top.sls", "base: {'*': [t]}");
    fleet.serve_states("$W/env: {file.managed: [contents: '{{ opts.saltenv }}']}");
    for (arguments, seen) in
        [(&["t"][..], "base\n"), (&[], "None\n"), (&["saltenv=base"], "base\n")]
    {
        fleet.call(&[&["m1", "state.apply"], arguments].concat()).is("succeeded", true);
        assert_eq!(fleet.read("w/env"), seen, "{arguments:?}");
    }
}

#[test]
fn binary_contents_keep_their_bytes() {
    let fleet = Fleet::start(1);
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [p]}");
    fleet.write("master/srv/pillar/p.sls", "keytab: !!binary /wAK");
    for (argument, bytes) in
        [("contents: !!binary /g0=", &b"\xfe\r"[..]), ("contents_pillar: keytab", b"\xff\0\n")]
    {
        fleet.converges(&format!("file.managed: [name: $W/f, {argument}]"));
        assert_eq!(std::fs::read(fleet.path("w/f")).unwrap(), bytes);
    }
}

#[test]
fn lint_names_a_grain_that_lacks_salts_value_unless_it_is_given() {
    let fleet = Fleet::new("");
    fleet.serve("s.sls", "x: test.nop");
    fleet.serve("files/run", "#!/bin/sh\n{{ grains.get('pythonexecutable') }} job.py\n");
    let tree = fleet.file_root();
    let lint = |more: &[&str]| fleet.brine(&[&["lint", tree.to_str().unwrap()], more].concat());
    let report = lint(&[]).exits(1).stdout;
    assert!(report.contains("files/run:2: the grain `pythonexecutable`"), "{report}");
    lint(&["--grains-file", &fleet.write("grains.yaml", "pythonexecutable: /opt/python")]).exits(0);
}
