//! `salt://`

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use brine_integration_tests::harness::*;
use serde_json::json;

#[test]
fn files_are_listed_and_fetched_by_environment_and_an_earlier_root_wins() {
    let mut fleet = Fleet::new("");
    let dir = fleet.dir().display().to_string();
    fleet.write(
        "master/master.d/roots.conf",
        &format!("file_roots: {{base: [{dir}/one, {dir}/none, {dir}/two], dev: [{dir}/two]}}"),
    );
    for (name, text) in [("one/a", "first"), ("two/a", "second"), ("two/app/conf/b", "b")] {
        fleet.write(name, text);
    }
    symlink("../..", fleet.path("two/app/conf/loop")).unwrap();
    symlink("app/conf/b", fleet.path("two/link")).unwrap();
    fleet.start_service(MASTER);
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    let call = |arguments: &[&str]| fleet.call(&[&["m1"], arguments].concat());
    call(&["cp.list_master"]).returns(json!(["a", "app/conf/b", "app/conf/loop", "link"]));
    call(&["cp.list_master", "prefix=app/co"]).returns(json!(["app/conf/b", "app/conf/loop"]));
    call(&["cp.list_master_dirs", "dev"]).returns(json!(["app", "app/conf"]));
    call(&["cp.list_master", "prod"]).is("failed", true).because("no environment prod");

    let got = fleet.write("got", "old");
    fs::set_permissions(&got, fs::Permissions::from_mode(0o640)).unwrap();
    for (url, text) in
        [("salt://a", "first"), ("salt://a?saltenv=dev", "second"), ("salt://link", "b")]
    {
        call(&["cp.get_file", url, &got]).returns(&*got);
        assert_eq!(
            (fleet.read("got"), fs::metadata(&got).unwrap().mode() & 0o777),
            (text.into(), 0o640)
        );
    }
    call(&["cp.get_file", "salt://none", &got]).is("failed", true).because("no file salt://none");
    call(&["cp.get_file", "salt://a", &format!("{dir}/new/")])
        .is("failed", true)
        .because("makedirs=True");
    call(&["cp.get_file", "salt://a", &format!("{dir}/new/"), "makedirs=True"])
        .returns(format!("{dir}/new/a"));
}

