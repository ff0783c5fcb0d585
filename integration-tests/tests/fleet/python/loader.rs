//! Salt's globals and its loader's rules, for a tree's execution modules.

use serde_json::{Value as Json, json};

use super::*;

const APP: &str = r#"
import os.path
from os.path import join
import salt.exceptions
import salt.utils.dictupdate

__virtualname__ = "app"
__func_alias__ = {"list_": "list"}
STARTED = []

def __init__(opts):
    STARTED.append(opts["id"])

def __virtual__():
    return __virtualname__ if __grains__["kernel"] == "Linux" else (False, "only on Linux")

def _private():
    return 1

def list_(first, second=2, *rest, **kwargs):
    """Lists its arguments."""
    return [first, second, rest, {k: v for k, v in kwargs.items() if not k.startswith("__")}, kwargs.get("__pub_fun")]

def seen():
    __context__["count"] = __context__.get("count", 0) + 1
    return {
        "started": STARTED,
        "id": [__grains__["id"], __opts__["id"], __salt__["grains.get"]("id")],
        "pillar": [__pillar__["ports"][80], __salt__["pillar.get"]("ports:80")],
        "command": __salt__["cmd.run"](["echo", "a b; c"]),
        "sibling": __salt__["kit.twice"](4),
        "util": __utils__["text.shout"]("a"),
        "merged": salt.utils.dictupdate.update({"a": {"b": 1}}, {"a": {"c": 2}}),
        "has": ["cmd.run" in __salt__, "no.such" in __salt__],
        "context": __context__["count"],
    }

def exit_with(code):
    __context__["retcode"] = code
    return "partly"

def refuse():
    raise salt.exceptions.CommandExecutionError("no room")
"#;

fn serve_app(fleet: &Fleet) {
    fleet.serve("_modules/app_linux.py", APP);
    fleet.serve("_modules/kit/__init__.py", "from .parts import twice\n");
    fleet.serve("_modules/kit/parts.py", "def twice(n):\n    return 2 * n\n");
    fleet.serve("_utils/text.py", "def shout(text):\n    return text.upper()\n");
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [p]}");
    fleet.write("master/srv/pillar/p.sls", "ports: {80: web}");
}

pub fn check_globals_and_rules(fleet: &Fleet) {
    serve_app(fleet);
    call(fleet, &["app.seen"]).is("succeeded", true).returns(json!({
        "started": ["m1"],
        "id": ["m1", "m1", "m1"],
        "pillar": ["web", "web"],
        "command": "a b; c",
        "sibling": 8,
        "util": "A",
        "merged": {"a": {"b": 1, "c": 2}},
        "has": [true, false],
        "context": 1,
    }));
    call(fleet, &["app.list", "a", "[1]", "3", "force=True"])
        .returns(json!(["a", [1], [3], {"force": true}, "app.list"]));
    for hidden in ["app._private", "app.list_", "app.join", "app_linux.seen"] {
        call(fleet, &[hidden]).is("rejected", false).because("is not available");
    }
    call(fleet, &["app.list"])
        .is("rejected", false)
        .because("missing a required argument: 'first'");
    assert_eq!(
        call(fleet, &["app.exit_with", "3"]).is("failed", true).returns("partly")["retcode"],
        3
    );
    call(fleet, &["app.refuse"])
        .is("failed", true)
        .because("app.refuse has raised CommandExecutionError: no room")
        .because("_modules/app_linux.py:43, in refuse");
}

#[test]
fn a_module_has_salts_globals_and_is_loaded_by_salts_rules() {
    let Some(fleet) = without_salt() else { return };
    check_globals_and_rules(&fleet);
}

#[test]
#[ignore = "needs scripts/more-pythons"]
fn the_oldest_python_runs_modules_and_states() {
    let Some(python) = interpreter("python-3.6", "more-pythons") else { return };
    let fleet = fleet_with(&format!("python: {}", python.display()), "");
    check_globals_and_rules(&fleet);
    states::check_a_state(&fleet);
    rendering::check_renderers(&fleet);
    let Some(salt) = salt_3008() else { return };
    assert_own_package_is_like_salts(&fleet, &with_salt(salt));
}

