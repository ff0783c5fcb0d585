//! The states of `git`, with real repositories in the sandbox.

use crate::sandbox::{Sandbox, TestMinion, needs};

const AUTHOR: &str = "-c user.name=t -c user.email=t@example.com";

/// Commits a file in a repository under `$W`, and returns the commit.
fn commit(sandbox: &Sandbox, repo: &str, file: &str, text: &str) -> String {
    sandbox.shell(&format!("cd {repo}; echo {text} >{file}; git add {file}; git {AUTHOR} commit -qm {text}; git rev-parse HEAD"))
}

#[test]
fn a_clone_follows_its_remote_and_loses_nothing_unless_forced() {
    if !needs::program("git") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.allow("git");
    let commit = |repo: &str, text: &str| commit(&sandbox, repo, "f", text);
    let state = |more: &str| format!("git.latest: [name: $W/origin, target: $W/clone, {more}]");
    sandbox.shell("git init -qb main origin");
    let first = commit("origin", "1");
    sandbox.shell("git -C origin tag v1");

    sandbox.converges(&state("rev: main"));
    let second = commit("origin", "2");
    assert_eq!(
        sandbox.converges(&state("rev: HEAD"))["changes"]["revision"],
        serde_json::json!({"old": first, "new": second})
    );
    commit("clone", "own");
    sandbox.refuses(&state("rev: main"), "not a fast-forward");
    assert_eq!(sandbox.read("w/clone/f"), "own\n");
    sandbox.converges(&state("rev: v1, force_reset: true"));
    sandbox.converges(&state(&format!("rev: '{second:.10}', branch: live")));
    assert_eq!(
        sandbox.shell("cat clone/f; git -C clone branch --show-current; mkdir full; touch full/x"),
        "2\nlive"
    );
    sandbox.refuses(&state("rev: nothing"), "No revision matching");
    sandbox.refuses("git.latest: [name: $W/origin, target: $W/full]", "force_clone");
    sandbox.converges("git.latest: [name: $W/origin, target: $W/full, rev: v1, force_clone: true]");
    sandbox.shell("git init -q empty");
    sandbox.converges("git.latest: [name: $W/origin, target: $W/empty, rev: main, branch: live]");
    assert_eq!(sandbox.shell("git -C empty rev-parse --abbrev-ref @{upstream}"), "origin/main");

    sandbox.converges("git.config_set: [name: user.name, value: '-a; $(b)', repo: $W/clone]");
    sandbox.converges("git.config_set: [name: own.list, multivar: [a.1, b, c], repo: $W/clone]");
    sandbox.refuses("git.config_unset: [name: own.list, repo: $W/clone]", "several values");
    sandbox.converges(
        "git.config_unset: [name: 'own\\..*', value_regex: '^[ab]', all: true, repo: $W/clone]",
    );
    assert_eq!(
        sandbox.shell("cd clone; git config user.name; git config --get-all own.list"),
        "-a; $(b)\nc"
    );
    sandbox.shell("printf '[two]\\nab = 1\\nk =\\nk = kept\\n' >>clone/.git/config");
    sandbox
        .converges("git.config_unset: [name: 'two.a|two.k', value_regex: '^1?$', repo: $W/clone]");
    assert_eq!(sandbox.shell("git -C clone config --get-regexp '^two'"), "two.ab 1\ntwo.k kept");
}

