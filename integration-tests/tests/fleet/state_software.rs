//! The states of `archive`, `git`, `pip` and `virtualenv`.

use brine_integration_tests::harness::*;

#[test]
fn an_archive_of_each_kind_is_unpacked_once() {
    if !["xz", "python3"].into_iter().all(needs::program) {
        return;
    }
    let fleet = Fleet::start(1);
    fleet.shell("mkdir -p app/bin; echo 1 >app/bin/run; chmod 750 app/bin/run; ln -s bin/run app/go; ln app/bin/run app/twin");
    fleet.shell(
        "tar cf a.tar app; tar czf a.tgz ./app; tar cJf a.xz app; python3 -m zipfile -c a.zip app",
    );
    for name in ["tar", "tgz", "xz", "zip"] {
        fleet.converges(&format!("archive.extracted: [name: $W/{name}, source: $W/a.{name}]"));
        assert_eq!(
            fleet.shell(&format!("cd {name}/app; cat go twin; stat -c %a bin/run")),
            "1\n1\n750"
        );
    }

    let state = |sum: String| {
        format!(
            "archive.extracted: [name: $W/flat, source: $W/a.tar, options: --strip-components=1, source_hash: {sum}, source_hash_update: true]"
        )
    };
    fleet.converges(&state(fleet.shell("sha1sum a.tar | cut -c-40")));
    fleet.converges(&state(
        fleet.shell("echo 2 >app/bin/run; tar cf a.tar app; sha1sum a.tar | cut -c-40"),
    ));
    assert_eq!(fleet.read("w/flat/go"), "2\n");
    if needs::root() {
        fleet.shell("tar cf named.tar --owner=nobody:1234 app");
        fleet.converges("archive.extracted: [name: $W/named, source: $W/named.tar, group: daemon]");
        assert_eq!(
            fleet.shell("stat -c %U:%G named/app/bin named/app/twin | uniq"),
            "nobody:daemon"
        );
    }
    fleet.shell("tar cf loose.tar -C app .; echo junk >junk");
    fleet.refuses("archive.extracted: [name: $W/x, source: $W/loose.tar]", "enforce_toplevel");
    fleet.refuses("archive.extracted: [name: $W/x, source: $W/junk]", "cannot unpack");
}

#[test]
fn no_entry_of_an_archive_leaves_its_folder() {
    let fleet = Fleet::start(1);
    fleet.shell("mkdir outside a b b/l; echo x >f; echo x >b/l/f; ln -s ../outside a/l");
    fleet.shell("(cd a; tar cPf ../up.tar ../f); tar cPf absolute.tar $PWD/f; tar cf link.tar -C a l -C ../b l/f");
    let state = |name: &str| {
        format!("archive.extracted: [name: $W/in, source: $W/{name}.tar, enforce_toplevel: false]")
    };

    fleet.refuses(&state("up"), "would leave the folder");
    fleet.refuses(&state("absolute"), "would leave the folder");
    assert_eq!(fleet.apply_one(&state("link"))["result"], false);
    assert_eq!(fleet.shell("ls outside"), "");
}

#[test]
fn a_clone_follows_its_remote_and_loses_nothing_unless_forced() {
    if !needs::program("git") {
        return;
    }
    let fleet = Fleet::start(1);
    let commit = |repo: &str, text: &str| {
        fleet.shell(&format!("cd {repo}; echo {text} >f; git add f; git -c user.name=t -c user.email=t@example.com commit -qm {text}; git rev-parse HEAD"))
    };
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
}

#[test]
fn python_packages_are_installed_in_a_virtualenv_and_removed() {
    if needs::python().is_none() {
        return;
    }
    let fleet = Fleet::start(1);
    for (name, version) in [("one", 1), ("one", 2), ("two", 1)] {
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
    fleet.converges("pip.removed: [name: One, bin_env: $W/v]");
    assert_eq!(fleet.shell("v/bin/pip freeze"), "two==1");
    fleet.refuses(&format!("pip.installed: [name: three, bin_env: $W/v, {local}]"), "three");
}
