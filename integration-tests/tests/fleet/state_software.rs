//! The states of `git`, `pip`, `virtualenv` and `ssh_known_hosts`.

use brine_integration_tests::harness::*;

const AUTHOR: &str = "-c user.name=t -c user.email=t@example.com";

#[test]
fn a_clone_follows_its_remote_and_loses_nothing_unless_forced() {
    if !needs::program("git") {
        return;
    }
    let fleet = Fleet::start(1);
    let commit = |repo: &str, text: &str| commit(&fleet, repo, "f", text);
    let state = |more: &str| format!("git.latest: [name: $W/origin, target: $W/clone, {more}]");
    fleet.shell("git init -qb main origin");
    let first = commit("origin", "1");
    fleet.shell("git -C origin tag v1");

    fleet.converges(&state("rev: main"));
    let second = commit("origin", "2");
    assert_eq!(
        fleet.converges(&state("rev: HEAD"))["changes"]["revision"],
        serde_json::json!({"old": first, "new": second})
    );
    commit("clone", "own");
    fleet.refuses(&state("rev: main"), "not a fast-forward");
    assert_eq!(fleet.read("w/clone/f"), "own\n");
    fleet.converges(&state("rev: v1, force_reset: true"));
    fleet.converges(&state(&format!("rev: '{second:.10}', branch: live")));
    assert_eq!(
        fleet.shell("cat clone/f; git -C clone branch --show-current; mkdir full; touch full/x"),
        "2\nlive"
    );
    fleet.refuses(&state("rev: nothing"), "No revision matching");
    fleet.refuses("git.latest: [name: $W/origin, target: $W/full]", "force_clone");
    fleet.converges("git.latest: [name: $W/origin, target: $W/full, rev: v1, force_clone: true]");
    fleet.shell("git init -q empty");
    fleet.converges("git.latest: [name: $W/origin, target: $W/empty, rev: main, branch: live]");
    assert_eq!(fleet.shell("git -C empty rev-parse --abbrev-ref @{upstream}"), "origin/main");

    fleet.converges("git.config_set: [name: user.name, value: '-a; $(b)', repo: $W/clone]");
    fleet.converges("git.config_set: [name: own.list, multivar: [a.1, b, c], repo: $W/clone]");
    fleet.refuses("git.config_unset: [name: own.list, repo: $W/clone]", "several values");
    fleet.converges(
        "git.config_unset: [name: 'own\\..*', value_regex: '^[ab]', all: true, repo: $W/clone]",
    );
    assert_eq!(
        fleet.shell("cd clone; git config user.name; git config --get-all own.list"),
        "-a; $(b)\nc"
    );
    fleet.shell("printf '[two]\\nab = 1\\nk =\\nk = kept\\n' >>clone/.git/config");
    fleet.converges("git.config_unset: [name: 'two.a|two.k', value_regex: '^1?$', repo: $W/clone]");
    assert_eq!(fleet.shell("git -C clone config --get-regexp '^two'"), "two.ab 1\ntwo.k kept");
}

/// Commits a file in a repository under `$W`, and returns the commit.
fn commit(fleet: &Fleet, repo: &str, file: &str, text: &str) -> String {
    fleet.shell(&format!("cd {repo}; echo {text} >{file}; git add {file}; git {AUTHOR} commit -qm {text}; git rev-parse HEAD"))
}

#[test]
fn a_rev_is_taken_as_written_and_an_annotated_tag_stands_for_its_commit() {
    if !needs::program("git") {
        return;
    }
    let fleet = Fleet::start(1);
    fleet.shell("git init -qb main origin");
    for version in ["3.1", "3.10"] {
        commit(&fleet, "origin", "f", version);
        fleet.shell(&format!("git -C origin {AUTHOR} tag -am release {version}"));
    }
    commit(&fleet, "origin", "f", "later");
    let own_hash = fleet.shell("git -C origin rev-parse 3.10");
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
        fleet.converges(&state(&format!("clone{number}"), rev));
        assert_eq!(fleet.read(&format!("w/clone{number}/f")), "3.10\n", "{rev}");
    }
    let (origin, target) = (fleet.path("w/origin"), fleet.path("w/single"));
    let target = format!("target={}", target.display());
    fleet.call(&[
        "m1",
        "state.single",
        "git.latest",
        origin.to_str().unwrap(),
        &target,
        "rev=3.10",
    ]);
    assert_eq!(fleet.read("w/single/f"), "3.10\n");

    let sls = format!("it:\n  {}", state("pillar", "{{ pillar.v }}"));
    let run = fleet.apply(&sls, &["pillar={v: 3.10}"]).has_states("it failed");
    assert!(run.state("it")["comment"].as_str().unwrap().contains("Put quotes around"));
    fleet.apply(&sls, &["pillar={v: '3.1'}"]).has_states("it changed");
    assert_eq!(fleet.read("w/pillar/f"), "3.1\n");
    fleet.apply(&sls, &["pillar={v: '3.10'}"]).has_states("it changed");
    assert_eq!(fleet.read("w/pillar/f"), "3.10\n");
}

