//! A tree's Python states.

use serde_json::json;

use super::*;

const NOTE: &str = r#"
import os

def _log(line):
    with open(os.environ["FLEET"] + "/calls", "a") as log:
        print(line, file=log)

def mod_init(low):
    _log("init " + low["__id__"])
    return True

def present(name, text="hello", **kwargs):
    _log("present %s %s" % (os.path.basename(name), __opts__["test"]))
    result = {"name": name, "result": True, "changes": {}, "comment": ["It is", "there."]}
    if not os.path.exists(name):
        result.update(changes={"new": text}, result=None if __opts__["test"] else True)
        if not __opts__["test"]:
            with open(name, "w") as file:
                file.write(text)
    return dict(result, **kwargs.get("more", {}))

def mod_watch(name, sfun=None):
    return {"name": name, "result": True, "changes": {"reacted": sfun}, "comment": ""}

def through(name, **kwargs):
    return __states__["file.managed"](name, **kwargs)

def calls(name):
    return __states__["module.run"](name)

def context(name):
    earlier = [it["__id__"] for it in __running__.values()]
    comment = "%s %s %s %s" % (__env__, __low__["__sls__"], earlier, len(__lowstate__))
    return {"name": name, "result": True, "changes": {}, "comment": comment}

def wrong(name):
    return True
"#;

fn note_fleet() -> Option<Fleet> {
    let fleet = without_salt()?;
    fleet.serve("_states/note.py", NOTE);
    Some(fleet)
}

pub fn check_a_state(fleet: &Fleet) {
    fleet.serve("_states/note.py", NOTE);
    let result = fleet.converges("note.present: [name: $W/a, text: hi]");
    assert_eq!(
        json!([result["changes"], result["comment"]]),
        json!([{"new": "hi"}, "It is\nthere."])
    );
    assert!(result.get("salt_library").is_none());
    assert_eq!(
        fleet.read("calls"),
        "init it\npresent a True\ninit it\npresent a False\ninit it\npresent a False\n"
    );
}

#[test]
fn a_state_is_called_once_with_the_real_test() {
    let Some(fleet) = without_salt() else { return };
    check_a_state(&fleet);
}

#[test]
fn requisites_and_conditions_work_as_for_any_state() {
    let Some(fleet) = note_fleet() else { return };
    let sls = "
before: {test.succeed_with_changes: [prereq: [a]]}
a: {note.present: [name: $W/a]}
watcher: {note.present: [name: $W/a, watch: [a]]}
skips: {note.present: [name: $W/a, watch: [a], more: {skip_watch: true}]}
forces: {note.present: [name: $W/b, watch: [a], more: {force_mod_watch: true}]}
unneeded: {note.present: [name: $W/c, unless: 'true']}
listener: {note.present: [name: $W/a, listen: [a]]}";
    let run = fleet.apply(sls, &[]).has_states(
        "before changed, a changed, watcher changed, skips clean, forces changed, unneeded passed over, listener clean, listener_listener changed",
    );
    assert_eq!(run.state("watcher")["changes"], json!({"reacted": "present"}));
    assert_eq!(run.state("forces")["changes"], json!({"reacted": "present", "new": "hello"}));
    assert!(
        fleet
            .read("calls")
            .starts_with("init a\npresent a True\npresent a False\npresent a False\n")
    );
    assert!(fleet.apply(sls, &[]).state("before")["changes"] == json!({}));
}

#[test]
fn a_state_can_apply_a_built_in_one_and_see_the_run() {
    let Some(fleet) = note_fleet() else { return };
    fleet.serve("motd", "{{ who }} of {{ grains.id }}");
    fleet.converges(
        "note.through: [name: $W/motd, source: salt://motd, template: jinja, who: root]",
    );
    assert_eq!(fleet.read("w/motd"), "root of m1");
    fleet.refuses(
        "note.through: [name: $W/b, mode: loud]",
        "the argument `mode` of file.managed is wrong",
    );
    fleet.refuses("note.calls: [name: file.nothing]", "'file.nothing' is not available");
    let run = fleet.apply("a: test.nop\nb: note.context\nc: test.nop", &[]);
    assert_eq!(run.state("b")["comment"], "base t ['a'] 3");
}

