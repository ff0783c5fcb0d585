//! The argument `clean` of `file.recurse` and `file.directory`.

use crate::sandbox::{Sandbox, TestMinion, needs};

#[test]
fn a_required_recurse_keeps_its_own_files_and_no_others() {
    let sandbox = Sandbox::new();
    for name in ["d1/a", "d1/sub/b", "d1/skipped", "d2/c"] {
        sandbox.serve(name, "");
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
        sandbox.shell(
            "rm -rf t; mkdir -p t/sub; touch t/stale t/skipped t/sub/stale; ln -sfn t alias",
        );
        let sls = format!(
            "one: {{file.recurse: [name: {other}, source: salt://d1, exclude_pat: skipped]}}
it: {{{cleaner} clean: true, require: [file: one]]}}"
        );
        assert_eq!(sandbox.files_after_cleaning(&sls), left, "{sls}");
    }

    sandbox.serve("outer/t/inner", "");
    let sls = "one: {file.recurse: [name: $W, source: salt://outer]}
it: {file.directory: [name: $W/t, clean: true, require: [one]]}";
    assert_eq!(sandbox.files_after_cleaning(sls), "inner");

    let sls = "one: {file.recurse: [name: $W/t, source: salt://gone, onlyif: 'false']}
it: {file.directory: [name: $W/t, clean: true, require: [one]]}";
    sandbox.apply(sls, &[]).has_states("one passed over, it failed");
    assert_eq!(sandbox.shell("ls t"), "inner");
}

#[test]
fn what_a_required_state_manages_is_kept_whatever_its_module() {
    if !needs::program("git") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.allow("git");
    sandbox.shell(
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
        sandbox.shell(&format!("rm -rf t; mkdir t; cd t\n{before}\ntouch stale"));
        let sls = format!(
            "one: {{{other}}}\nit: {{file.directory: [name: $W/t, clean: true, require: [one]]}}"
        );
        assert_eq!(sandbox.files_after_cleaning(&sls), left, "{other}");
    }
}

#[test]
fn an_entry_of_the_wrong_kind_is_replaced_unless_it_is_wanted() {
    let sandbox = Sandbox::new();
    for name in ["site/a/deep/f", "site/b", "site/c/f"] {
        sandbox.serve(name, "new");
    }
    sandbox.shell("mkdir -p t/b/old; touch t/a t/b/old/own.keep; ln -s nothing t/c");
    let state = |more| format!("file.recurse: [name: $W/t, source: salt://site, {more}]");
    sandbox.refuses(&state("clean: false"), "exists and is not a directory");
    sandbox.refuses(&state("clean: true, exclude_pat: '*.keep'"), "t/b is a directory");
    sandbox.converges(&state("clean: true"));
    assert_eq!(sandbox.shell("cat t/a/deep/f t/b t/c/f"), "newnewnew");
}

#[test]
fn recurse_keeps_the_version_control_folders_that_no_source_can_list() {
    let sandbox = Sandbox::new();
    sandbox.serve("d/a", "");
    sandbox.shell(
        "mkdir -p t/.git t/sub/CVS; touch t/.git/HEAD t/sub/CVS/Root t/sub/stale t/.gitignore",
    );
    let sls = "it: {file.recurse: [name: $W/t, source: salt://d, clean: true]}";
    assert_eq!(sandbox.files_after_cleaning(sls), ".git a sub/CVS/Root");
    assert_eq!(sandbox.shell("ls t/.git"), "HEAD");
}

#[test]
fn an_excluded_folder_keeps_its_contents() {
    let sandbox = Sandbox::new();
    sandbox.serve("d/a", "");
    for (cleaner, left) in [
        ("file.directory: [", "cache/deep/own"),
        ("file.recurse: [source: salt://d,", "a cache/deep/own"),
    ] {
        sandbox.shell("mkdir -p t/cache/deep; touch t/cache/deep/own t/cache2");
        let sls = format!("it: {{{cleaner} name: $W/t, clean: true, exclude_pat: cache]}}");
        assert_eq!(sandbox.files_after_cleaning(&sls), left);
    }
}