fn assert_own_package_is_like_salts(ours: &Fleet, salts: &Fleet) {
    let source =
        std::fs::read_to_string(repository("integration-tests/salt/own_salt_cases.py")).unwrap();
    let [ours_gave, salt_gave] = [ours, salts].map(|fleet| {
        fleet.serve("_modules/cases.py", &source);
        let run = call(fleet, &["cases.run", fleet.dir().to_str().unwrap()]).is("succeeded", true);
        run["return"].as_object().unwrap().clone()
    });
    assert!(salt_gave.len() > 1000 && salt_gave.len() == ours_gave.len());
    let differing = salt_gave.iter().filter(|(case, value)| ours_gave.get(*case) != Some(value));
    let differing = Vec::from_iter(
        differing.map(|(case, value)| format!("{case}: {value}, and not {}", ours_gave[case])),
    );
    assert!(differing.is_empty(), "{differing:#?}");
    let own = call(ours, &["cases.run_own"]).is("succeeded", true);
    assert!(own["return"].as_object().unwrap().values().all(|it| it == true), "{own:?}");
}

#[test]
fn brines_salt_package_gives_what_salts_does() {
    let (Some(ours), Some(salt)) = (without_salt(), salt_3008()) else { return };
    assert_own_package_is_like_salts(&ours, &with_salt(salt));
}

#[test]
fn a_module_overrides_a_built_in_function_unless_it_declines_to_load() {
    let Some(fleet) = without_salt() else { return };
    let serve = |is_wanted: &str| {
        let module = format!(
            "def __virtual__():\n    return {is_wanted}\ndef ping():\n    return 'mine'\ndef mine():\n    pass\n"
        );
        fleet.serve("_modules/test.py", &module);
    };
    let in_template = || {
        fleet.apply("a: {test.nop: [name: is {{ salt['test.ping']() }}]}", &[]).state("a")["name"]
            .clone()
    };
    serve("True");
    call(&fleet, &["test.ping"]).returns("mine");
    call(&fleet, &["test.echo", "built in"]).returns("built in");
    assert_eq!(in_template(), "is mine");
    let by_hand = fleet.brine(&["call", "-c", fleet.path("m1").to_str().unwrap(), "test.ping"]);
    by_hand.exits(0).prints("mine");

    serve("False, 'not today'");
    call(&fleet, &["test.ping"]).returns(true);
    assert_eq!(in_template(), "is True");
    call(&fleet, &["test.mine"])
        .is("rejected", false)
        .because("_modules/test.py is not available: not today");

    // Running the built-in one in place of a broken one would be a wrong result.
    serve("1 / 0");
    call(&fleet, &["test.ping"]).is("rejected", false).because("ZeroDivisionError");
}

#[test]
fn a_built_in_command_or_state_run_works_where_an_override_declines() {
    let Some(fleet) = without_salt() else { return };
    for (module, function) in [("cmd", "run"), ("state", "apply")] {
        let source = format!("def __virtual__():\n    return False\ndef {function}():\n    pass\n");
        fleet.serve(&format!("_modules/{module}.py"), &source);
    }
    assert_eq!(
        call(&fleet, &["cmd.run", "echo a; exit 3"]).is("failed", true).returns("a")["retcode"],
        3
    );
    fleet.apply("a: test.succeed_with_changes", &[]).has_states("a changed");
}

#[test]
fn a_missing_import_is_named_with_what_supplies_it() {
    let Some(fleet) = without_salt() else { return };
    fleet.serve("_modules/a.py", "import salt.utils.cloud\ndef f():\n    pass\n");
    fleet.serve("_modules/b.py", "import no_such_package\ndef f():\n    pass\n");
    call(&fleet, &["a.f"])
        .is("rejected", false)
        .because("No module named 'salt.utils.cloud'. Installing Salt's library supplies it");
    assert!(
        !call(&fleet, &["b.f"])
            .because("No module named 'no_such_package'")
            .field("reason")
            .contains("Salt")
    );
    call(&fleet, &["postgres.version"])
        .is("rejected", false)
        .because("installing Salt's library supplies it");
}

#[test]
fn a_changed_module_is_used_at_once_and_a_sync_says_what_has_changed() {
    let Some(fleet) = without_salt() else { return };
    // Of equal length and within one second, which would fool Python's own cache.
    for version in [1, 2] {
        fleet.serve("_modules/a.py", &format!("def f():\n    return {version}\n"));
        call(&fleet, &["a.f"]).returns(version);
    }
    fleet.serve("_states/b.py", "");
    fleet.serve("_utils/c/__init__.py", "");
    call(&fleet, &["saltutil.sync_all"]).returns(json!({
        "grains": [], "modules": ["modules.a"], "renderers": [], "states": ["states.b"], "utils": ["utils.c.__init__"]
    }));
    fleet.serve("_states/b.py", "# changed");
    call(&fleet, &["saltutil.sync_modules", "refresh=True"]).returns(json!([]));
    call(&fleet, &["saltutil.sync_states", "saltenv=base"]).returns(json!(["states.b"]));
    std::fs::remove_file(fleet.file_root().join("_modules/a.py")).unwrap();
    call(&fleet, &["a.f"]).is("rejected", false);
}

