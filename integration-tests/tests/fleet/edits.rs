//! An edit of a file on a full disk.

use std::fs;

use brine_integration_tests::harness::*;

#[test]
fn a_mounted_or_hard_linked_file_on_a_full_disk_keeps_its_old_contents() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    fleet.shell("mkdir small; touch mounted");
    let mounts = Mounts::new(
        &fleet,
        "cd $DIR/w; mount -t tmpfs -o size=64k small small; echo old >small/f; echo old >small/g
         ln small/g small/other; mount --bind small/f mounted; head -c 1M /dev/zero >small/big || :",
    );
    mounts.start_service(&mut fleet, "m1");
    fleet.wait_until_up(1);
    let inside = |name: &str| mounts.path(&fleet.path("w").join(name));
    let long = "x".repeat(10_000);
    for (function, argument, name) in [
        ("append", "text", "mounted"),
        ("managed", "contents", "mounted"),
        ("append", "text", "small/g"),
    ] {
        let state = format!("file.{function}: [name: $W/{name}, {argument}: {long}]");
        let result = fleet.apply_one(&state);
        assert!(result["comment"].as_str().unwrap().contains("No space left"), "{result}");
        assert_eq!(fs::read_to_string(inside(name)).unwrap(), "old\n");
    }
    assert_eq!(fleet.shell("ls -A"), "mounted\nsmall");

    fs::remove_file(inside("small/big")).unwrap();
    let result = fleet.apply_one(&format!("file.append: [name: $W/mounted, text: {long}]"));
    assert_eq!(result["result"], true);
    assert_eq!(fs::read_to_string(inside("small/f")).unwrap(), format!("old\n{long}\n"));
    fleet.serve("new", "fetched");
    let mounted = fleet.path("w/mounted").display().to_string();
    fleet.call(&["m1", "cp.get_file", "salt://new", &mounted]).is("succeeded", true);
    assert_eq!(fs::read_to_string(inside("small/f")).unwrap(), "fetched");
}
