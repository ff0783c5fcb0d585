//! Past each limit of `docs/limits.md` the refusal is clear, and everyone else goes on.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use brine_integration_tests::harness::*;
use brine_messages::limits::{CALL, MESSAGE, NESTING, SMALL_MESSAGE};
use brine_messages::v1::admission::Verdict;
use brine_messages::v1::{self, Reply, Submit, Value, reply};
use brine_transport::tls::Identity;
use brine_transport::zmtp::{self, Connection, SocketType};

/// The start of a frame of this size. Its body never comes.
fn frame_header(size: usize) -> Vec<u8> {
    [&[2], &(size as u64).to_be_bytes()[..]].concat()
}

#[test]
fn an_oversized_frame_is_refused_at_its_header() {
    let fleet = Fleet::start(1);
    block_on(async {
        let mut stream = UnixStream::connect(fleet.socket_dir().join("control.sock")).unwrap();
        stream
            .write_all(
                &[zmtp::opening(SocketType::Dealer).to_vec(), frame_header(MESSAGE + 1)].concat(),
            )
            .unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        assert!(String::from_utf8_lossy(&answer).contains("the limit is 4194304"));

        let mut unknown_host =
            Impostor::connect(fleet.address, &Identity::generate().unwrap()).await;
        unknown_host.0.queue_frames(&[vec![0; SMALL_MESSAGE + 1]]);
        assert_eq!(unknown_host.until_closed().await, [""; 0]);

        let mut minion = Impostor::link(fleet.address, "large").await;
        minion.0.queue_frames(&[vec![0; MESSAGE + 1]]);
        minion.until_closed().await;
    });
    fleet.service(MASTER).wait_for("the limit is 4194304");
    fleet.run("m1", "true").is("succeeded", true);
}

#[test]
fn arguments_up_to_the_limit_work_and_larger_or_deeper_ones_are_refused() {
    let fleet = Fleet::start(1);
    let submit = |submit: Submit| {
        let submit = Submit { delivery_wait_ms: Some(100_000), ..submit };
        block_on(fleet.client().submit(submit))
            .map(|job| job.jid)
            .map_err(|error| error.to_string())
    };
    let with_stdin = |size| {
        submit(Submit::new(
            "m1",
            "cmd.run",
            ["wc -c".into(), format!("stdin={}", "x".repeat(size))],
        ))
    };
    fleet.attach(&with_stdin(CALL - 100).unwrap()).returns((CALL - 100).to_string());
    assert!(with_stdin(CALL).unwrap_err().contains("1 MiB at most"));
    assert!(with_stdin(MESSAGE).unwrap_err().contains("4 MiB at most"));

    let nested = |depth| {
        let mut job = Submit::new("m1", "test.echo", [""; 0]);
        job.call
            .as_mut()
            .unwrap()
            .args
            .push((0..depth).fold(Value::from("x"), |inner, _| vec![inner].into()));
        submit(job)
    };
    assert!(nested(NESTING).is_ok());
    assert!(nested(NESTING + 1).unwrap_err().contains("24 deep"));
    assert!(nested(200).unwrap_err().contains("recursion limit"));
    let brackets = format!("env={}", "[".repeat(50_000));
    fleet.call(&["m1", "cmd.run", "true", &brackets]).is("rejected", false);
}

#[test]
fn runs_past_max_runs_wait_their_turn_and_their_delivery_wait_with_them() {
    let fleet = Fleet::start_with(1, "max_runs: 2");
    let script = format!("echo + >> $FLEET/f; echo a; {}; echo - >> $FLEET/f", Fleet::GATE);
    let mut jids = vec![fleet.begin("m1", &script), fleet.begin("m1", &script)];
    jids.extend((0..6).map(|_| fleet.submit(&["-t", "5", "m1", "cmd.run", &script])));
    fleet.call(&["m1", "test.ping"]).is("succeeded", true);
    let_pass(std::time::Duration::from_secs(6));
    assert_eq!((&fleet.show(&jids[7])["status"], &*fleet.read("f")), (&"queued".into(), "+\n+\n"));

    fleet.open_gate();
    jids.iter().for_each(|jid| drop(fleet.attach(jid).is("succeeded", true)));
    let mut at_once = 0;
    for line in fleet.read("f").lines() {
        at_once += if line == "+" { 1 } else { -1 };
        assert!(at_once <= 2);
    }
}

