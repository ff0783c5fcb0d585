//! What a file's template gets from its state. `crates/sls/tests/templates.rs` has the language.

use crate::sandbox::{Sandbox, TestMinion};

#[test]
fn a_context_keeps_the_order_and_the_types_of_its_keys() {
    let sandbox = Sandbox::new();
    sandbox.serve("conf", "{{ cfg | join }} {{ cfg[80] }} {{ cfg | yaml }}\r\n");
    let context = "{cfg: {z: 1, 80: web, a: 2}}";
    let expected = "z80a web {z: 1, 80: web, a: 2}\n";
    sandbox.converges(&format!(
        "file.managed: [name: $W/f, source: salt://conf, template: jinja, context: {context}]"
    ));
    assert_eq!(sandbox.read("w/f"), expected);

    sandbox.serve("conf", "{{ cfg | join }} {{ cfg[80] }}");
    let name = sandbox.path("w/single");
    let state = ["state.single", "file.managed", name.to_str().unwrap()];
    let arguments = ["source=salt://conf", "template=jinja", &format!("context={context}")];
    sandbox.call(&[&state[..], &arguments].concat()).is("succeeded", true);
    assert_eq!(sandbox.read("w/single"), "z80a web");
}

#[test]
fn binary_contents_keep_their_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write("m1/srv/pillar/top.sls", "base: {'*': [p]}");
    sandbox.write("m1/srv/pillar/p.sls", "keytab: !!binary /wAK");
    for (argument, bytes) in
        [("contents: !!binary /g0=", &b"\xfe\r"[..]), ("contents_pillar: keytab", b"\xff\0\n")]
    {
        sandbox.converges(&format!("file.managed: [name: $W/f, {argument}]"));
        assert_eq!(std::fs::read(sandbox.path("w/f")).unwrap(), bytes);
    }
}

const FIRST: &str = "first: {file.managed: [name: $W/first]}\n";

#[test]
fn a_template_that_misleads_yaml_or_jinja_gets_a_hint_and_a_context_keeps_its_line_breaks() {
    let sandbox = Sandbox::new();
    for value in ["'%h0d'", r"'one\ntwo'"] {
        let sls = format!(
            "{{% set v = {value} %}}\n{FIRST}it:\n  test.nop:\n    - x: {{{{ v }}}}\n    - y: 1"
        );
        sandbox.apply(&sls, &[]).because("became |").because("| yaml");
    }
    sandbox.serve("script", "#!/bin/bash\necho ${#a[@]}\n");
    sandbox
        .refuses("file.managed: [name: $W/s, source: salt://script, template: jinja]", "script:2:");
    sandbox
        .refuses("file.managed: [name: $W/s, source: salt://script, template: jinja]", "{% raw %}");

    sandbox.serve("a.j2", "{{ a }}");
    sandbox.converges("file.managed:\n    - name: $W/a\n    - source: salt://a.j2\n    - template: jinja\n    - context: {{ {'a': 'x\\ny'} }}");
    assert_eq!(sandbox.read("w/a"), "x\ny");
}
