//! `mount.mounted`, with real mounts in a namespace of the minion's own.

use brine_integration_tests::harness::*;

#[test]
fn a_mount_ends_up_as_the_state_says_and_then_stays() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    fleet.shell("mkdir flags synced bound sized one two; touch two/right");
    let mounts = Mounts::new(
        &fleet,
        "cd $DIR/w; mount --bind one bound; mount -t tmpfs -o size=1m none sized",
    );
    mounts.start_service(&mut fleet, "m1");
    fleet.wait_until_up(1);
    for arguments in [
        "name: $W/flags, device: none, fstype: tmpfs, opts: 'noexec,nosuid,exec,sync,async'",
        "name: $W/synced, device: $W/one, fstype: none, opts: 'bind,sync,dirsync'",
        "name: $W/bound, device: $W/two, fstype: none, opts: bind",
        "name: $W/sized, device: none, fstype: tmpfs, opts: size=2m",
        "name: $W/sized, device: none, fstype: tmpfs, opts: 'size=1m,size=3000001'",
    ] {
        let state = format!("{{mount.mounted: [{arguments}, persist: false]}}");
        let sls = format!("first: {state}\nsecond: {state}");
        fleet.apply(&sls, &[]).has_states("first changed, second clean");
    }
    let gone = "mount.mounted: [name: $W/bound, device: $W/gone, fstype: none, opts: bind, persist: false]";
    fleet.refuses(gone, "cannot find");
    assert!(mounts.path(&fleet.path("w/bound/right")).exists());
}