#[test]
fn while_open_jobs_hold_more_than_keep_jobs_bytes_output_is_dropped_and_counted() {
    let mut fleet = Fleet::start_with(1, "keep_jobs_bytes: 1MiB\nmax_output: 3MiB");
    let print = |bytes: u32| format!("head -c {bytes} /dev/zero");
    let open = fleet.submit(&["m1", "cmd.run", &format!("{}; {}", print(9_000_000), Fleet::GATE)]);
    fleet.service(MASTER).wait_for("the rest of this run's output is dropped");
    fleet.run("m1", "echo small").returns("small");
    fleet.restart(MASTER);
    let beside = fleet.run("m1", &print(500_000));
    fleet.open_gate();

    for (run, printed, kept) in
        [(beside, 500_000, 64 << 10), (fleet.attach(&open), 9_000_000, 1_000_000)]
    {
        let run = run.is("succeeded", true);
        let dropped = run["truncated_bytes"].as_u64().unwrap() as usize;
        let output = fleet.brine(&["jobs", "output", run.field("jid"), "m1"]);
        let stored = output.says(&format!("{dropped} bytes")).bytes.len();
        assert!(
            stored + dropped == printed && (kept..kept + 200_000).contains(&stored),
            "{stored}"
        );
    }
    assert_eq!(fleet.run("m1", &print(500_000))["truncated_bytes"], 0);
}

