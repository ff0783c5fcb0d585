//! The errors that a tree's author sees. `scripts/compare-trees` compares what trees compile to
//! with Salt.

use brine_sls::{InMemory, Matches};
use serde_json::{Value as Json, json};

/// The low state of the first file, which is `a.sls`.
fn compile(files: &[(&str, &str)]) -> Result<Json, String> {
    let files = files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec()));
    let mut tree = InMemory(files.collect()).into_tree("web1".parse().expect("it is an id"));
    let low =
        tree.high(&Matches::named("base", ["a".into()])).and_then(|high| high.resolve()?.low());
    low.map(|chunks| chunks.into_iter().map(|chunk| chunk.data).collect())
        .map_err(|errors| errors.to_string())
}

#[track_caller]
fn says(files: &[(&str, &str)], parts: &[&str]) {
    let error = compile(files).expect_err("it must not compile");
    assert!(parts.iter().all(|part| error.contains(part)), "{parts:?} are not all in:\n{error}");
}

#[test]
fn a_yaml_error_has_the_line_of_the_source_and_the_rendered_one() {
    let text = "{% for v in ['ok', '%h0d'] %}\n{# note #}\nid{{ loop.index }}:\n  test.nop:\n    - x: {{ v }}\n{% endfor %}\n";
    says(
        &[("a.sls", text)],
        &["a.sls:5: ", "5 |     - x: {{ v }}", "became |     - x: %h0d", "| yaml"],
    );
    let text = "{% set v = 'one\\ntwo' %}\nid:\n  test.nop:\n    - x: {{ v }}\n    - y: 1\n";
    says(&[("a.sls", text)], &["a.sls:4: ", "| yaml"]);
}

#[test]
fn an_error_in_an_imported_file_is_shown_there() {
    let files = [
        ("a.sls", "\n{% from 'lib/m.jinja' import x %}"),
        ("lib/m.jinja", "{% do [] %}\n\n{% set x = nope.y %}"),
    ];
    says(&files, &["lib/m.jinja:3: ", "{% set x = nope.y %}", "nope"]);
    let files = [("a.sls", "\n{% import_yaml 'd.yaml' as d %}"), ("d.yaml", "a: 1\na: 2\n")];
    says(&files, &["d.yaml:2: ", "2 | a: 2", "twice"]);
}

#[test]
fn each_error_has_its_line_and_a_hint() {
    for (text, parts) in [
        ("a:\n  cmd.run:\n    - name: echo ${#a[@]}\n\n", &["a.sls:3: ", "{% raw %}"][..]),
        ("\na: {{ grains.nope }}", &["a.sls:2: ", "nope", "default"]),
        ("\n{{ salt['no.such']() }}", &["a.sls:2: ", "no function `no.such`"]),
        ("\n{{ salt.no.such() }}", &["a.sls:2: ", "no function `no.such`"]),
        ("\n{{ [nope] }}", &["a.sls:2: ", "undefined"]),
        ("\n{% import 'a' as b|c %}", &["a.sls:2: ", "one name"]),
        ("\n{{ '12' > 9 }}", &["a.sls:2: ", "| int"]),
        ("\n{% for x in none %}{% endfor %}", &["a.sls:2: ", "None"]),
        ("\n{{ [{}] | map(attribute='x') | join }}", &["a.sls:2: ", "undefined"]),
        ("\n{{ [{}] | selectattr('x') | list }}", &["a.sls:2: ", "no `x`"]),
        ("\n{{ [1] | map('abs') | length }}", &["a.sls:2: ", "| list"]),
        ("{% set m = {\n'a': 1,\n'b': 1 + none,\n} %}", &["a.sls:3: ", "None"]),
        ("\n{% from 'a.sls' import _x %}", &["a.sls:2: ", "cannot be imported"]),
        ("#!jinja|yaml\n#jinja2: {}\n", &["a.sls:2: ", "Jinja options"]),
        ("x:\n  a.b:\n    - name:\u{a0}vim\n", &["a.sls:3: ", "no-break space (U+00A0)"]),
        ("x:\n\u{a0}\u{a0}a.b: []\n", &["a.sls:2: ", "line 2 has a no-break space"]),
        ("x:\u{a0}a.b\ny: a.b\n", &["line 1 has a no-break space"]),
        ("x:\n\u{2003} a.b: []\n  c.d: []\n", &["line 2 has an unusual space (U+2003)"]),
        ("\n{% import_yaml 'no.yaml' as x %}", &["a.sls:2: ", "'no.yaml'"]),
        ("#!py\n", &["a.sls:1: ", "no renderer `py`"]),
        ("include:\n  - aa\n", &["a.sls:2: ", "did you mean `a`?"]),
        ("x:\n  pkg.installed:\n", &["a.sls:2: ", "pkg.installed: []"]),
        ("x:\n  pkg.installed:\n    - name vim\n", &["a.sls:3: ", "colon"]),
        ("x: a.b\nx: a.b\n", &["a.sls:2: ", "twice"]),
        ("conf: a.b\nx:\n  a.b:\n    - require: [cnof]\n", &["a.sls:4: ", "did you mean `conf`?"]),
        ("extend:\n  x:\n    a: [b: 1]\n", &["a.sls:2: ", "is included"]),
    ] {
        says(&[("a.sls", text)], parts);
    }
    says(
        &[("a.sls", "include: [b]\nx: a.b"), ("b.sls", "\nx: a.b")],
        &["b.sls:2: ", "also declared at a.sls:2"],
    );
}

