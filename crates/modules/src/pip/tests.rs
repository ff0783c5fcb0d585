//! The states of `pip` and `virtualenv`, with wheels that the test builds.

use crate::sandbox::{Sandbox, TestMinion, needs};

#[test]
fn slow_python_packages_are_installed_in_a_virtualenv_and_removed() {
    if needs::python().is_none() {
        return;
    }
    let sandbox = Sandbox::new();
    for (name, version) in
        [("one", "1"), ("one", "2"), ("two", "1"), ("real", "3.1"), ("real", "3.10")]
    {
        let info = format!("w/build/{name}-{version}.dist-info");
        sandbox.write(
            format!("{info}/METADATA"),
            &format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"),
        );
        sandbox.write(
            format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        sandbox.write(format!("{info}/RECORD"), "");
        sandbox.shell(&format!(
            "cd build; python3 -m zipfile -c ../{name}-{version}-py3-none-any.whl *; rm -r *"
        ));
    }
    sandbox.serve("requirements.txt", "two\n");
    let python = sandbox.shell("python3 -c 'import sys; print(sys.executable)'");
    sandbox.allow(&python);
    let local = "no_index: true, find_links: $W";

    sandbox.converges(&format!(
        "virtualenv.managed: [name: $W/v, python: {python}, pip_pkgs: [one==1], {local}]"
    ));
    let result =
        sandbox.converges(&format!("pip.installed: [name: one>=2, bin_env: $W/v, {local}]"));
    assert_eq!(result["changes"], serde_json::json!({"one==2": "Installed"}));
    sandbox.converges(&format!(
        "pip.installed: [requirements: salt://requirements.txt, bin_env: $W/v, {local}]"
    ));
    let others = "a: {pip.removed: [name: one==1, bin_env: $W/v]}
b: {pip.removed: [name: one<2, bin_env: $W/v]}";
    sandbox.apply(others, &[]).has_states("a clean, b clean");
    sandbox.converges("pip.removed: [name: One>=2, bin_env: $W/v]");
    assert_eq!(sandbox.shell("v/bin/pip freeze"), "two==1");
    let sls = format!(
        "it: {{pip.installed: [name: 'real=={{{{ pillar.v }}}}', bin_env: $W/v, {local}]}}"
    );
    let run = sandbox.apply(&sls, &["pillar={v: 3.10}"]).has_states("it failed");
    assert!(run.state("it")["comment"].as_str().unwrap().contains("Put quotes around"));
    let elsewhere = "env_vars: {PIP_TARGET: $W/elsewhere}";
    let result = sandbox
        .apply_one(&format!("pip.installed: [name: one, bin_env: $W/v, {local}, {elsewhere}]"));
    assert_eq!(result["comment"], "pip has succeeded, yet it does not list these: one==2.");
    sandbox.refuses(&format!("pip.installed: [name: three, bin_env: $W/v, {local}]"), "three");
}
