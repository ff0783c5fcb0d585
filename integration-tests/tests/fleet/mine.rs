//! What minions share with one another.

use brine_integration_tests::harness::*;
use serde_json::json;

#[test]
fn an_entry_is_read_by_others_survives_the_master_and_goes_with_its_key() {
    let mut fleet = Fleet::start(2);
    fleet.call(&["m1", "mine.send", "word", "hello", "mine_function=test.echo"]).returns(true);
    fleet
        .call(&["m1", "mine.send", "own", "x", "mine_function=test.echo", "allow_tgt=m1"])
        .returns(true);
    fleet
        .call(&["m1", "mine.get", "*", "own,word"])
        .returns(json!({"own": {"m1": "x"}, "word": {"m1": "hello"}}));
    fleet.call(&["m2", "mine.get", "*", "own"]).returns(json!({}));
    fleet.call(&["m1", "mine.get", "*", "word", "exclude_minion=True"]).returns(json!({}));
    fleet
        .call(&["m2", "mine.get", "a:b", "word", "pillar"])
        .is("failed", true)
        .because("no target by pillar");

    fleet.stop("m1");
    fleet.restart(MASTER);
    fleet.wait_until_up(1);
    fleet.serve(
        "a.sls",
        "id: {test.nop: [peers: {{ salt['mine.get']('id:m*', 'word', tgt_type='grain') }}]}",
    );
    assert_eq!(
        fleet.call(&["m2", "state.show_low_sls", "a"])["return"][0]["peers"],
        json!({"m1": "hello"})
    );
    fleet.brine(&["key", "-y", "-d", "m1"]).exits(0);
    fleet.call(&["m2", "mine.get", "*", "word"]).returns(json!({}));
}

#[test]
fn a_minion_shares_its_mine_functions_when_it_starts_and_names_one_that_fails() {
    let mut fleet = Fleet::start(0);
    std::fs::create_dir_all(fleet.path("master/srv/pillar")).unwrap();
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [mine]}");
    fleet.write(
        "master/srv/pillar/mine.sls",
        "mine_functions: {name: [mine_function: grains.get, id]}",
    );
    fleet.configure_minion("m1", "mine_functions: {test.ping: [], no.such: []}");
    fleet.start_service("m1");
    fleet.service("m1").wait_for("`no.such` is not updated");
    fleet
        .call(&["m1", "mine.get", "m1", "name,test.ping"])
        .returns(json!({"name": {"m1": "m1"}, "test.ping": {"m1": true}}));

    fleet.call(&["m1", "mine.delete", "name"]).returns(true);
    fleet
        .call(&["m1", "mine.get", "m1", "name,test.ping"])
        .returns(json!({"test.ping": {"m1": true}}));
    fleet.call(&["m1", "mine.send", "cmd.run", "seq 20000"]).is("failed", true).because("60 KiB");
}