#[test]
fn idle_handshakes_are_capped_and_timed_and_keep_no_other_address_out() {
    brine_sys::host::raise_descriptor_limit().unwrap();
    let fleet = Fleet::start(0);
    let master = fleet.service(MASTER).process;
    let before = usage(master).descriptors;
    let flood: Vec<TcpStream> =
        (0..700).map(|_| TcpStream::connect(fleet.address).unwrap()).collect();
    assert_eq!(flood.last().unwrap().read(&mut [0]).unwrap(), 0);
    flood.iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    let is_open = |stream: &&TcpStream| {
        stream.peek(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    let count_open = || flood.iter().filter(is_open).count();
    until("those that waited for a handshake are closed", || count_open() <= 512);
    assert_eq!(count_open(), 512);
    // The master may have opened a second connection to its database since.
    let slack = if fleet.its_database().is_some() { 4 } else { 0 };
    assert!(usage(master).descriptors <= before + 512 + slack);

    block_on(async {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((fleet.address.ip(), 0).into()).unwrap();
        let key = Identity::generate().unwrap();
        let connector = brine_transport::tls::Connector::new(&key).unwrap();
        connector.connect(socket.connect(fleet.address).await.unwrap()).await.unwrap();
    });
    until("the others are closed", || count_open() == 0 && usage(master).descriptors <= before);
}

#[test]
#[ignore = "takes a minute; .ci/full runs it"]
fn past_ten_thousand_pending_keys_only_a_token_gets_in() {
    let mut fleet = crate::enrolment::manual_fleet();
    let apply = async |number: u32| {
        Impostor::enrol(fleet.address, &Identity::generate().unwrap(), &format!("k{number}"))
            .await
            .1
    };
    block_on(async {
        for first in (0..10_000).step_by(50) {
            let verdicts = futures_util::future::join_all((first..first + 50).map(apply)).await;
            assert!(verdicts.iter().all(|verdict| matches!(verdict, Verdict::Pending(_))));
        }
        assert!(
            matches!(apply(10_000).await, Verdict::Refused(why) if why.contains("use a join token"))
        );
    });
    fleet.configure_minion("m1", &crate::enrolment::token_config(&fleet, &[]));
    fleet.start_service("m1");
    fleet.wait_until_up(1);
}

#[test]
fn a_subscriber_that_stalls_is_cut_off_and_catches_up_and_holds_up_no_other() {
    let fleet = Fleet::start(1);
    let [stalled, healthy] = [(); 2].map(|()| fleet.background(&["events"]));
    [&stalled, &healthy].iter().for_each(|events| events.wait_for("Listening"));
    stalled.signal(Signal::SIGSTOP);

    // Each job makes two events of this size.
    let text = "x".repeat(500_000);
    for _ in 0..20 {
        let submit =
            Submit { delivery_wait_ms: Some(100_000), ..Submit::new("m1", "test.echo", [&text]) };
        let jid = block_on(fleet.client().submit(submit)).unwrap().jid;
        healthy.wait_for(&format!("brine/job/{jid}/ret/m1"));
    }
    assert_eq!(
        fleet.service(MASTER).text().matches("disconnected a subscriber that is 16 MiB").count(),
        1
    );
    stalled.signal(Signal::SIGCONT);
    let rets = |events: &Background| events.text().matches("/ret/m1\t").count();
    until("it has caught up from the store", || rets(&stalled) == 20);
}

/// A client with this request queued many times.
async fn pester(
    fleet: &Fleet,
    body: v1::request::Body,
    times: usize,
) -> Connection<tokio::net::UnixStream> {
    let stream = tokio::net::UnixStream::connect(fleet.socket_dir().join("control.sock"));
    let mut client = Connection::new(stream.await.unwrap(), SocketType::Dealer, MESSAGE);
    let request = v1::Request { body: Some(body), ..Default::default() };
    (0..times).for_each(|_| client.queue(&request));
    client
}

#[test]
fn clients_that_do_not_read_cannot_fill_the_engines_queue() {
    let fleet = Fleet::start(1);
    let job = fleet.call(&["m1", "test.echo", &"x".repeat(20_000)]).field("jid").to_owned();
    block_on(async {
        // Together the clients have more requests in flight than the master's queue holds.
        let deafen = async |_| {
            let get = v1::request::Body::GetJob(v1::GetJob { job: job.clone() });
            let mut client = pester(&fleet, get, 2000).await;
            client.receive::<Reply>().await.unwrap();
            client
        };
        let _deaf = futures_util::future::join_all((0..60).map(deafen)).await;
        (0..3).for_each(|_| drop(fleet.run("m1", "true").is("succeeded", true)));
    });
}

#[test]
fn a_client_or_a_minion_that_does_not_read_holds_up_nobody_else() {
    let fleet = Fleet::start(2);
    let jid =
        fleet.call(&["m1", "cmd.run_stderr", "head -c 2000000 /dev/zero"]).field("jid").to_owned();
    let master = fleet.service(MASTER).process;
    let before = usage(master).peak_kib;
    fleet.freeze("m2");
    let mut client = fleet.client();
    block_on(async {
        let read = v1::ReadOutput { jid, minion: "m1".into(), position: 0 };
        let mut deaf = pester(&fleet, v1::request::Body::ReadOutput(read), 500).await;
        assert!(matches!(
            deaf.receive::<Reply>().await.unwrap().body,
            Some(reply::Body::Output(_))
        ));

        // More than the frozen minion's socket takes.
        for _ in 0..15 {
            client.submit(Submit::new("m2", "test.echo", ["x".repeat(500_000)])).await.unwrap();
        }
        fleet.run("m1", "true").is("succeeded", true);
        assert!(
            usage(master).peak_kib < before + 100_000,
            "{before} KiB, then {:?}",
            usage(master)
        );
        for _ in 1..500 {
            deaf.receive::<Reply>().await.unwrap();
        }
    });
}

/// `scripts/bench` times the pings.
fn pings_get_through_a_flood(minions: usize, bytes: u32) {
    let fleet = Fleet::start_with(minions, "lost_after: 20");
    let script = format!("head -c {bytes} /dev/zero; {}", Fleet::GATE);
    let jid = fleet.submit(&["*", "cmd.run_stderr", &script]);
    let mut client = fleet.client();
    let runs = || block_on(fleet.client().runs(&jid, "")).unwrap().runs;
    let stored = || runs().iter().map(|run| run.output_end).sum();
    until_at_any_pace("all output is in", stored, || {
        fleet.brine(&["-t", "100", "*", "test.ping"]).exits(0);
        runs().iter().all(|run| run.output_end > bytes.into())
    });
    fleet.open_gate();
    for run in block_on(client.wait(&jid)).unwrap() {
        assert_eq!((run.status().name(), run.outcome.unwrap().truncated_bytes), ("succeeded", 0));
    }
    assert_eq!(fleet.brine(&["jobs", "output", &jid, "m1"]).bytes.len(), bytes as usize);
    assert!(!fleet.service(MASTER).text().contains(" down "));
    assert!(usage(fleet.service(MASTER).process).peak_kib < 150_000);
}

#[test]
fn pings_get_through_20_mb_of_output_from_each_of_5_minions() {
    pings_get_through_a_flood(5, 20_000_000);
}

#[test]
#[ignore = "writes 2.4 GB; .ci/full runs it"]
fn pings_get_through_60_mb_of_output_from_each_of_20_minions() {
    pings_get_through_a_flood(20, 60_000_000);
}
