//! `#!py`, `template: py`, a tree's renderers, and the filters that its modules register.

use super::*;

pub fn check_renderers(fleet: &Fleet) {
    let in_python = "#!py\ndef run():\n    name = '%s %s %s' % (__grains__['id'], sls, __salt__['test.echo']('hi'))\n    return {'a': {'test.nop': [{'name': name}]}, 'b': {'test.nop': [{'require': [{'test': 'a'}]}]}}\n";
    assert_eq!(
        fleet.apply(in_python, &[]).has_states("a clean, b clean").state("a")["name"],
        "m1 t hi"
    );

    fleet.serve("_renderers/swap.py", "def render(data, saltenv='base', sls='', argline='', **kwargs):\n    return data.read().replace(*argline.split())\n");
    fleet.serve("_renderers/nops.py", "def render(data, saltenv='base', sls='', **kwargs):\n    return {id: {'test.nop': []} for id in data['ids']}\n");
    fleet.apply("#!jinja|swap x y|yaml|nops\nids: [x{{ 1 + 1 }}]", &[]).has_states("y2 clean");

    fleet.serve(
        "conf.py",
        "def run():\n    return '%s %s %s\\n' % (port, context['port'], grains['id'])\n",
    );
    fleet.converges(
        "file.managed: [name: $W/conf, source: salt://conf.py, template: py, context: {port: 81}]",
    );
    assert_eq!(fleet.read("w/conf"), "81 81 m1\n");
}

#[test]
fn python_renders_sls_files_and_templates() {
    let Some(fleet) = without_salt() else { return };
    check_renderers(&fleet);
}

#[test]
fn an_error_in_a_python_file_names_its_line() {
    let Some(fleet) = without_salt() else { return };
    fleet
        .apply("#!py\ndef run():\n    return 1 / 0\n", &[])
        .is("failed", true)
        .because("ZeroDivisionError")
        .because("t.sls:3, in run");
    fleet
        .apply("#!py\nx = 1\n", &[])
        .is("failed", true)
        .because("t.sls must define a function run()");
    fleet.apply("#!pyobjects\n", &[]).is("failed", true).because("Salt's library");
}

#[test]
fn a_module_registers_filters_tests_and_functions_with_jinja() {
    let Some(fleet) = without_salt() else { return };
    let source = "from salt.utils.decorators.jinja import jinja_filter, jinja_global, jinja_test\n@jinja_filter('shout')\ndef a(text, mark='!'):\n    return text.upper() + mark\n@jinja_test()\ndef short(text):\n    return len(text) < 2\n@jinja_global('host')\ndef b():\n    return __grains__['id']\n";
    fleet.serve("_modules/words.py", source);
    let name = "{{ 'a' | shout(mark='?') }} {{ ['b', 'cc'] | select('short') | map('shout') | join }} {{ 'cc' is short }} {{ host() }}";
    assert_eq!(
        fleet.apply(&format!("a: {{test.nop: [name: \"{name}\"]}}"), &[]).state("a")["name"],
        "A? B! False m1"
    );
    fleet.apply("a: {{ 1 | whisper }}", &[]).is("failed", true).because("whisper");
}
