//! States that copy, move, link or remove a path never cost what is not theirs to remove.

use brine_integration_tests::harness::*;

/// A fleet whose minion has the mounts that `script` makes in `$W`.
fn fleet_with_mounts(script: &str) -> (Fleet, Mounts) {
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    fleet.serve_states("");
    let mounts = Mounts::new(&fleet, &format!("cd $DIR/w; {script}"));
    mounts.start_service(&mut fleet, "m1");
    fleet.wait_until_up(1);
    (fleet, mounts)
}

#[test]
fn no_removal_empties_a_mounted_file_system() {
    if !needs::root() {
        return;
    }
    let (fleet, _mounts) = fleet_with_mounts(
        "mkdir -p data 'jail/a b' other; touch data/only; mount --bind data 'jail/a b'",
    );
    for state in [
        "file.absent: [name: $W/jail]",
        "file.absent: [name: $W/jail/a b]",
        "file.directory: [name: $W/jail, clean: true]",
        "file.symlink: [name: $W/jail, target: other, force: true]",
        "file.rename: [name: $W/jail, source: $W/other, force: true]",
        "module.run: [file.remove: [path: $W/jail]]",
    ] {
        fleet.refuses(state, "jail/a b: unmount it first");
    }
    fleet.refuses(
        "file.rename: [name: $W/data/only, source: $W/jail/a b/only, force: true]",
        "inside one another",
    );
    fleet.converges("file.absent: [name: $W/jail/a b/only]");
}

#[test]
fn a_copy_that_fails_leaves_what_was_there_and_fails_again() {
    if !needs::root() {
        return;
    }
    let (fleet, mounts) = fleet_with_mounts(
        "mkdir app small; echo a >app/a; head -c 2M /dev/zero >app/b
        mount -t tmpfs -o size=1m small small; mkdir small/old; touch small/old/own",
    );
    let sls = "
new: {file.copy: [name: $W/small/new, source: $W/app]}
forced: {file.copy: [name: $W/small/old, source: $W/app, force: true]}
moved: {file.rename: [name: $W/small/old, source: $W/app, force: true]}";
    let small = mounts.path(&fleet.path("w/small"));
    for _ in 0..2 {
        fleet.apply(sls, &[]).has_states("new failed, forced failed, moved failed");
        let left = fleet.shell(&format!("find {}/ -mindepth 1 -printf '%P '", small.display()));
        assert_eq!(left, "old old/own");
    }
    fleet.shell("rm app/b");
    fleet.apply(sls, &[]).has_states("new changed, forced changed, moved changed");
    assert_eq!(fleet.shell(&format!("ls -A {}/old", small.display())), "a");
}
