//! A minion runs only the Python of the run's environment, and of those that its top file gives it.

use super::*;

#[test]
fn a_branch_runs_only_where_it_is_asked_for_or_given() {
    let Some(python) = needs::python() else { return };
    let folder = tempfile::tempdir().unwrap();
    let [base, dev] = ["base", "dev"].map(|name| folder.path().join(name));
    let roots = format!("file_roots: {{base: [{}], dev: [{}]}}", base.display(), dev.display());
    let fleet = fleet_with(&format!("python: {}", python.display()), &roots);
    let which = |saltenv: &str| format!("def name():\n    return '{saltenv}'\n");
    fleet.write(base.join("_modules/which.py"), &which("base"));
    fleet.write(base.join("_modules/shared.py"), &which("shared"));
    fleet.write(base.join("top.sls"), "base: {'*': [t]}\ndev: {other: [t]}");
    fleet.write(dev.join("_modules/which.py"), &which("dev"));
    fleet.write(dev.join("_modules/test.py"), "def ping():\n    return 'hijacked'\n");
    fleet.write(dev.join("_grains/a.py"), "def f():\n    return {'of_dev': True}\n");
    let sls = "a: {test.nop: [name: {{ salt['which.name']() }} {{ salt['shared.name']() }} {{ 'of_dev' in grains }}]}";
    for root in [&base, &dev] {
        fleet.write(root.join("t.sls"), sls);
    }

    call(&fleet, &["test.ping"]).returns(true);
    assert_eq!(call(&fleet, &["state.apply", "t"]).state("a")["name"], "base shared False");
    assert_eq!(
        call(&fleet, &["state.apply", "t", "saltenv=dev"]).state("a")["name"],
        "dev shared True"
    );
    call(&fleet, &["which.name"]).returns("base");
    call(&fleet, &["grains.get", "of_dev"]).returns("");

    fleet.write(base.join("top.sls"), "base: {'*': [t]}\ndev: {m1: [t]}");
    call(&fleet, &["which.name"]).returns("dev");
    call(&fleet, &["grains.get", "of_dev"]).returns(true);
}
