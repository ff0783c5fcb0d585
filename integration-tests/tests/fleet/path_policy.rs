//! Another user's link leads only to what that user owns, for functions and `brine cp`.
//! The tests of the module `file` cover the states.

use brine_integration_tests::harness::*;
use brine_test_kit::deploy_user::{self, REFUSAL, all_files};

fn fleet_with_a_deploy_user() -> Fleet {
    let fleet = Fleet::start(1);
    deploy_user::set_up(&fleet);
    fleet
}

#[test]
fn no_function_and_no_copy_reaches_another_owners_file_through_a_users_link() {
    if !needs::root() {
        return;
    }
    let fleet = fleet_with_a_deploy_user();
    let source = fleet.write("local/app/conf", "theirs");
    let path = |name: &str| fleet.path(name).display().to_string();
    fleet.shell("ln -s ../private home/m1; chown -h nobody home/m1");
    fleet.write("local/home/app/conf", "theirs");
    let before = all_files(&fleet);
    let [conf, deep] = ["w/home/app/conf", "w/home/app/a/b"].map(path);
    for arguments in [
        &["m1", "file.write", &conf, "theirs"][..],
        &["m1", "file.write", &path("w/home/dangling"), "theirs"],
        &["m1", "file.remove", &conf],
        &["m1", "file.remove", &path("w/home/current/sub")],
        &["m1", "cp.get_file", "salt://tree/conf", &conf],
        &["m1", "cp.get_file", "salt://tree/conf", &path("w/home/app")],
        &["m1", "cp.get_file", "salt://tree/conf", &deep, "makedirs=True"],
        &["cp", "m1", &source, &conf],
        &["cp", "m1", &source, &deep],
        // The link lies inside the destination, and leads to another place inside it.
        &["cp", "m1", &path("local/home"), &path("w")],
        &["cp", "--from", "m1", &source, &path("w/home/app/got")],
        &["cp", "--from", "m1", &source, &path("w/home")],
        &["cp", "--from", "m1", &conf, &path("got")],
    ] {
        let output = fleet.brine(arguments);
        let said = [output.stdout, output.stderr].concat();
        assert!(output.code != Some(0) && said.contains(REFUSAL), "{arguments:?}: {said}");
        assert_eq!(all_files(&fleet), before, "{arguments:?}");
    }
}

#[test]
fn a_users_link_is_followed_among_that_users_own_files() {
    if !needs::root() {
        return;
    }
    let fleet = fleet_with_a_deploy_user();
    fleet.shell("cd home/releases/1; rm -r conf out sub/roots; ln -s releases/1 ../../by-root");
    for state in [
        "file.managed: [name: $W/home/current/app.env, contents: x, user: nobody]",
        "file.managed: [name: $W/home/by-root/a/b/c, contents: x, makedirs: true]",
        "file.replace: [name: $W/home/current/own, pattern: a, repl: b]",
        "file.recurse: [name: $W/home/current/tree, source: 'salt://tree']",
        "file.symlink: [name: $W/home/current/log, target: ../../log]",
        "file.directory: [name: $W/home/current/a, mode: 750, recurse: [mode]]",
        "file.absent: [name: $W/home/current/a/b]",
    ] {
        fleet.converges(state);
    }
    let current = fleet.path("w/home/current").display().to_string();
    fleet.write("local/d/e", "x");
    for _ in 0..2 {
        fleet.brine(&["m1", "file.write", &format!("{current}/written"), "x"]).exits(0);
        fleet.brine(&["m1", "cp.get_file", "salt://tree/conf", &current]).exits(0);
        fleet.brine(&["cp", "m1", fleet.path("local/d").to_str().unwrap(), &current]).exits(0);
    }
    fleet.call(&["m1", "file.remove", &format!("{current}/tree")]).returns(true);
    assert_eq!(
        fleet.shell("cd home/releases/1; echo $(find * -user nobody | LC_ALL=C sort) $(cat own)"),
        "a app.env conf d d/e own own.bak sub written b"
    );
}

#[test]
fn a_path_through_a_processes_root_ends_in_that_processes_files() {
    if !needs::root() {
        return;
    }
    let fleet = Fleet::start(1);
    let outside = fleet.write("w/f", "outside");
    let mounts = Mounts::new(&fleet, "mount -t tmpfs inner $DIR/w");
    let inside = mounts.path(outside.as_ref());
    fleet.call(&["m1", "file.write", inside.to_str().unwrap(), "x"]).is("succeeded", true);
    assert_eq!(std::fs::read_to_string(inside).unwrap(), "x\n");
    assert_eq!(fleet.read("w/f"), "outside");
}
