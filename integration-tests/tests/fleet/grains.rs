//! Facts about minions, and those that operators add.

use std::fs;
use std::process::Command;

use brine_integration_tests::harness::*;
use serde_json::json;

fn is_targeted(fleet: &Fleet, grain: &str) -> bool {
    fleet.brine(&["--preview-target", "-G", grain]).code == Some(0)
}

#[test]
fn the_core_grains_tell_of_this_host() {
    let fleet = Fleet::start(1);
    let grains = fleet.call(&["m1", "grains.items"]).is("succeeded", true)["return"].clone();
    let facts = fleet.run("m1", "uname -r; uname -m; grep -c ^processor /proc/cpuinfo; awk '/MemTotal/ {print int($2/1024)}' /proc/meminfo");
    let told = ["kernelrelease", "cpuarch", "num_cpus", "mem_total"]
        .map(|name| grains[name].to_string().replace('"', ""));
    assert_eq!(told.join("\n"), facts.field("return"));
    assert_eq!(
        (&grains["id"], &grains["server_id"], &grains["saltversioninfo"][0]),
        (&json!("m1"), &json!(890_885_657), &json!(3008))
    );
    fleet.call(&["m1", "grains.get", "ip4_interfaces:lo:0"]).returns("127.0.0.1");
    fleet.call(&["m1", "grains.get", "none", "default=[1]"]).returns(json!([1]));
    fleet
        .call(&["m1", "grains.item", "kernel", "none"])
        .returns(json!({"kernel": "Linux", "none": ""}));
    assert_eq!(
        fleet.call(&["m1", "grains.ls"])["return"].as_array().unwrap().len(),
        grains.as_object().unwrap().len()
    );
    let os =
        format!("{} {}", grains["os"].as_str().unwrap(), grains["osrelease"].as_str().unwrap());
    let listed = fleet.brine(&["minions"]).exits(0).stdout;
    // With a database, the last column is the minion's master.
    let row = listed.trim_end().trim_end_matches(&fleet.address.to_string());
    assert!(row.trim_end().ends_with(os.trim()), "{listed}");
}

#[test]
fn collecting_them_calls_no_network_and_starts_no_program() {
    let [hosts, name] = ["/etc/hosts", "/proc/sys/kernel/hostname"]
        .map(|path| std::fs::read_to_string(path).unwrap_or_default());
    let is_listed = hosts.split_whitespace().any(|word| word == name.trim());
    if !needs::program("strace") || !needs::have("this host's name in /etc/hosts", is_listed) {
        return;
    }
    let fleet = Fleet::new("");
    fleet.configure_minion("m1", "");
    let mut traced = Command::new("strace");
    traced.args(["-f", "-e", "trace=connect,sendto,execve"]).arg(binary()).args([
        "call",
        "--local",
        "grains.items",
        "-c",
    ]);
    let trace = Background::start(traced.arg(fleet.path("m1"))).finish().exits(0);
    assert!(trace.stdout.contains("fqdn:"));
    let calls = |what: &str| {
        trace.stderr.lines().filter(|line| line.contains(what) && !line.contains("NLM_F_")).count()
    };
    assert_eq!((calls("execve("), calls("AF_INET")), (1, 0), "{}", trace.stderr);
}

