//! Queries are answered beside the commit loop, and still see every commit that came before them.

use std::time::{Duration, Instant};

use brine_integration_tests::harness::*;
use brine_messages::limits::MESSAGE;
use brine_messages::v1::{self, Submit, reply, request};
use brine_proto::client::{Client, Events, Heard, Since};
use brine_transport::sockets;
use brine_transport::zmtp::{Connection, SocketType};
use futures_util::future::join_all;
use tokio::net::UnixStream;

const WRITE_LOCK: i32 = i32::from_be_bytes(*b"brin");
const LONGEST_FOLLOW: Duration = Duration::from_secs(60);

fn ping() -> Submit {
    Submit::new("m1", "test.ping", [""; 0])
}

/// How many sessions hold the write lock, or else wait for it.
fn sessions_at_the_lock(database: &Postgres, granted: bool) -> String {
    database.sql(&format!(
        "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) \
         WHERE locktype = 'advisory' AND (classid, objid) = ({WRITE_LOCK}, 0) \
           AND granted = {granted} AND (application_name = 'psql') = {granted}"
    ))
}

#[test]
fn jobs_output_and_events_are_read_while_another_session_holds_the_write_lock() {
    if !needs::postgres() {
        return;
    }
    let (mut fleet, _wires) = Fleet::with_masters(1, "");
    fleet.add_minions(1);
    let run = fleet.run("m1", "seq 400000");
    let jid = run.field("jid");
    let replay = ["events", "--out=jsonl", "--since", "0", "--count", "4"];
    let events = fleet.brine(&replay).exits(0).stdout;

    let database = fleet.its_database().unwrap();
    database.sql("CREATE TABLE brine.released ()");
    // The session is never idle, so the master does not end it as a silent one.
    let hold = format!(
        "DO $$ BEGIN PERFORM pg_advisory_xact_lock({WRITE_LOCK}, 0); FOR i IN 1..500 LOOP \
         EXIT WHEN EXISTS (SELECT FROM brine.released); PERFORM pg_sleep(0.05); END LOOP; END $$"
    );
    std::thread::scope(|scope| {
        scope.spawn(|| database.sql(&hold));
        until("the test has the lock", || sessions_at_the_lock(database, true) == "1");
        until("the engine waits for it", || sessions_at_the_lock(database, false) == "1");

        // A Submit with this request id could be waiting for the lock too.
        let in_doubt = scope.spawn(|| fleet.brine(&["jobs", "show", "some-request"]));
        assert!(fleet.show(jid) == run);
        assert!(fleet.attach(jid) == run);
        assert_eq!(fleet.output(jid, "m1").lines().count(), 400_000);
        assert!(fleet.brine(&["jobs"]).exits(0).stdout.contains(jid));
        assert_eq!(fleet.brine(&replay).exits(0).stdout, events);

        assert_eq!(sessions_at_the_lock(database, true), "1");
        assert!(!in_doubt.is_finished(), "it has denied a job that may yet be made");
        database.sql("INSERT INTO brine.released DEFAULT VALUES");
        in_doubt.join().unwrap().says("no job");
    });
    fleet.run("m1", "true").is("succeeded", true);
}

#[test]
fn queries_about_minions_take_no_write_lock_and_put_off_no_renewal_of_the_lease() {
    if !needs::postgres() {
        return;
    }
    let mut fleet = Fleet::new("");
    fleet.database().restart(&["log_statement=all"]);
    let url = fleet.database().url();
    fleet.add_master(MASTERS[0], &url, "");
    fleet.add_master(MASTERS[1], &url, "");
    fleet.add_minion_on("m1", &[MASTERS[0]]);
    let database = fleet.its_database().unwrap();
    let count = |statement: &str| database.log().matches(statement).count();
    let locks_before = count("pg_advisory_xact_lock(");
    let commits_before = count("INSERT INTO brine.commits");

    let began = Instant::now();
    let mut rounds = 0;
    block_on(async {
        let mut client = fleet.client();
        let target = ping().target.unwrap();
        while rounds < 100 || began.elapsed() < Duration::from_secs(4) {
            assert_eq!(client.minions().await.unwrap().len(), 1);
            assert!(client.minion("m1").await.unwrap().grains.is_some());
            assert_eq!(client.preview(&target).await.unwrap().minions, ["m1"]);
            assert!(client.api_tokens().await.unwrap().is_empty());
            rounds += 1;
        }
    });
    // Each master takes the lock a few times a second, for its timers and its lease.
    let locks = count("pg_advisory_xact_lock(") - locks_before;
    assert!(locks as u64 <= 10 * (began.elapsed().as_secs() + 2), "{locks} in {rounds} rounds");
    assert!(count("INSERT INTO brine.commits") - commits_before >= 5);
    assert!(!fleet.service(MASTERS[1]).text().contains("lost its lease"));
}