#[test]
fn an_update_is_called_forced_just_when_it_loses_something() {
    if !needs::program("git") {
        return;
    }
    let fleet = Fleet::start(1);
    let state = "git.latest: [name: $W/origin, target: $W/clone, force_reset: remote-changes]";
    let is_forced = || fleet.converges(state)["changes"]["forced update"] == true;
    let is_foreseen = || {
        let run = fleet.apply(&format!("it:\n  {state}"), &["test=True"]);
        run.state("it")["changes"]["forced update"] == true
    };
    fleet.shell("git init -qb main origin");
    commit(&fleet, "origin", "f", "1");
    assert!(!is_forced());

    commit(&fleet, "origin", "f", "2");
    fleet.shell("echo mine >clone/untracked");
    assert!(!is_foreseen() && !is_forced());

    commit(&fleet, "clone", "f", "own");
    commit(&fleet, "origin", "f", "3");
    assert!(is_foreseen() && is_forced());

    fleet.shell("echo edited >clone/f");
    commit(&fleet, "origin", "g", "4");
    assert!(is_foreseen() && is_forced());

    commit(&fleet, "origin", "untracked", "5");
    assert!(is_forced());

    fleet.shell("mkdir clone/folder; echo mine >clone/folder/own");
    commit(&fleet, "origin", "folder", "6");
    assert!(is_forced());
}

#[test]
fn work_that_only_the_host_has_outlives_a_switch_and_a_clone_that_fails() {
    if !needs::program("git") {
        return;
    }
    let fleet = Fleet::start(1);
    fleet.shell("git init -qb main origin");
    commit(&fleet, "origin", "f", "1");
    fleet.shell("git clone -q origin clone; git -C clone checkout -q --detach");
    let loose = commit(&fleet, "clone", "f", "own");
    let state = "git.latest: [name: $W/origin, target: $W/clone, rev: main, branch: main";
    let result = fleet.apply_one(&format!("{state}]"));
    assert!(result["comment"].as_str().unwrap().contains("on no branch"), "{result}");
    assert_eq!(fleet.shell("git -C clone rev-parse HEAD"), loose);
    let forced = fleet.converges(&format!("{state}, force_checkout: true]"));
    assert_eq!(forced["changes"]["forced update"], true);

    fleet.shell("mkdir full; touch full/own");
    let state = format!(
        "it: {{git.latest: [name: $W/origin, target: $W/full, force_clone: true, rev: {loose}]}}"
    );
    fleet.apply(&state, &[]).has_states("it failed");
    assert_eq!(fleet.shell("ls -A full"), "own");
}

#[test]
fn an_edit_inside_a_submodule_is_no_change_in_every_run() {
    if !needs::program("git") {
        return;
    }
    let fleet = Fleet::start(1);
    let git = "git -c protocol.file.allow=always";
    fleet.shell("git init -qb main origin; git init -qb main part");
    commit(&fleet, "part", "f", "1");
    fleet.shell(&format!("{git} -C origin submodule -q add $PWD/part"));
    commit(&fleet, "origin", "f", "1");
    fleet.shell(&format!(
        "{git} clone -q --recurse-submodules $PWD/origin clone; echo 2 >clone/part/f"
    ));
    let sls = "it: {git.latest: [name: $W/origin, target: $W/clone, force_reset: true]}";
    fleet.apply(sls, &[]).has_states("it clean");
}