#[test]
fn a_wrong_call_or_result_fails_its_state_and_an_unknown_state_stops_the_run() {
    let Some(fleet) = note_fleet() else { return };
    fleet.refuses("note.wrong", "The state must return a dict, and has returned bool.");
    fleet.refuses("note.context: [colour: red]", "unexpected keyword argument 'colour'");
    fleet
        .apply("a: test.nop\nb: note.presnt", &[])
        .is("failed", true)
        .because("Nothing was applied");
}

#[test]
fn a_module_loads_once_an_earlier_state_has_provided_what_it_needs() {
    let Some(fleet) = without_salt() else { return };
    let source = "import os\ndef __virtual__():\n    return os.path.exists(os.environ['FLEET'] + '/w/tool'), 'it needs the tool'\ndef used(name):\n    return {'name': name, 'result': True, 'changes': {}, 'comment': ''}\n";
    fleet.serve("_states/tool.py", source);
    let sls = |more: &str| {
        format!(
            "early: tool.used\ninstall: {{file.managed: [name: $W/tool, contents: a{more}]}}\nlate: tool.used"
        )
    };
    let run = fleet
        .apply(&sls(", reload_modules: true"), &["test=True"])
        .has_states("early failed, install differs, late differs");
    assert!(run.state("early")["comment"].as_str().unwrap().ends_with("it needs the tool"));
    fleet.apply(&sls(""), &[]).has_states("early failed, install changed, late failed");
    fleet.shell("rm tool");
    fleet
        .apply(&sls(", reload_modules: true"), &[])
        .has_states("early failed, install changed, late clean");
}

#[test]
fn a_state_overrides_a_built_in_one() {
    let Some(fleet) = without_salt() else { return };
    fleet.serve("_states/test.py", "def nop(name):\n    return {'name': name, 'result': True, 'changes': {'a': 1}, 'comment': ''}\n");
    fleet.apply("a: test.nop\nb: test.fail_without_changes", &[]).has_states("a changed, b failed");
}

#[test]
fn a_state_can_apply_states_within_its_run_and_a_dry_run_stays_dry() {
    let Some(fleet) = without_salt() else { return };
    let source = "def single(name):\n    return list(__salt__['state.single']('file.managed', name, contents='a', queue=True).values())[0]\ndef again(name):\n    return list(__salt__['state.apply']('t').values())[0]\n";
    fleet.serve("_states/nested.py", source);
    fleet.converges("nested.single: [name: $W/a]");
    fleet.refuses("nested.again", "nested 8 deep");
}

#[test]
fn later_states_see_the_grains_and_the_variables_that_one_sets() {
    let Some(fleet) = without_salt() else { return };
    let source = "import os\ndef both(name):\n    os.environ['WORD'] = name\n    __salt__['grains.setval']('word', name)\n    return {'result': True, 'changes': {}, 'comment': __salt__['cmd.run']('printenv WORD')}\n";
    fleet.serve("_states/set.py", source);
    let run = fleet.apply("a: set.both\nb: {cmd.run: [name: printenv WORD, onlyif: [{fun: grains.get, args: [word]}]]}", &[]);
    assert_eq!([&run.state("a")["comment"], &run.state("b")["changes"]["stdout"]], ["a", "a"]);
}

#[test]
fn the_states_that_a_state_reports_count_for_its_own_result() {
    let Some(fleet) = without_salt() else { return };
    let source = "def of(name, result):\n    part = {'low': {'name': 'part'}, 'result': result, 'changes': {'mode': '0600'}, 'comment': 'Of the part.'}\n    return {'result': True, 'changes': {}, 'comment': 'Own.', 'sub_state_run': [part]}\n";
    fleet.serve("_states/whole.py", source);
    let run = fleet
        .apply("a: {whole.of: [result: true]}\nb: {whole.of: [result: false]}", &[])
        .has_states("a changed, b failed");
    assert_eq!(run.state("a")["changes"], json!({"part": {"mode": "0600"}}));
    assert_eq!(run.state("b")["comment"], "Own.\nOf the part.");
}