#[test]
fn what_one_master_has_confirmed_another_shows_at_once() {
    if !needs::postgres() {
        return;
    }
    let (mut fleet, _wires) = Fleet::with_masters(2, "");
    fleet.add_minion_on("m1", &[MASTERS[0]]);
    let [mut writer, mut reader] = [0, 1].map(|index| fleet.client_of(MASTERS[index]));
    block_on(async {
        for round in 1..=20 {
            let jid = writer.submit(ping()).await.unwrap().jid;
            assert_eq!(reader.job(&jid).await.unwrap().jid, jid);
            let topic_prefix = format!("brine/job/{jid}/new");
            let read = v1::ReadEvents { topic_prefix, ..Default::default() };
            assert_eq!(reader.read_events(read).await.unwrap().events.len(), 1);

            let name = format!("token{round}");
            let scope = v1::api_token::Scope::ReadOnly.into();
            let create = v1::CreateApiToken { name, scope, rules: vec![], lifetime_ms: 60_000 };
            writer.create_api_token(create).await.unwrap();
            assert_eq!(reader.api_tokens().await.unwrap().len(), round);
        }
    });
}

#[test]
fn a_query_sees_the_command_before_it_even_if_the_client_has_not_waited_for_that() {
    let fleet = Fleet::start(1);
    block_on(async {
        let stream = UnixStream::connect(fleet.socket_dir().join(sockets::CONTROL)).await.unwrap();
        let mut connection = Connection::new(stream, SocketType::Dealer, MESSAGE);
        for _ in 0..20 {
            let submit = ping();
            let get = v1::GetJob { job: submit.request_id.clone() };
            for body in [request::Body::Submit(submit), request::Body::GetJob(get)] {
                connection.queue(&v1::Request { body: Some(body), ..Default::default() });
            }
            for _ in 0..2 {
                let body = connection.receive::<v1::Reply>().await.unwrap().body;
                assert!(matches!(body, Some(reply::Body::Job(_))), "{body:?}");
            }
        }
    });
}

/// Submits a ping, and follows it with waits so long that one missed wake-up shows.
async fn ping_and_follow(client: &mut Client) {
    let jid = client.submit(ping()).await.unwrap().jid;
    let wait_ms = LONGEST_FOLLOW.as_millis() as u64;
    let began = Instant::now();
    let follow = v1::Follow { jid, wait_ms, ..Default::default() };
    let mut progress = client.progress(follow.clone()).await.unwrap();
    let mut runs = progress.runs.len();
    while !progress.done {
        let next = v1::Follow { cursor: progress.cursor, ..follow.clone() };
        progress = client.progress(next).await.unwrap();
        runs += progress.runs.len();
    }
    assert!(began.elapsed() < LONGEST_FOLLOW, "the follower was not woken");
    assert_eq!(runs, 1);
}

#[test]
fn amid_commits_no_follower_misses_its_end_and_each_replay_joins_the_live_events() {
    const CLIENTS: usize = 4;
    const JOBS_EACH: usize = 25;
    let fleet = Fleet::start(1);
    let listen = async || {
        let mut events = Events::connect(fleet.client(), "", Since::Sequence(0)).await.unwrap();
        let mut last = 0;
        let mut outcomes = 0;
        while outcomes < CLIENTS * JOBS_EACH {
            let Heard::Event { event, .. } = events.next().await.unwrap() else {
                panic!("events are missing after {last}");
            };
            assert!(last == 0 || event.sequence == last + 1, "{} after {last}", event.sequence);
            last = event.sequence;
            outcomes += usize::from(matches!(event.body, Some(v1::event::Body::Ret(_))));
        }
    };
    // Each client starts to listen at another point of the work.
    let work = async |listens_after: usize| {
        let mut client = fleet.client();
        for _ in 0..listens_after {
            ping_and_follow(&mut client).await;
        }
        let the_rest = async {
            for _ in listens_after..JOBS_EACH {
                ping_and_follow(&mut client).await;
            }
        };
        tokio::join!(listen(), the_rest);
    };
    block_on(join_all((0..CLIENTS).map(|number| work(5 * number))));
}