#[test]
fn python_packages_are_installed_in_a_virtualenv_and_removed() {
    if needs::python().is_none() {
        return;
    }
    let fleet = Fleet::start(1);
    for (name, version) in
        [("one", "1"), ("one", "2"), ("two", "1"), ("real", "3.1"), ("real", "3.10")]
    {
        let info = format!("w/build/{name}-{version}.dist-info");
        fleet.write(
            format!("{info}/METADATA"),
            &format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"),
        );
        fleet.write(
            format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        fleet.write(format!("{info}/RECORD"), "");
        fleet.shell(&format!(
            "cd build; python3 -m zipfile -c ../{name}-{version}-py3-none-any.whl *; rm -r *"
        ));
    }
    fleet.serve("requirements.txt", "two\n");
    let (python, local) = (
        fleet.shell("python3 -c 'import sys; print(sys.executable)'"),
        "no_index: true, find_links: $W",
    );

    fleet.converges(&format!(
        "virtualenv.managed: [name: $W/v, python: {python}, pip_pkgs: [one==1], {local}]"
    ));
    let result = fleet.converges(&format!("pip.installed: [name: one>=2, bin_env: $W/v, {local}]"));
    assert_eq!(result["changes"], serde_json::json!({"one==2": "Installed"}));
    fleet.converges(&format!(
        "pip.installed: [requirements: salt://requirements.txt, bin_env: $W/v, {local}]"
    ));
    let others = "a: {pip.removed: [name: one==1, bin_env: $W/v]}
b: {pip.removed: [name: one<2, bin_env: $W/v]}";
    fleet.apply(others, &[]).has_states("a clean, b clean");
    fleet.converges("pip.removed: [name: One>=2, bin_env: $W/v]");
    assert_eq!(fleet.shell("v/bin/pip freeze"), "two==1");
    let sls = format!(
        "it: {{pip.installed: [name: 'real=={{{{ pillar.v }}}}', bin_env: $W/v, {local}]}}"
    );
    let run = fleet.apply(&sls, &["pillar={v: 3.10}"]).has_states("it failed");
    assert!(run.state("it")["comment"].as_str().unwrap().contains("Put quotes around"));
    let elsewhere = "env_vars: {PIP_TARGET: $W/elsewhere}";
    let result = fleet
        .apply_one(&format!("pip.installed: [name: one, bin_env: $W/v, {local}, {elsewhere}]"));
    assert_eq!(result["comment"], "pip has succeeded, yet it does not list these: one==2.");
    fleet.refuses(&format!("pip.installed: [name: three, bin_env: $W/v, {local}]"), "three");
}

#[test]
fn ssh_finds_each_name_of_a_known_host_and_other_names_stay() {
    if !needs::program("ssh-keygen") {
        return;
    }
    let fleet = Fleet::start(1);
    let [old, new] = ["old", "new"].map(|name| {
        fleet.shell(&format!("ssh-keygen -qt ed25519 -N '' -f {name}; cut -d' ' -f2 {name}.pub"))
    });
    let keys_of = |name: &str| {
        fleet.shell(&format!("ssh-keygen -qF '{name}' -f hosts | cut -d' ' -f3 | tr -d '\\r'"))
    };
    let others = format!("# Ours\r\n@revoked b ssh-ed25519 {old}\r\n");
    fleet.write("w/hosts", &format!("{others}b,c,d ssh-ed25519 {old}\r\n"));
    let present = |name: &str| {
        fleet.converges(&format!(
            "ssh_known_hosts.present: [name: {name}, key: '{new}', config: $W/hosts]"
        ))
    };

    present("Git.Example.com");
    present("'a,C'");
    present("'E,f', port: 2222");
    for name in ["git.example.com", "a", "c", "[e]:2222", "[f]:2222"] {
        assert_eq!(keys_of(name), new, "{name}");
    }
    assert_eq!(fleet.read("w/hosts").matches("|1|").count(), 5);

    for name in ["'GIT.example.com,a,c,d'", "'e,f', port: 2222"] {
        fleet.converges(&format!("ssh_known_hosts.absent: [name: {name}, config: $W/hosts]"));
    }
    assert_eq!(fleet.read("w/hosts"), format!("{others}b ssh-ed25519 {old}\r\n"));
}