#[test]
fn a_rev_is_taken_as_written_and_an_annotated_tag_stands_for_its_commit() {
    if !needs::program("git") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.allow("git");
    sandbox.shell("git init -qb main origin");
    for version in ["3.1", "3.10"] {
        commit(&sandbox, "origin", "f", version);
        sandbox.shell(&format!("git -C origin {AUTHOR} tag -am release {version}"));
    }
    commit(&sandbox, "origin", "f", "later");
    let own_hash = sandbox.shell("git -C origin rev-parse 3.10");
    let state = |target: &str, rev: &str| {
        format!("git.latest: [name: $W/origin, target: $W/{target}, rev: {rev}]")
    };

    let revs = [
        "3.10".into(),
        "refs/tags/3.10".into(),
        format!("'{own_hash}'"),
        format!("'{own_hash:.10}'"),
    ];
    for (number, rev) in revs.iter().enumerate() {
        sandbox.converges(&state(&format!("clone{number}"), rev));
        assert_eq!(sandbox.read(&format!("w/clone{number}/f")), "3.10\n", "{rev}");
    }
    let (origin, target) = (sandbox.path("w/origin"), sandbox.path("w/single"));
    let target = format!("target={}", target.display());
    sandbox.call(&["state.single", "git.latest", origin.to_str().unwrap(), &target, "rev=3.10"]);
    assert_eq!(sandbox.read("w/single/f"), "3.10\n");

    let sls = format!("it:\n  {}", state("pillar", "{{ pillar.v }}"));
    let run = sandbox.apply(&sls, &["pillar={v: 3.10}"]).has_states("it failed");
    assert!(run.state("it")["comment"].as_str().unwrap().contains("Put quotes around"));
    sandbox.apply(&sls, &["pillar={v: '3.1'}"]).has_states("it changed");
    assert_eq!(sandbox.read("w/pillar/f"), "3.1\n");
    sandbox.apply(&sls, &["pillar={v: '3.10'}"]).has_states("it changed");
    assert_eq!(sandbox.read("w/pillar/f"), "3.10\n");
}

#[test]
fn an_update_is_called_forced_just_when_it_loses_something() {
    if !needs::program("git") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.allow("git");
    let state = "git.latest: [name: $W/origin, target: $W/clone, force_reset: remote-changes]";
    let is_forced = || sandbox.converges(state)["changes"]["forced update"] == true;
    let is_foreseen = || {
        let run = sandbox.apply(&format!("it:\n  {state}"), &["test=True"]);
        run.state("it")["changes"]["forced update"] == true
    };
    sandbox.shell("git init -qb main origin");
    commit(&sandbox, "origin", "f", "1");
    assert!(!is_forced());

    commit(&sandbox, "origin", "f", "2");
    sandbox.shell("echo mine >clone/untracked");
    assert!(!is_foreseen() && !is_forced());

    commit(&sandbox, "clone", "f", "own");
    commit(&sandbox, "origin", "f", "3");
    assert!(is_foreseen() && is_forced());

    sandbox.shell("echo edited >clone/f");
    commit(&sandbox, "origin", "g", "4");
    assert!(is_foreseen() && is_forced());

    commit(&sandbox, "origin", "untracked", "5");
    assert!(is_forced());

    sandbox.shell("mkdir clone/folder; echo mine >clone/folder/own");
    commit(&sandbox, "origin", "folder", "6");
    assert!(is_forced());
}

#[test]
fn work_that_only_the_host_has_outlives_a_switch_and_a_clone_that_fails() {
    if !needs::program("git") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.allow("git");
    sandbox.shell("git init -qb main origin");
    commit(&sandbox, "origin", "f", "1");
    sandbox.shell("git clone -q origin clone; git -C clone checkout -q --detach");
    let loose = commit(&sandbox, "clone", "f", "own");
    let state = "git.latest: [name: $W/origin, target: $W/clone, rev: main, branch: main";
    let result = sandbox.apply_one(&format!("{state}]"));
    assert!(result["comment"].as_str().unwrap().contains("on no branch"), "{result}");
    assert_eq!(sandbox.shell("git -C clone rev-parse HEAD"), loose);
    let forced = sandbox.converges(&format!("{state}, force_checkout: true]"));
    assert_eq!(forced["changes"]["forced update"], true);

    sandbox.shell("mkdir full; touch full/own");
    let state = format!(
        "it: {{git.latest: [name: $W/origin, target: $W/full, force_clone: true, rev: {loose}]}}"
    );
    sandbox.apply(&state, &[]).has_states("it failed");
    assert_eq!(sandbox.shell("ls -A full"), "own");
}

#[test]
fn an_edit_inside_a_submodule_is_no_change_in_every_run() {
    if !needs::program("git") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.allow("git");
    let git = "git -c protocol.file.allow=always";
    sandbox.shell("git init -qb main origin; git init -qb main part");
    commit(&sandbox, "part", "f", "1");
    sandbox.shell(&format!("{git} -C origin submodule -q add $PWD/part"));
    commit(&sandbox, "origin", "f", "1");
    sandbox.shell(&format!(
        "{git} clone -q --recurse-submodules $PWD/origin clone; echo 2 >clone/part/f"
    ));
    let sls = "it: {git.latest: [name: $W/origin, target: $W/clone, force_reset: true]}";
    sandbox.apply(sls, &[]).has_states("it clean");
}
