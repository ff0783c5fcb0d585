//! Output is bytes, whole and in order, and bounded.

use brine_integration_tests::harness::*;

#[test]
fn only_the_display_is_lossy() {
    let fleet = Fleet::start(1);
    let run = fleet
        .run("m1", r"printf '\377\374\000x'")
        .is("succeeded", true)
        .returns("\u{fffd}\u{fffd}\0x");
    assert_eq!(
        fleet.brine(&["jobs", "output", run.field("jid"), "m1"]).exits(0).bytes,
        b"\xff\xfc\0x"
    );
}

#[test]
fn the_two_streams_are_kept_apart_where_the_function_does() {
    let fleet = Fleet::start(1);
    let run = fleet.call(&["m1", "cmd.run_all", "echo out; echo err >&2"]);
    assert_eq!(fleet.output(run.field("jid"), "m1"), "out\n");
    assert_eq!(
        fleet.brine(&["jobs", "output", run.field("jid"), "m1", "--stderr"]).stdout,
        "err\n"
    );
}

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn large_output_is_returned_whole() {
    let fleet = Fleet::start(1);
    for last in [500, 5_000, 1_000_000] {
        let run = fleet.run("m1", &format!("seq {last}")).is("succeeded", true);
        assert!(run.field("return") == numbers(last).trim_end(), "seq {last}");
    }
}

#[test]
fn past_max_output_the_head_the_tail_and_the_count_add_up() {
    let fleet = Fleet::start_with(1, "max_output: 100KiB");
    let (whole, head, tail) = (numbers(1_000_000), 100 << 10, 1 << 20);
    let run = fleet.run("m1", "seq 1000000").is("succeeded", true);
    let gap = whole.len() - head - tail;
    assert_eq!(run["truncated_bytes"], gap);
    assert!(run.field("return").contains(&format!("[{gap} bytes of output were dropped here]")));
    let stored =
        fleet.brine(&["jobs", "output", run.field("jid"), "m1"]).exits(0).says(&gap.to_string());
    assert!(stored.stdout == [&whole[..head], &whole[head + gap..]].concat());
}

#[test]
fn endless_output_leaves_memory_flat_on_both_ends() {
    let fleet = Fleet::start(1);
    fleet.run("m1", "seq 100000").is("succeeded", true);
    let peaks = || [MASTER, "m1"].map(|name| usage(fleet.service(name).process).peak_kib);
    let before = peaks();

    let jid = fleet.submit(&["m1", "cmd.run", "yes | head -c 400M; echo far > $FLEET/f; yes"]);
    let mut supervisor_heap_kib = 0;
    let supervisor = until_some("there is a supervisor", || fleet.supervisors().pop());
    until("it is far past max_output", || {
        supervisor_heap_kib = supervisor_heap_kib.max(heap_kib(supervisor).unwrap_or(0));
        !fleet.read("f").is_empty()
    });
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    let outcome = block_on(fleet.client().wait(&jid)).unwrap().remove(0).outcome.unwrap();
    assert_eq!(outcome.status().name(), "cancelled");
    assert!(outcome.truncated_bytes > 0);

    let growth_kib = [peaks()[0] - before[0], peaks()[1] - before[1], supervisor_heap_kib];
    assert!(
        growth_kib.iter().all(|kib| *kib < 32 << 10),
        "master, minion, supervisor: {growth_kib:?}"
    );
    let stored = fleet
        .brine(&["jobs", "output", &jid, "m1"])
        .exits(0)
        .says(&outcome.truncated_bytes.to_string());
    assert_eq!(stored.bytes.len(), (128 + 1) << 20);
    assert!(stored.stdout.starts_with("y\ny\n") && stored.stdout.trim_end().ends_with("y\ny"));
}

#[test]
fn output_that_dies_with_its_supervisor_is_owned_up_to() {
    let fleet = Fleet::start_with(1, "max_output: 10");
    let run = fleet.run("m1", "seq 200000; kill -9 $PPID; sleep 999");
    run.is("interrupted", true).because("past max_output").returns("1\n2\n3\n4\n5");
}

#[test]
fn removing_a_runs_output_from_the_master_costs_only_that_output() {
    let fleet = Fleet::start_with(1, SLED);
    let jid = fleet.begin("m1", &format!("seq 20000; {}; seq 5000", Fleet::GATE));
    until("the first part is stored", || fleet.output(&jid, "m1") == numbers(20000));
    std::fs::remove_dir_all(fleet.data_dir(MASTER).join("store/output")).unwrap();
    fleet.open_gate();
    fleet.attach(&jid).is("succeeded", true);
    fleet.brine(&["jobs", "output", &jid, "m1"]).exits(0).says("were dropped");
}
