//! `publisher_acl`. The callers are two users that every Debian host has.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use brine_integration_tests::harness::*;

const NOBODY: u32 = 65534;
const DAEMON: u32 = 1;

struct Guests {
    fleet: Fleet,
    brine: std::path::PathBuf,
}

impl Guests {
    fn start(acl: &str) -> Option<Self> {
        let fleet = needs::root().then(|| {
            Fleet::start_with(2, &format!("nodegroups: {{first: m1}}\npublisher_acl: {acl}"))
        })?;
        fs::set_permissions(fleet.dir(), fs::Permissions::from_mode(0o755)).unwrap();
        Some(Self { brine: fleet.copy_of_binary(), fleet })
    }

    /// Runs the CLI as this user. `SUDO_USER` claims that it is root, which must gain it nothing.
    fn brine(&self, uid: u32, arguments: &[&str]) -> Output {
        let mut command = Command::new(&self.brine);
        command
            .uid(uid)
            .gid(uid)
            .env("BRINE_CONFIG_DIR", self.fleet.path(MASTER))
            .env("SUDO_USER", "root");
        Background::start(command.args(arguments)).finish()
    }
}

#[test]
fn a_guest_may_call_only_what_is_granted_on_the_minions_that_it_is_granted_for() {
    let Some(guests) =
        Guests::start("{nobody: [test.ping, {'N@first': [cmd.run]}], 'daemon%': ['test.*']}")
    else {
        return;
    };
    for (uid, arguments, exit) in [
        (NOBODY, &["*", "test.ping"][..], 0),
        (NOBODY, &["m1", "cmd.run", "true"], 0),
        (NOBODY, &["*", "cmd.run", "touch $FLEET/f"], 77),
        (NOBODY, &["--subset", "1", "-G", "kernel:Linux", "cmd.run", "touch $FLEET/f"], 77),
        (NOBODY, &["m1", "cmd.run_all", "touch $FLEET/f"], 77),
        (NOBODY, &["cp", "m1", "/etc/passwd", "/proc/none/"], 77),
        (NOBODY, &["key", "token"], 77),
        (NOBODY, &["key", "-D", "-y"], 77),
        (NOBODY, &["events"], 77),
        (DAEMON, &["m2", "test.echo", "by its group"], 0),
        (DAEMON, &["m1", "cmd.run", "touch $FLEET/f"], 77),
        (2, &["m1", "test.ping"], 77),
    ] {
        let output = guests.brine(uid, arguments).exits(exit);
        assert_eq!(
            output.stderr.contains("not allowed"),
            exit == 77,
            "{arguments:?}: {}",
            output.stderr
        );
    }
    let users: Vec<String> =
        block_on(guests.fleet.client().jobs(9)).unwrap().into_iter().map(|job| job.user).collect();
    assert_eq!(users, ["daemon", "nobody", "nobody"]);
}

#[test]
fn a_guest_sees_and_cancels_only_its_own_jobs_and_minions() {
    let Some(guests) = Guests::start("{'nob*': [{m1: ['.*']}], daemon: ['@jobs']}") else { return };
    let secret = guests.fleet.begin("m1", &format!("echo secret; {}", Fleet::GATE));
    let own =
        guests.brine(NOBODY, &["--async", "-t", "100", "m1", "test.sleep", "600"]).exits(0).stdout;
    let own = own.trim().rsplit(' ').next().unwrap();
    for action in [
        &["show", &secret][..],
        &["attach", &secret],
        &["cancel", &secret],
        &["output", &secret, "m1"],
    ] {
        guests.brine(NOBODY, &[&["jobs"], action].concat()).exits(77);
    }
    guests.brine(NOBODY, &["--retry", &secret, "--force"]).exits(77);
    assert_eq!(guests.brine(NOBODY, &["jobs", "--out=jsonl"]).record()["jid"], own);
    assert_eq!(guests.brine(NOBODY, &["minions", "--out=jsonl"]).record()["minion"], "m1");
    guests.brine(NOBODY, &["jobs"]).says("Only your own jobs are shown");
    guests.brine(NOBODY, &["minions"]).says("Only the minions that publisher_acl grants you");
    guests.brine(NOBODY, &["--preview-target", "*"]).exits(77);

    assert_eq!(
        guests.brine(DAEMON, &["jobs", "output", &secret, "m1"]).exits(0).stdout,
        "secret\n"
    );
    guests.brine(DAEMON, &["jobs", "cancel", own]).exits(77);
    guests.brine(NOBODY, &["jobs", "cancel", own]).exits(0);
    guests.fleet.attach(own).because("Cancelled by nobody");
}

#[test]
fn a_rule_that_brine_cannot_hold_to_is_refused() {
    for (acl, words) in [
        ("{a: [{m1: [{cmd.run: {args: [ls]}}]}]}", "cannot limit a function's arguments"),
        ("{a: ['@wheel']}", "@jobs"),
        ("{a: [{'m1 and': [test.ping]}]}", "missing at the end"),
        ("{a: ['test.(']}", "not a regular expression"),
    ] {
        Fleet::new(&format!("publisher_acl: {acl}"))
            .brine(&["master", "--check-config"])
            .exits(78)
            .says("for a, ")
            .says(words);
    }
}

#[test]
fn a_guest_learns_nothing_of_the_grains_of_other_minions_and_gets_nothing_from_the_parcels_of_others()
 {
    let Some(guests) = Guests::start("{nobody: [{m1: ['cp.*']}, '@jobs']}") else { return };
    for grain in ["id:m2", "id:wrong"] {
        guests.brine(NOBODY, &["--preview-target", "-G", grain]).exits(2);
    }
    let fleet = &guests.fleet;
    let (source, dest) = (fleet.write("source", "x"), fleet.path("dest").display().to_string());
    guests.brine(NOBODY, &["cp", "-t", "100", "m1", &source, &dest]).exits(0);
    fleet.brine(&["cp", "--async", "m2", &source, &dest]).exits(0);
    let parcel = guests
        .brine(NOBODY, &["jobs", "-n", "1", "--out=jsonl"])
        .record()
        .field("request_id")
        .to_owned();
    let steal =
        ["--out=jsonl", "-t", "100", "m1", "cp.receive", &format!("{dest}2"), &parcel, "99"];
    guests.brine(NOBODY, &steal).exits(1).record().because("no longer has");
}
