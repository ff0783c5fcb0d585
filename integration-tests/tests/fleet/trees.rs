//! State trees, compiled through a master and by `brine lint`.

use brine_integration_tests::harness::*;
use serde_json::json;

#[test]
fn a_minion_compiles_the_masters_tree_with_its_nodegroups_and_modules() {
    let fleet = Fleet::start_with(2, "nodegroups: {front: m1}");
    fleet.serve("top.sls", "base:\n  front:\n    - match: nodegroup\n    - web\n");
    fleet.serve("_modules/app", "#!/bin/sh\necho 7");
    fleet.serve("web/init.sls", "id:\n  test.nop:\n    - v: {{ [salt.app.count(), salt['cmd.run']('echo a | b'), salt['cmd.retcode']('false'), pillar.get('k')] | json }}\n");

    fleet.call(&["m1", "state.show_top"]).returns(json!({"base": ["web"]}));
    fleet.call(&["m2", "state.show_lowstate"]).returns(json!([]));
    let run = fleet.call(&["m1", "state.show_lowstate", "pillar={k: given}"]).is("succeeded", true);
    assert_eq!(run["return"][0]["v"], json!([7, "a | b", 1, "given"]));
    fleet.serve("web/init.sls", "id: test.succeed_with_changes");
    fleet.call(&["m1", "state.highstate"]).is("succeeded", true).has_states("id changed");
    fleet.call(&["m1", "state.show_sls", "wbe"]).is("failed", true).because("did you mean `web`?");
}

#[test]
fn lint_reports_what_is_wrong_or_lacking_and_runs_nothing() {
    let fleet = Fleet::new("");
    let (tree, witness) = (fleet.file_root(), fleet.path("witness"));
    fleet.serve(
        "good.sls",
        &format!(
            "{{% do salt['cmd.run']('touch {}') %}}\n{{{{ pillar.name }}}}: pkg.installed\n",
            witness.display()
        ),
    );
    let pillar = fleet.write("pillar.yaml", "name: vim\n");
    let lint = || fleet.brine(&["lint", tree.to_str().unwrap(), "--pillar-file", &pillar]);
    assert!(lint().exits(0).stdout.contains("stand-in result: cmd.run."));
    assert!(!witness.exists());

    fleet.serve("bad.sls", "\n{{ salt['dig.A']('x') }}\n");
    fleet.serve("top.sls", "base: {'db*': [nope]}\ndev: {'*': [elsewhere]}");
    let report = lint().exits(1).stdout;
    for part in ["bad.sls:2: ", "function dig.A: ", "no SLS `nope`", "2 problems in 2 SLS files"] {
        assert!(report.contains(part), "{part}: {report}");
    }
}

#[test]
fn lint_finds_a_listen_to_a_missing_state_in_the_sls_that_it_is_given() {
    let fleet = Fleet::new("");
    fleet.serve("t.sls", "it: {test.nop: [listen: [file: nothing]]}");
    let lint = fleet.brine(&["lint", fleet.file_root().to_str().unwrap(), "t"]).exits(1);
    assert!(lint.stdout.contains("there is no such state"), "{}", lint.stdout);
}

#[test]
fn lint_names_each_feature_of_a_salt_config_that_brine_lacks() {
    let fleet = Fleet::new("");
    std::fs::create_dir(fleet.path("salt")).unwrap();
    fleet.write(
        "salt/master",
        "gitfs_remotes: [x]\nreactor: [a: b]\next_pillar: [vault: x]\nrenderer: jinja|yaml\n",
    );
    fleet.write("salt/minion", "beacons: {load: []}\n");
    let report = fleet.brine(&["lint", fleet.path("salt").to_str().unwrap()]).exits(1).stdout;
    for part in [
        "master:1: Brine does not support `gitfs_remotes`",
        "`reactor`",
        "`vault`",
        "`beacons`",
        "4 problems",
    ] {
        assert!(report.contains(part), "{part}: {report}");
    }
}

#[test]
fn each_environment_has_its_own_files_top_and_pillar() {
    let roots = tempfile::tempdir().unwrap();
    let root = roots.path().display();
    for (path, text) in [
        ("base/top.sls", "base: {'*': [a]}"),
        ("base/a.sls", "include: [dev: b]\na-{{ saltenv }}: test.nop"),
        ("dev/top.sls", "dev: {'*': [c]}\nbase: {'*': [ignored]}"),
        ("dev/b.sls", "b-{{ saltenv }}: test.nop"),
        ("dev/c.sls", "c-{{ pillar.stage }}: test.nop"),
        ("p1/top.sls", "base: {'*': [p]}"),
        ("p1/p.sls", "stage: one"),
        ("p2/top.sls", "dev: {'*': [p]}"),
        ("p2/p.sls", "stage: two"),
    ] {
        std::fs::create_dir_all(roots.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(roots.path().join(path), text).unwrap();
    }
    let fleet = Fleet::start_with(
        1,
        &format!(
            "file_roots: {{base: [{root}/base], dev: [{root}/dev]}}\npillar_roots: {{base: [{root}/p1], dev: [{root}/p2]}}"
        ),
    );
    let ids = |more: &[&str]| {
        let run =
            fleet.call(&[&["m1", "state.show_lowstate"], more].concat()).is("succeeded", true);
        json!(
            run["return"]
                .as_array()
                .unwrap()
                .iter()
                .map(|chunk| &chunk["__id__"])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(ids(&[]), json!(["b-dev", "a-base", "c-two"]));
    assert_eq!(ids(&["saltenv=dev", "pillarenv=base"]), json!(["c-one"]));
    fleet
        .call(&["m1", "state.show_sls", "a", "saltenv=prod"])
        .is("failed", true)
        .because("no environment prod");
    fleet.configure_minion("m1", "saltenv: dev");
    assert_eq!(ids(&[]), json!(["c-two"]));
}