#[test]
fn no_path_leaves_its_root() {
    let fleet = Fleet::start(1);
    let (secret, root) = (fleet.write("secret/key", "secret"), fleet.file_root());
    fleet.serve("a/b", "");
    symlink(&secret, root.join("absolute")).unwrap();
    symlink("../../../secret", root.join("relative")).unwrap();
    nix::unistd::mkfifo(&root.join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for path in [
        "../../../secret/key",
        "a/../../../../secret/key",
        "absolute",
        "relative/key",
        &secret,
        "fifo",
        "a",
        "",
    ] {
        fleet.call(&["m1", "cp.cache_file", &format!("salt://{path}")]).is("failed", true);
    }
    fleet.call(&["m1", "cp.cache_file", "salt://absolute"]).because("leads out of its root");
    fleet.call(&["m1", "cp.list_master"]).because("relative: it leads out of its root");
    fs::remove_file(root.join("relative")).unwrap();
    fleet.call(&["m1", "cp.list_master"]).returns(json!(["a/b", "absolute", "fifo"]));
    fleet.call(&["m1", "cp.list_master", "prefix=../"]).returns(json!([]));
}

#[test]
fn version_control_folders_are_never_served() {
    let fleet = Fleet::start(1);
    for name in [".git/config", "app/.git", "app/.svn/entries", "app/.hg/hgrc", "app/CVS/Root"] {
        fleet.serve(name, "password");
    }
    fleet.serve("app/.gitignore", "");
    let root = fleet.file_root();
    symlink(".git", root.join("folder")).unwrap();
    symlink(root.join(".git/config"), root.join("file")).unwrap();
    symlink(".", root.join("self")).unwrap();
    for path in [
        ".git/config",
        "./.git//config",
        "app/../.git/config",
        "|.git/config",
        "/.git/config",
        "app/.git",
        "app/.svn/entries",
        "folder/config",
        "file",
        "self/.git/config",
    ] {
        fleet.call(&["m1", "cp.cache_file", &format!("salt://{path}")]).because("no file");
    }
    fleet.call(&["m1", "cp.list_master"]).returns(json!([
        "app/.gitignore",
        "file",
        "folder",
        "self"
    ]));
    fleet.call(&["m1", "cp.list_master_dirs"]).returns(json!(["app"]));
    for prefix in [".git/c", "folder/c", "self/.git/c"] {
        fleet.call(&["m1", "cp.list_master", &format!("prefix={prefix}")]).returns(json!([]));
    }
    fleet.apply("{% import_text '.git/config' as text %}", &[]).because("Nothing was applied");
    fleet.refuses("file.recurse: [name: $W/to, source: salt://.git]", "no folder");
    fleet.converges("file.recurse: [name: $W/to, source: salt://app]");
    assert_eq!(fleet.shell("ls -A to"), ".gitignore");
}

#[test]
fn ignored_files_are_neither_listed_nor_served() {
    let config =
        "file_ignore_glob: ['*.swp', '*/private/*', 'top-*']\nfile_ignore_regex: '/notes($|/)'";
    let fleet = Fleet::start_with(1, config);
    let hidden = ["app/.a.swp", "app/private/key", "top-secret", "notes/a", "app/notes"];
    for name in hidden.iter().chain(&["app/a", "app/notes.txt", "app/top-x"]) {
        fleet.serve(name, "");
    }
    let served = json!(["app/a", "app/notes.txt", "app/top-x"]);
    fleet.call(&["m1", "cp.list_master"]).returns(served.clone());
    for path in hidden.iter().chain(&["app/../top-secret", "app/.a.swp/."]) {
        fleet.call(&["m1", "cp.cache_file", &format!("salt://{path}")]).because("no file");
    }

    let roots = format!("file_roots: {{base: [{}]}}", fleet.file_root().display());
    fleet.configure_minion("m2", &format!("{config}\n{roots}"));
    let mut local = fleet.cli(&["call", "--local", "--out=json", "cp.list_master", "-c"]);
    let printed = Background::start(local.arg(fleet.path("m2"))).finish().exits(0).stdout;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap()["local"], served);
    fleet.converges("file.recurse: [name: $W/to, source: salt://app]");
    assert_eq!(fleet.shell("ls -A to | xargs"), "a notes.txt top-x");
}

#[test]
fn a_folder_that_the_master_cannot_read_fails_those_who_need_it_and_no_others() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::new("");
    // Without these capabilities, root is bound by a folder's mode as any user is.
    let mut master = std::process::Command::new("setpriv");
    master.arg("--bounding-set=-dac_override,-dac_read_search").arg(binary());
    master.args(["master", "-c"]).arg(fleet.path(MASTER));
    fleet.adopt(MASTER, Background::start(&mut master));
    fleet.service(MASTER).wait_for("listening");
    fleet.add_minions(1);
    for name in ["site/sub/a", "site/b", "sit/c"] {
        fleet.serve(name, "");
    }
    fleet.write("master/srv/pillar/top.sls", "base: {'*': ['users.*']}");
    fleet.write("master/srv/pillar/users/a.sls", "a: 1");
    fleet.write("master/srv/pillar/users/more/b.sls", "b: 2");
    fleet.shell("mkdir -m 0 ../master/srv/pillar/lost+found");
    let state = "file.recurse: [name: $W/site, source: salt://site, clean: true]";
    fleet.converges(state);

    for mode in ["000", "444", "111"] {
        fleet.shell(&format!("chmod {mode} ../master/srv/salt/site/sub"));
        fleet.refuses(state, "site/sub");
        fleet.call(&["m1", "cp.list_master"]).because("Permission denied");
    }
    fleet.converges("file.recurse: [name: $W/other, source: salt://sit]");
    fleet.call(&["m1", "pillar.item", "a", "b", "unmask=True"]).returns(json!({"a": 1, "b": 2}));
    fleet.shell("chmod 0 ../master/srv/pillar/users/more");
    fleet.call(&["m1", "pillar.items"]).because("users/more: Permission denied");
}