#[test]
fn a_grain_that_is_set_can_be_targeted_at_once_and_outlasts_a_restart() {
    let mut fleet = Fleet::start(1);
    fleet.write("m1/grains", "\u{feff}rack: 7  \r\nfixed: file\r\n");
    fleet.configure_minion("m1", "grains: {fixed: config}");
    fleet.call(&["m1", "saltutil.refresh_grains"]).returns(true);
    fleet
        .call(&["m1", "grains.item", "rack", "fixed"])
        .returns(json!({"rack": 7, "fixed": "config"}));
    fleet
        .call(&["m1", "grains.setval", "roles", "[web, '1.10']"])
        .returns(json!({"roles": ["web", "1.10"]}));
    assert!(is_targeted(&fleet, "roles:1.10"));
    fleet.call(&["m1", "grains.setval", "fixed", "x"]).is("failed", true).because("config sets");
    fleet.call(&["m1", "grains.setval", "id", "m2"]).is("rejected", false);

    let edits: Vec<_> = (0..8)
        .map(|n| fleet.background(&["-t", "100", "m1", "grains.append", "many", &n.to_string()]))
        .collect();
    edits.into_iter().for_each(|edit| drop(edit.finish().exits(0)));
    fleet.call(&["m1", "grains.remove", "roles", "web"]);
    fleet.call(&["m1", "grains.delkey", "rack"]);
    fleet.restart("m1");
    assert_eq!(fleet.call(&["m1", "grains.get", "many"])["return"].as_array().unwrap().len(), 8);
    assert_eq!(
        ["roles:1.10", "roles:web", "rack:*"].map(|grain| is_targeted(&fleet, grain)),
        [true, false, false]
    );

    fleet.write("m1/grains", "a: [1\n");
    fleet.call(&["m1", "grains.setval", "b", "2"]).is("failed", true).because("m1/grains:1");
    assert_eq!(fleet.read("m1/grains"), "a: [1\n");
    fleet.write("m1/grains", &format!("huge: {}", "x".repeat(300_000)));
    fleet.call(&["m1", "saltutil.refresh_grains"]).is("failed", true).because("256 KiB");
    assert!(is_targeted(&fleet, "roles:1.10"));
}

#[test]
fn programs_add_grains_and_run_again_when_the_minion_starts() {
    let mut fleet = Fleet::start(1);
    let program = fleet
        .serve("_grains/site.sh", "#!/bin/sh\necho \"{\\\"site\\\": \\\"$(cat $FLEET/site)\\\"}\"");
    fleet.serve("_grains/plain", "touch $FLEET/ran");
    fleet.write("site", "north");
    let synced = fleet.call(&["m1", "saltutil.sync_all"]).is("succeeded", true);
    assert_eq!(synced["return"]["grains"], json!(["grains.site"]));
    assert!(
        synced["return"]["ignored"][0]
            .as_str()
            .unwrap()
            .contains("_grains/plain is not executable")
    );
    assert!(is_targeted(&fleet, "site:north") && !fleet.path("ran").exists());
    fleet.call(&["m1", "saltutil.sync_grains"]).returns(json!([]));

    fleet.write("site", "south");
    fleet.restart("m1");
    until("the master knows", || is_targeted(&fleet, "site:south"));

    fleet.serve(
        "_grains/team",
        r#"#!/bin/sh
        echo '{"teams": ["a", "b"]}'"#,
    );
    fleet.serve("_grains/site.sh", "#!/bin/sh\necho broken >&2; exit 3");
    fleet
        .call(&["m1", "saltutil.sync_grains"])
        .is("failed", true)
        .because("_grains/site.sh exited with status 3 and no reply: broken");
    assert!(is_targeted(&fleet, "site:south"));
    fleet.call(&["m1", "grains.remove", "teams", "a"]).returns(json!({"teams": ["b"]}));
    fs::remove_file(program).unwrap();
    fleet.call(&["m1", "saltutil.sync_grains"]).is("succeeded", true);
    assert!(!is_targeted(&fleet, "site:*"));
}

#[test]
fn grains_are_in_a_backup_and_go_with_their_key() {
    let mut fleet = Fleet::start(1);
    fleet.kill("m1");
    let backup = fleet.write("backup", "");
    fleet.brine(&["master", "--backup", &backup]).exits(0);
    fleet.lose_the_master();
    fleet.brine(&["master", "--restore", &backup]).exits(0);
    fleet.start_service(MASTER);
    assert!(is_targeted(&fleet, "kernel:Linux"));

    fleet.brine(&["key", "-y", "-d", "m1"]).exits(0);
    let key = brine_transport::tls::Identity::generate().unwrap();
    block_on(Impostor::enrol(fleet.address, &key, "m1"));
    assert!(!is_targeted(&fleet, "kernel:Linux"));
}
