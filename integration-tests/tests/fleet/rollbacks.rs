//! A store that is damaged or goes back in time runs nothing twice, and brings back nothing that
//! was revoked.

use std::fs;

use brine_integration_tests::harness::*;
use brine_messages::v1::{Hello, from_minion};
use brine_transport::tls::Identity;

const MARK: &str = "echo $BRINE_RUN >> $FLEET/marks";
const OWN_RECORD: &str = "the master's own record shows that the store has gone back";
const BY_MINION: &str = "a minion shows that the store has gone back";

fn is_gone_back(fleet: &Fleet, jid: &str) {
    fleet.attach(jid).is("lost", None::<bool>).because("has gone back");
}

fn keys(fleet: &Fleet, state: &str) -> String {
    let listed = fleet.brine(&["key", "-l", state]).exits(0).stdout;
    listed.lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn accept_no_more(fleet: &Fleet) {
    fleet.write("master/master.d/z.conf", "auto_accept: false");
}

/// Stops `m1`, queues a job for it, and copies the store. Returns the jid.
fn copy_with_a_queued_job(fleet: &mut Fleet) -> String {
    copy_with_a_job_queued_for(fleet, "100")
}

fn copy_with_a_job_queued_for(fleet: &mut Fleet, delivery_wait: &str) -> String {
    fleet.kill("m1");
    let jid = fleet.submit(&["-t", delivery_wait, "m1", "cmd.run", MARK]);
    fleet.stop(MASTER);
    fleet.copy_the_store();
    accept_no_more(fleet);
    fleet.start_service(MASTER);
    jid
}

/// Like [`copy_with_a_queued_job`], on a new fleet whose `m2` stays linked.
fn queue_and_copy(config: &str) -> (Fleet, String) {
    let mut fleet = Fleet::start_with_http(2, config);
    let jid = copy_with_a_queued_job(&mut fleet);
    fleet.wait_until_up(1);
    (fleet, jid)
}

fn run_it(fleet: &mut Fleet, jid: &str) {
    fleet.start_service("m1");
    fleet.attach(jid).is("succeeded", true);
    until("its spool is gone", || fleet.spools("m1").is_empty());
}

#[test]
fn a_flipped_bit_anywhere_in_sled_runs_nothing_again_and_brings_nothing_back() {
    let mut fleet = Fleet::start_with_http(2, SLED);
    let early_checkpoint = fs::read(fleet.data_dir(MASTER).join("store/checkpoint")).unwrap();
    let token = fleet.api(&["ci"]);
    fleet.kill("m1");
    let jid = fleet.submit(&["m1", "cmd.run", MARK]);
    run_it(&mut fleet, &jid);
    fleet.kill("m2");
    fleet.brine(&["key", "-d", "m2", "-y"]).exits(0);
    fleet.brine(&["token", "revoke", "ci"]).exits(0);
    fleet.stop(MASTER);
    accept_no_more(&fleet);
    let (data, run) = (fleet.data_dir(MASTER), fleet.socket_dir());
    // As after a crash, so that the checkpoint is too old to make up for the damage.
    fs::write(data.join("store/checkpoint"), early_checkpoint).unwrap();
    copy_folder(&data, &fleet.path("whole"));
    let file = data.join("store/sled/db");
    let used = fs::read(&file).unwrap().iter().rposition(|byte| *byte != 0).unwrap();

    let mut noticed = 0;
    for tenth in 0..=10 {
        // As after a reboot, so that the copy in the data folder alone must do.
        fs::remove_dir_all(&run).unwrap();
        copy_folder(&fleet.path("whole"), &data);
        let mut bytes = fs::read(&file).unwrap();
        bytes[used * tenth / 10] ^= 4;
        fs::write(&file, bytes).unwrap();
        fleet.start_service(MASTER);

        assert_eq!(token.get("jobs").status, 401, "at {tenth} tenths");
        assert!(!keys(&fleet, "accepted").contains("m2"), "at {tenth} tenths");
        noticed += u32::from(fleet.service(MASTER).text().contains(OWN_RECORD));
        let jobs = block_on(fleet.client().jobs(10)).unwrap();
        assert!(jobs.iter().all(|job| job.count(|status| status.is_open()) == 0));
        until("m1 is known", || fleet.brine(&["key", "-L"]).stdout.contains("m1"));
        fleet.brine(&["key", "-a", "m1", "-y"]);
        fleet.run("m1", "cat $FLEET/marks").returns(format!("{jid}:m1"));
        fleet.stop(MASTER);
        fleet.kill("m1");
        fs::remove_file(fleet.data_dir("m1").join("receipt")).unwrap();
        fleet.start_service("m1");
    }
    assert!(noticed >= 5, "only {noticed} flips have cost a commit");
}

#[test]
fn a_store_that_is_rebuilt_after_a_power_cut_starts_no_old_run_with_no_receipt_to_tell() {
    let mut fleet = Fleet::start_with(1, SLED);
    let jid = copy_with_a_queued_job(&mut fleet);
    // Once this is answered, the master has made its first commit, and with it a checkpoint.
    fleet.brine(&["jobs", "list"]).exits(0);
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    let store = fleet.data_dir(MASTER).join("store");
    fleet.kill(MASTER);
    fleet.forget_commit_records();
    fs::write(store.join("sled/conf"), "not what sled wrote").unwrap();
    fleet.start_service(MASTER);
    fleet.service(MASTER).wait_for(OWN_RECORD);
    fleet.start_service("m1");
    assert_ne!(fleet.attach(&jid).field("status"), "succeeded");
    assert!(!fleet.path("marks").exists());
}

#[test]
fn the_masters_own_record_keeps_old_runs_and_all_that_was_revoked_out() {
    let mut fleet = Fleet::start_with_http(3, "");
    let api = fleet.api(&["ci"]);
    let join_token = |uses| fleet.brine(&["key", "token", "--uses", uses]).exits(0).stdout;
    let (revoked, used_up) = (join_token("9"), join_token("1"));
    let jid = copy_with_a_queued_job(&mut fleet);

    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.brine(&["key", "-d", "m2", "-y"]).exits(0);
    fleet.brine(&["key", "-r", "m3", "-y", "--include-accepted"]).exits(0);
    fleet.brine(&["token", "revoke", "ci"]).exits(0);
    block_on(fleet.client().revoke_token(revoked.trim())).unwrap();
    fleet.configure_minion("m4", &format!("join_token: {used_up}"));
    fleet.start_service("m4");
    fleet.wait_until_up(1);
    fleet.kill("m4");
    let cursor = block_on(fleet.client().read_events(Default::default())).unwrap().next;
    fleet.kill(MASTER);
    fleet.put_the_store_back();
    fleet.start_service(MASTER);

    assert_eq!(api.get("jobs").status, 401);
    fleet.service(MASTER).wait_for(OWN_RECORD);
    is_gone_back(&fleet, &jid);
    for (name, token) in [("m5", revoked), ("m6", used_up)] {
        fleet.configure_minion(name, &format!("join_token: {token}"));
        fleet.start_service(name);
    }
    until("three keys are pending", || keys(&fleet, "unaccepted") == "m2 m5 m6");
    assert_eq!([keys(&fleet, "accepted"), keys(&fleet, "rejected")], ["m1", "m3"]);
    let read = brine_messages::v1::ReadEvents { after: cursor, ..Default::default() };
    assert!(block_on(fleet.client().read_events(read)).unwrap().missed);
    assert!(
        fleet.anonymous_api().get("/metrics").text().contains("\nbrine_store_rollbacks_total 1\n")
    );

    // What is accepted again stays accepted, and a plain restart raises no alarm.
    fleet.brine(&["key", "-a", "m2", "-y"]).exits(0);
    fleet.restart(MASTER);
    fleet.start_service("m1");
    fleet.wait_until_up(2);
    fleet.run("m1", "true");
    assert!(!fleet.service(MASTER).text().contains("gone back") && fleet.read("marks").is_empty());
}

#[test]
fn a_copy_of_the_whole_data_folder_is_noticed_with_no_minion_to_tell() {
    let (mut fleet, jid) = queue_and_copy(SLED);
    fleet.kill("m2");
    fleet.stop(MASTER);
    copy_folder(&fleet.data_dir(MASTER), &fleet.path("whole"));
    fleet.start_service(MASTER);
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.stop(MASTER);
    copy_folder(&fleet.path("whole"), &fleet.data_dir(MASTER));
    fleet.start_service(MASTER);
    fleet.service(MASTER).wait_for(OWN_RECORD);
    is_gone_back(&fleet, &jid);
}

#[test]
fn after_a_snapshot_of_the_disk_the_minion_that_ran_the_job_shows_it_however_late() {
    let (mut fleet, jid) = queue_and_copy("");
    fleet.kill("m2");
    run_it(&mut fleet, &jid);
    fleet.kill("m1");
    fleet.kill(MASTER);
    fleet.put_the_store_back();
    fleet.forget_commit_records();

    // The store passes the number of the lost commit, and is restarted, before anyone can tell.
    fleet.start_service(MASTER);
    let newer = Vec::from_iter((0..20).map(|_| fleet.submit(&["m1", "test.ping"])));
    fleet.restart(MASTER);
    fleet.start_service("m1");
    fleet.service(MASTER).wait_for(BY_MINION);
    fleet.service(MASTER).wait_for("cannot know which keys and tokens were revoked");
    is_gone_back(&fleet, &jid);
    newer.iter().for_each(|jid| drop(fleet.attach(jid).is("succeeded", true)));
    assert_eq!(fleet.read("marks"), format!("{jid}:m1\n"));
}

#[test]
fn a_run_that_was_cancelled_since_does_not_start_on_the_minion_that_links_first() {
    does_not_start_after("100", |fleet, jid| drop(fleet.brine(&["jobs", "cancel", jid]).exits(0)));
}

#[test]
fn a_run_that_was_undelivered_since_does_not_start_on_the_minion_that_links_first() {
    does_not_start_after("25", |fleet, jid| drop(fleet.attach(jid).is("undelivered", false)));
}

/// `end` ends a queued run of `m1`, of which only `m2` then has the receipt.
fn does_not_start_after(delivery_wait: &str, end: fn(&Fleet, &str)) {
    let mut fleet = Fleet::start_with_http(2, "lost_after: 30");
    let jid = copy_with_a_job_queued_for(&mut fleet, delivery_wait);
    fleet.wait_until_up(1);
    let receipt = |fleet: &Fleet| fs::read(fleet.data_dir("m2").join("receipt")).unwrap();
    fleet.run("m2", "true");
    until("its spool is gone", || fleet.spools("m2").is_empty());
    fleet.stop(MASTER);
    fleet.copy_the_store();
    let before = receipt(&fleet);
    fleet.start_service(MASTER);
    until("m2 has linked", || receipt(&fleet) != before);
    let before = receipt(&fleet);
    end(&fleet, &jid);
    until("m2 has the receipt of that", || receipt(&fleet) != before);

    fleet.kill("m2");
    fleet.kill(MASTER);
    fleet.put_the_store_back();
    fleet.forget_commit_records();
    fleet.start_service(MASTER);
    fleet.start_service("m1");
    fleet.service("m1").wait_for(" linked ");
    fleet.start_service("m2");
    is_gone_back(&fleet, &jid);
    assert_eq!(fleet.read("marks"), "");
}

#[test]
fn a_run_that_was_going_on_is_lost_and_its_outcome_still_arrives() {
    let mut fleet = Fleet::start(1);
    let jid = fleet.begin("m1", &format!("{MARK}; echo a; {}; echo b", Fleet::GATE));
    fleet.stop(MASTER);
    fleet.copy_the_store();
    fleet.start_service(MASTER);
    fleet.run("m1", "true");
    fleet.stop(MASTER);
    fleet.put_the_store_back();
    fleet.start_service(MASTER);
    fleet.attach(&jid).is("lost", true).because("has gone back");
    fleet.open_gate();
    fleet.late(&jid).is("succeeded", true).returns("a\nb");
}

#[test]
fn masters_that_run_on_while_their_database_goes_back_all_recover() {
    if !needs::postgres() {
        return;
    }
    let (mut fleet, _proxies) = Fleet::with_masters(2, "");
    fleet.add_minion_on("m1", &["master2"]);
    fleet.add_minion_on("m2", &[MASTER]);
    fleet.kill("m1");
    let jid = fleet.submit(&["m1", "cmd.run", MARK]);
    fleet.copy_the_store();
    fleet.start_service("m1");
    until("it has run", || fleet.brine(&["jobs", "attach", &jid]).code == Some(0));
    fleet.kill("m2");
    until("the key is deleted", || fleet.brine(&["key", "-d", "m2", "-y"]).code == Some(0));
    fleet.put_the_store_back();

    for master in [MASTER, "master2"] {
        fleet.talk_to(master);
        until("the run is lost", || {
            fleet.brine(&["jobs", "show", &jid]).stdout.contains("has gone back")
        });
        until("the key is gone", || !fleet.brine(&["key", "-L"]).exits(0).stdout.contains("m2"));
        fleet.run("m1", "cat $FLEET/marks").returns(format!("{jid}:m1"));
    }
}

#[test]
fn a_restore_brings_back_no_key_that_was_deleted_or_rejected_after_the_backup() {
    let mut fleet = Fleet::start_with(3, SLED);
    let backup = fleet.path("backup").display().to_string();
    fleet.brine(&["master", "--backup", &backup]).exits(0);
    accept_no_more(&fleet);
    fleet.restart(MASTER);
    fleet.brine(&["key", "-d", "m2", "-y"]).exits(0);
    fleet.brine(&["key", "-r", "m3", "-y", "--include-accepted"]).exits(0);
    // Restore twice, as the first restore must not erase the record of what was revoked.
    for _ in 0..2 {
        fleet.stop(MASTER);
        fs::remove_dir_all(fleet.socket_dir()).unwrap();
        fs::remove_dir_all(fleet.data_dir(MASTER).join("store")).unwrap();
        fleet.brine(&["master", "--restore", &backup]).exits(0);
        fleet.start_service(MASTER);
        until("m2 is pending", || keys(&fleet, "unaccepted") == "m2");
        assert_eq!([keys(&fleet, "accepted"), keys(&fleet, "rejected")], ["m1", "m3"]);
    }
}

#[test]
fn the_list_of_revocations_counts_whatever_has_become_of_the_receipt_beside_it() {
    let mut fleet = Fleet::start_with(1, SLED);
    fleet.kill("m1");
    fleet.stop(MASTER);
    fleet.copy_the_store();
    let data = fleet.data_dir(MASTER);
    let older = fs::read(data.join("master.receipt")).unwrap();
    fleet.start_service(MASTER);
    fleet.brine(&["key", "-d", "m1", "-y"]).exits(0);
    for receipt in [Vec::new(), vec![7; older.len()], older] {
        fleet.stop(MASTER);
        fleet.put_the_store_back();
        fs::remove_dir_all(fleet.socket_dir()).unwrap();
        fs::write(data.join("master.receipt"), receipt).unwrap();
        fleet.start_service(MASTER);
        assert_eq!(keys(&fleet, "accepted"), "");
    }
}

#[test]
fn a_deleted_key_stays_pending_although_its_minion_has_a_reusable_join_token() {
    let mut fleet = Fleet::start_with(0, "auto_accept: false");
    let token = fleet.brine(&["key", "token", "--uses", "100"]).exits(0).stdout;
    fleet.configure_minion("m1", &format!("join_token: {token}"));
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    for _ in 0..2 {
        fleet.brine(&["key", "-d", "m1", "-y"]).exits(0);
        until("m1 has asked again", || fleet.brine(&["key", "-L"]).stdout.contains("m1"));
        assert_eq!(keys(&fleet, "unaccepted"), "m1");
        fleet.restart(MASTER);
    }
    fleet.service("m1").wait_for("it was deleted");
}

#[test]
fn a_minion_cannot_make_up_a_receipt_to_end_the_runs_of_others() {
    let (mut fleet, jid) = queue_and_copy("");
    let mut forged = until_some("m2 has a receipt", || {
        fs::read(fleet.data_dir("m2").join("receipt")).ok().filter(|bytes| !bytes.is_empty())
    });
    forged[0] ^= 1;
    fleet.kill("m2");
    let key = Identity::load_or_create(&fleet.data_dir("m2").join("pki/minion.key")).unwrap();
    fleet.wait_until_up(0);
    block_on(async {
        let (mut peer, _) = Impostor::enrol(fleet.address, &key, "m2").await;
        let hello = Hello { receipt: forged.into(), ..Hello::default() };
        peer.send(from_minion::Body::Hello(hello)).await;
        while !fleet.client().minions().await.unwrap().iter().any(|minion| minion.up) {}
    });
    run_it(&mut fleet, &jid);
}