#[test]
fn a_cycle_is_shown_as_its_path() {
    let text = "free: {a.b: [require: [x]]}\nx: {a.b: [require: [y]]}\ny: {a.b: [onchanges: [z]]}\nz: {a.b: [require: [x]]}\n";
    says(
        &[("a.sls", text)],
        &[
            "a: x (a.sls:2)\n    needs a: y (a.sls:3)\n    needs a: z (a.sls:4)\n    needs a: x (a.sls:2)",
        ],
    );
}

#[test]
fn what_has_no_end_hits_a_limit() {
    let doubling = |change| {
        format!(
            "{{% set n = namespace(v=['x'], s='x') %}}{{% for i in range(200) %}}{{% {change} %}}{{% endfor %}}"
        )
    };
    let cases = [
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}".into(),
            "limit",
        ),
        ("{% include 'a.sls' %}".into(), "too deep"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".into(), "too deep"),
        ("{{ salt.slsutil.renderer('salt://a.sls') }}".into(), "10 deep"),
        ("{% set l = [] %}{% do l.append([l]) %}".into(), "itself"),
        (format!("{{{{ {}1{} }}}}", "[".repeat(999), "]".repeat(999)), "64 deep"),
        (format!("{{{{ 1{} }}}}", " + 1".repeat(99_999)), "500 steps"),
        ("{{ '%999999999999d' % 1 }}".into(), "7 digits"),
        ("{{ (['x' * 1000000] * 10000) | json }}".into(), "64 MiB"),
        ("{{ 'x' * 70000000 }}".into(), "64 MiB"),
        (doubling("set n.v = [n.v]"), "100 deep"),
        (doubling("set n.v = [n.v, n.v]"), "items at most"),
        (doubling("set n.s = n.s ~ n.s"), "64 MiB"),
    ];
    // As on a process's main thread.
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    let all = move || {
        cases.iter().for_each(|(text, part): &(String, _)| says(&[("a.sls", text)], &[part]))
    };
    thread.spawn(all).unwrap().join().unwrap();
}

#[test]
fn a_line_break_survives_in_a_printed_map() {
    let low = compile(&[("a.sls", r"x: {a.b: [context: {{ {'a': 'x\ny'} }}]}")]).unwrap();
    assert_eq!(low[0]["context"], json!({"a": "x\ny"}));
}

#[test]
fn a_bom_crlf_and_no_last_line_break_change_nothing() {
    let clean = "#!jinja|yaml\n{% import_yaml 'd.yaml' as d %}\nx:\n  a.b:\n    - text: |\n        {{ d.k }}\n        two\n    - y: 1\n";
    let expected = compile(&[("a.sls", clean), ("d.yaml", "k: one\n")]).unwrap();
    assert_eq!(expected[0]["text"], "one\ntwo\n");
    let saved = format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n"));
    assert_eq!(compile(&[("a.sls", &saved), ("d.yaml", "\u{feff}k: one")]).unwrap(), expected);
}

#[test]
fn a_file_that_a_macro_includes_sees_the_variables_of_the_macros_file() {
    let text =
        "{% set v = 7 %}{% macro m() %}{% include 'part' %}{% endmacro %}x: {a.b: [v: {{ m() }}]}";
    assert_eq!(compile(&[("a.sls", text), ("part", "{{ v }}")]).unwrap()[0]["v"], 7);
}
