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
    call(&["cp.list_master"]).returns(json!(["a", "app/conf/b", "link"]));
    call(&["cp.list_master", "prefix=app/co"]).returns(json!(["app/conf/b"]));
    call(&["cp.list_master_dirs", "dev"]).returns(json!(["app", "app/conf", "app/conf/loop"]));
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
    fleet.call(&["m1", "cp.list_master"]).returns(json!(["a/b"]));
    fleet.call(&["m1", "cp.list_master", "prefix=../"]).returns(json!([]));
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