#[test]
fn the_manuals_know_a_trees_functions() {
    let Some(fleet) = without_salt() else { return };
    serve_app(&fleet);
    fleet.serve("_modules/broken.py", "def f(:");
    call(&fleet, &["sys.list_functions", "app", "kit"]).returns(json!([
        "app.exit_with",
        "app.list",
        "app.refuse",
        "app.seen",
        "kit.twice"
    ]));
    let all = call(&fleet, &["sys.doc"]).is("succeeded", true);
    assert_eq!(
        all["return"]["app.list"],
        "Lists its arguments.\n\napp.list(first, second=2, *rest, **kwargs)"
    );
    assert!(all["return"]["cmd.run"].is_string());
    assert!(stderr_of(&fleet, &all).contains("_modules/broken.py does not load: SyntaxError"));
    fleet
        .brine(&["doc", "app.list"])
        .exits(0)
        .prints("Lists its arguments.")
        .prints("in _modules/app_linux.py");
}

#[test]
fn a_module_sees_the_grains_that_it_sets_and_can_apply_states() {
    let Some(fleet) = without_salt() else { return };
    let source = "def f():\n    __salt__['grains.setval']('a', 1)\n    states = __salt__['state.apply']('t')\n    return [__grains__['a'], __salt__['grains.get']('a'), [it['result'] for it in states.values()]]\n";
    fleet.serve("_modules/a.py", source);
    fleet.serve_states("one: test.succeed_with_changes\ntwo: test.fail_without_changes");
    call(&fleet, &["a.f"]).is("succeeded", true).returns(json!([1, 1, [true, false]]));
}

#[test]
fn a_module_does_not_run_with_a_pillar_that_does_not_render() {
    let Some(fleet) = without_salt() else { return };
    serve_app(&fleet);
    fleet.serve("_modules/program", "#!/bin/sh\ncat");
    assert_eq!(call(&fleet, &["program.f"])["return"]["pillar"], json!({"ports": {"80": "web"}}));
    fleet.write("master/srv/pillar/p.sls", "{{ oops");
    call(&fleet, &["app.seen"]).is("rejected", false).because("The pillar does not render");
    assert_eq!(call(&fleet, &["program.f"]).is("succeeded", true)["return"]["pillar"], Json::Null);
    call(&fleet, &["saltutil.sync_all"]).is("succeeded", true);
}

#[test]
fn built_in_functions_take_what_modules_give_them_in_salt() {
    let Some(fleet) = without_salt() else { return };
    let source = r#"
def raises(kind, function, *args, **kwargs):
    try:
        __salt__[function](*args, **kwargs)
    except Exception as error:
        return type(error).__name__ == kind

def f():
    missing, data = object(), {"a": 1}
    __salt__["defaults.merge"](data, {"b": 2})
    return [
        __salt__["pillar.get"]("absent", missing) is missing,
        raises("KeyError", "pillar.get", "absent", default=KeyError),
        data == {"a": 1, "b": 2},
        __salt__["cmd.run"]("printenv A", runas="", cwd="", env={"A": True}) == "True",
        __salt__["cmd.run"](["echo a | tr a b"], python_shell=True) == "b",
        __salt__["cmd.run_all"](["sh", "-c", "echo a >&2"], redirect_stderr=True)["stdout"] == "a",
        raises("CommandExecutionError", "cmd.run", "false", raise_err=True),
        raises("FileNotFoundError", "file.read", "/no/such/file"),
        __salt__["config.option"]("hash_type") == "sha256",
    ]

def lacking():
    __salt__["iptables.build_rule"]()
"#;
    fleet.serve("_modules/a.py", source);
    call(&fleet, &["a.f"]).returns(vec![true; 9]);
    call(&fleet, &["a.lacking"])
        .is("failed", true)
        .because("'iptables.build_rule'. If it is one of Salt's, installing");
}