#[test]
fn a_run_looks_through_the_cache_once_however_many_files_it_fetches() {
    let fleet = Fleet::start(1);
    for name in ["one/a", "two/b"] {
        fleet.serve(name, "");
    }
    let cache = fleet.data_dir("m1").join("cache/files").display().to_string();
    let unused = |name| format!("mkdir -p {cache}/{name}; touch -d '31 days ago' {cache}/{name}");
    fleet.shell(&unused("unused-before"));
    let sls = format!(
        "one: {{file.recurse: [name: $W/one, source: salt://one]}}
age: {{cmd.run: [name: \"{}\"]}}
two: {{file.recurse: [name: $W/two, source: salt://two]}}",
        unused("unused-after")
    );
    fleet.apply(&sls, &[]).has_states("one changed, age changed, two changed");
    assert_eq!(fleet.shell(&format!("ls {cache} | grep unused")), "unused-after");
}

#[test]
fn a_file_travels_once_until_it_changes_and_a_damaged_cache_is_mended() {
    let mut fleet = Fleet::start(0);
    let proxy = fleet.add_proxied("m1");
    let fetch = || {
        let before = proxy.carried();
        let path = fleet.call(&["m1", "cp.cache_file", "salt://big"]).field("return").to_owned();
        (fs::read(&path).unwrap()[0], proxy.carried() - before > 1_000_000, path)
    };
    for letter in ["a", "b"] {
        fleet.serve("big", &letter.repeat(1_000_000));
        assert!(matches!(fetch(), (first, true, _) if first == letter.as_bytes()[0]));
        assert!(matches!(fetch(), (_, false, _)));
    }
    fs::write(fetch().2, "c".repeat(1_000_000)).unwrap();
    assert!(matches!(fetch(), (b'b', true, _)));
}

#[test]
fn a_script_runs_as_a_command_does_and_leaves_no_copy() {
    let fleet = Fleet::start(1);
    fleet.serve("s.sh", "echo \"$# $1 $A\"; echo $0 >$FLEET/copy; cat >&2; exit $2");
    let run = fleet
        .call(&["m1", "cmd.script", "source=salt://s.sh", "args='a b' 3", "env={A: x}", "stdin=in"])
        .is("failed", true);
    assert_eq!(
        (&run["retcode"], &run["return"]["stdout"], &run["return"]["stderr"]),
        (&json!(3), &json!("2 a b x"), &json!("in"))
    );
    let is_gone = || !std::path::Path::new(fleet.read("copy").trim()).exists();
    assert!(is_gone());

    fleet.serve("slow", "#!/bin/sh\necho $0 >$FLEET/copy; echo begun; sleep 600");
    let jid = fleet.submit(&["m1", "cmd.script", "salt://slow"]);
    until("it has begun", || fleet.output(&jid, "m1") == "begun\n");
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.attach(&jid).is("cancelled", true);
    assert!(is_gone() && fleet.commands().is_empty());
    fleet.call(&["m1", "cmd.script", "salt://slow", "timeout=1"]).is("timed_out", true);
    fleet.call(&["m1", "cmd.script", "salt://none"]).is("failed", true).because("no file");
    if needs::root() {
        fleet.serve("who", "#!/bin/sh\nid -un");
        assert_eq!(
            fleet.call(&["m1", "cmd.script", "salt://who", "runas=nobody"])["return"]["stdout"],
            "nobody"
        );
    }
}
