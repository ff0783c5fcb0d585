//! Templates with the text that Salt renders them to. `scripts/compare-templates` tries many more.

use brine_sls::{InMemory, Keywords};

fn render(template: &str) -> String {
    let map = "{% set settings = {'port': 80} %}{% set seen = outer | default('nothing') %}";
    let files = InMemory(vec![("map.jinja".into(), map.into())]);
    let mut tree = files.into_tree("web1".parse().expect("it is an id"));
    tree.render_file("base", "t", template, &Keywords::new())
        .unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn expressions_have_pythons_values() {
    for (expression, expected) in [
        ("pillar.nothing | items | list", "[]"),
        ("'%d' % (1001 / 2)", "500"),
        ("['a', 'B'] | max", "a"),
        ("['only'] | random", "only"),
        ("'two_words, and more' | wordcount", "3"),
        ("{'a': '<', 'b': none} | xmlattr", " a=\"&lt;\""),
        ("cycler('odd', 'even').next()", "odd"),
        ("'x' | int(default=none)", "None"),
        ("'a\\nb' | indent('> ')", "a\n> b"),
        ("'%r' % 'a' ~ '{!r}'.format('b')", "'a''b'"),
        ("'[!!binary aGk=, !!int \"3\"]' | load_yaml", "['hi', 3]"),
        (r"'a\/b'", r"a\/b"),
        ("1e21, 0.00001, 1e15", "(1e+21, 1e-05, 1000000000000000.0)"),
        ("'<a href=\"/\">' | e", "&lt;a href=&#34;/&#34;&gt;"),
        ("'a b/~é' | urlencode, {'k': 'a b/'} | urlencode", "('a%20b/~%C3%A9', 'k=a+b%2F')"),
        ("'fe80::1%eth0' | is_ipv6", "True"),
        ("1e15 + 1024.25", "1000000000001024.2"),
        ("[\"''\" | load_yaml]", "['']"),
        ("-7 // 2, -7 % 2, 2.5 | round, 2 ** -1", "(-4, 1, 2.0, 0.5)"),
        ("[{'a': 1}, {}] | selectattr('a') | first", "{'a': 1}"),
    ] {
        assert_eq!(render(&format!("{{{{ {expression} }}}}")), expected, "{expression}");
    }
}

#[test]
fn every_line_break_becomes_a_line_feed() {
    assert_eq!(render("a\r\n{{ 1 }}\rb\r\n"), "a\n1\nb\n");
    assert_eq!(render("no tag\r\n"), "no tag\n");
}

#[test]
fn imports_of_one_file_share_its_values_unless_they_pass_the_context() {
    let start = "{% set outer = 1 %}{% from 'map.jinja' import settings %}{% do settings.update(port=81) %}";
    let second = |context| {
        render(&format!(
            "{start}{{% import 'map.jinja' as m {context} %}}{{{{ m.settings.port }}}} {{{{ m.seen }}}}"
        ))
    };
    assert_eq!(second(""), "81 nothing");
    assert_eq!(second("with context"), "80 1");
}

#[test]
fn yaml_gives_an_anchor_to_a_list_that_comes_twice() {
    let template = "{% set ports = [80] %}{{ {'b': ports, 'a': ports, 'c': [80]} | yaml(false) }}";
    assert_eq!(render(template), "a: &id001\n- 80\nb: *id001\nc:\n- 80");
}

#[test]
fn salts_habits_stay() {
    assert_eq!(render("{{ {'a': none} }}"), "{'a': None}");
    assert_eq!(render("{% load_yaml as m %}a: {{ '1.10' }}{% endload %}{{ m.a }}"), "1.1");
    assert_eq!(render("{% if true -%}\na\n{%- endif -%}\n"), "a\n");
}
