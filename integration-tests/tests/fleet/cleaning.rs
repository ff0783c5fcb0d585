//! `clean`, of `file.recurse` and `file.directory`.

use brine_integration_tests::harness::*;

/// Applies the states twice. The last, `it`, must clean in the first run, and nothing may change in the second.
#[track_caller]
fn files_after(fleet: &Fleet, sls: &str) -> String {
    let first = fleet.apply(sls, &[]).is("succeeded", true);
    assert!(first.state("it")["changes"]["removed"].is_array(), "{first:?}");
    let second = fleet.apply(sls, &[]).is("succeeded", true);
    for state in second["return"].as_object().unwrap().values() {
        assert_eq!(state["changes"], serde_json::json!({}), "{state}");
    }
    fleet.shell("cd t; find . -name .git -prune -print -o ! -type d -print | cut -c3- | LC_ALL=C sort | xargs")
}

#[test]
fn a_required_recurse_keeps_its_own_files_and_no_others() {
    let fleet = Fleet::start(1);
    for name in ["d1/a", "d1/sub/b", "d1/skipped", "d2/c"] {
        fleet.serve(name, "");
    }
    let recurse = "file.recurse: [name: $W/t, source: salt://d2,";
    let directory = "file.directory: [name: $W/t,";
    for (other, cleaner, left) in [
        ("$W/t", recurse, "a c sub/b"),
        ("$W/t/", directory, "a sub/b"),
        ("$W/t/sub", recurse, "c sub/a sub/sub/b"),
        ("$W/alias", directory, "a sub/b"),
        ("$W/t/sub/..", directory, "a sub/b"),
    ] {
        fleet.shell(
            "rm -rf t; mkdir -p t/sub; touch t/stale t/skipped t/sub/stale; ln -sfn t alias",
        );
        let sls = format!(
            "one: {{file.recurse: [name: {other}, source: salt://d1, exclude_pat: skipped]}}
it: {{{cleaner} clean: true, require: [file: one]]}}"
        );
        assert_eq!(files_after(&fleet, &sls), left, "{sls}");
    }

    fleet.serve("outer/t/inner", "");
    let sls = "one: {file.recurse: [name: $W, source: salt://outer]}
it: {file.directory: [name: $W/t, clean: true, require: [one]]}";
    assert_eq!(files_after(&fleet, sls), "inner");

    let sls = "one: {file.recurse: [name: $W/t, source: salt://gone, onlyif: 'false']}
it: {file.directory: [name: $W/t, clean: true, require: [one]]}";
    fleet.apply(sls, &[]).has_states("one passed over, it failed");
    assert_eq!(fleet.shell("ls t"), "inner");
}

#[test]
fn what_a_required_state_manages_is_kept_whatever_its_module() {
    if !needs::program("git") {
        return;
    }
    let fleet = Fleet::start(1);
    fleet.shell(
        "mkdir -p app repo; touch app/run repo/tracked; tar cf app.tar app
        cd repo; git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm t",
    );
    for (before, other, left) in [
        (
            "mkdir app; touch app/stale",
            "archive.extracted: [name: $W/t, source: $W/app.tar]",
            "app/run",
        ),
        (
            "",
            "archive.extracted: [name: $W/t/x, source: $W/app.tar, if_missing: $W/t/x/app]",
            "x/app/run",
        ),
        ("", "git.latest: [name: $W/repo, target: $W/t/clone]", "clone/.git clone/tracked"),
        (
            "git clone -q $PWD/../repo .",
            "git.latest: [name: $W/repo, target: $W/t]",
            ".git tracked",
        ),
        ("touch a.ini", "ini.options_present: [name: $W/t/a.ini, sections: {a: {b: c}}]", "a.ini"),
        ("", "cmd.run: [name: touch $W/t/made, creates: $W/t/made]", "made"),
        (
            "touch real; ln -s real link",
            "file.managed: [name: $W/t/link, contents: x]",
            "link real",
        ),
        ("mkdir data; touch data/own", "file.directory: [name: $W/t/data]", "data/own"),
        ("", "file.directory: [name: $W/t]", ""),
        ("", "file.copy: [name: $W/t, source: $W/app.tar, subdir: true]", "app.tar"),
    ] {
        fleet.shell(&format!("rm -rf t; mkdir t; cd t\n{before}\ntouch stale"));
        let sls = format!(
            "one: {{{other}}}\nit: {{file.directory: [name: $W/t, clean: true, require: [one]]}}"
        );
        assert_eq!(files_after(&fleet, &sls), left, "{other}");
    }
}

#[test]
fn an_entry_of_the_wrong_kind_is_replaced_unless_it_is_wanted() {
    let fleet = Fleet::start(1);
    for name in ["site/a/deep/f", "site/b", "site/c/f"] {
        fleet.serve(name, "new");
    }
    fleet.shell("mkdir -p t/b/old; touch t/a t/b/old/own.keep; ln -s nothing t/c");
    let state = |more| format!("file.recurse: [name: $W/t, source: salt://site, {more}]");
    fleet.refuses(&state("clean: false"), "exists and is not a directory");
    fleet.refuses(&state("clean: true, exclude_pat: '*.keep'"), "t/b is a directory");
    fleet.converges(&state("clean: true"));
    assert_eq!(fleet.shell("cat t/a/deep/f t/b t/c/f"), "newnewnew");
}

#[test]
fn recurse_keeps_the_version_control_folders_that_no_source_can_list() {
    let fleet = Fleet::start(1);
    fleet.serve("d/a", "");
    fleet.shell(
        "mkdir -p t/.git t/sub/CVS; touch t/.git/HEAD t/sub/CVS/Root t/sub/stale t/.gitignore",
    );
    let sls = "it: {file.recurse: [name: $W/t, source: salt://d, clean: true]}";
    assert_eq!(files_after(&fleet, sls), ".git a sub/CVS/Root");
    assert_eq!(fleet.shell("ls t/.git"), "HEAD");
}

#[test]
fn a_root_that_has_gone_is_not_taken_for_an_empty_one() {
    let mut fleet = Fleet::start(1);
    let roots = ["never-made", "current/tree"].map(|name| fleet.path("w").join(name));
    let [never_made, overlay] = roots.each_ref().map(|path| path.display());
    let base = fleet.path("master/srv/salt");
    let config = format!("file_roots: {{base: [{never_made}, {overlay}, {}]}}", base.display());
    fleet.write("master/master.d/roots.conf", &config);
    fleet.shell("mkdir -p v1/tree/d t; touch v1/tree/d/own t/stale; ln -s v1 current");
    fleet.serve("d/common", "");
    fleet.restart(MASTER);
    let sls = "it: {file.recurse: [name: $W/t, source: salt://d, clean: true]}";
    assert_eq!(files_after(&fleet, sls), "common own");

    fleet.shell("mv v1/tree v1/moved");
    fleet.apply(sls, &[]).is("failed", true).because("current/tree is gone");
    fleet.shell("mv v1 v2");
    fleet.restart(MASTER);
    fleet.apply(sls, &[]).is("failed", true).because("current leads nowhere");
    assert_eq!(fleet.shell("ls t | xargs"), "common own");
}

#[test]
fn an_excluded_folder_keeps_its_contents() {
    let fleet = Fleet::start(1);
    fleet.serve("d/a", "");
    for (cleaner, left) in [
        ("file.directory: [", "cache/deep/own"),
        ("file.recurse: [source: salt://d,", "a cache/deep/own"),
    ] {
        fleet.shell("mkdir -p t/cache/deep; touch t/cache/deep/own t/cache2");
        let sls = format!("it: {{{cleaner} name: $W/t, clean: true, exclude_pat: cache]}}");
        assert_eq!(files_after(&fleet, &sls), left);
    }
}
