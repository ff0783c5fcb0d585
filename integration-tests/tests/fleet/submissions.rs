//! Each submission makes one job, and a client can always learn all about it.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};

use brine_integration_tests::harness::*;
use brine_messages::v1::Submit;
use brine_proto::client::{Client, ClientError};

/// Relays one connection. Returns true if it broke that off in place of passing on a job.
fn relay(mut near: UnixStream, mut far: UnixStream, drop_job: bool) -> bool {
    let (mut requests, mut to_master) = (near.try_clone().unwrap(), far.try_clone().unwrap());
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut requests, &mut to_master);
        to_master.shutdown(Shutdown::Both)
    });
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = far.read(&mut buffer) {
        if drop_job && buffer[..count].windows(7).any(|bytes| bytes == b"cmd.run") {
            near.shutdown(Shutdown::Both).unwrap();
            return true;
        }
        let _ = near.write_all(&buffer[..count]);
    }
    false
}

#[test]
fn a_submit_whose_reply_is_dropped_and_that_is_sent_again_makes_one_job() {
    let fleet = Fleet::start(1);
    let (real, front) = (fleet.socket_dir().join("control.sock"), fleet.path("control.sock"));
    let listener = UnixListener::bind(front).unwrap();
    let (dropped, drops) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut left = 3;
        for near in listener.incoming() {
            if relay(near.unwrap(), UnixStream::connect(&real).unwrap(), left > 0) {
                left -= 1;
                dropped.send(()).unwrap();
            }
        }
    });

    let submit = Submit::new("m1", "cmd.run", ["echo x >> $FLEET/f"]);
    let submit = Submit { delivery_wait_ms: Some(100_000), ..submit };
    let job = block_on(Client::new(fleet.dir()).submit(submit.clone())).unwrap();
    assert_eq!(drops.try_iter().count(), 3);
    fleet.attach(&submit.request_id).is("succeeded", true);
    let jobs = block_on(fleet.client().jobs(10)).unwrap();
    assert_eq!((jobs.len(), &jobs[0].jid, &*fleet.read("f")), (1, &job.jid, "x\n"));

    let other = Submit { request_id: submit.request_id, ..Submit::new("m1", "cmd.run", ["false"]) };
    let refusal = block_on(fleet.client().submit(other)).unwrap_err();
    assert!(
        matches!(&refusal, ClientError::Refused(error) if error.message.contains("another job"))
    );
}

#[test]
fn a_thousand_submissions_at_once_get_a_thousand_jids() {
    brine_sys::host::raise_descriptor_limit().unwrap();
    let fleet = Fleet::start(1);
    let jids: BTreeSet<String> = block_on(async {
        let mut clients = Vec::new();
        for _ in 0..1000 {
            clients.push(fleet.client());
            clients.last_mut().unwrap().info().await.unwrap();
        }
        let submit = |mut client: Client| async move {
            let submit = Submit::new("m1", "test.ping", [""; 0]);
            let job =
                client.submit(Submit { delivery_wait_ms: Some(100_000), ..submit }).await.unwrap();
            assert_eq!(client.wait(&job.jid).await.unwrap()[0].status().name(), "succeeded");
            job.jid
        };
        futures_util::future::join_all(clients.into_iter().map(submit)).await.into_iter().collect()
    });
    assert_eq!(jids.len(), 1000);
}

#[test]
fn a_client_that_attaches_after_the_end_sees_everything() {
    let mut fleet = Fleet::start(2);
    let live =
        fleet.brine(&["-t", "100", "--out=jsonl", "*", "cmd.run", "seq 30000; exit 4"]).exits(1);
    let jid = live.records()[0].field("jid").to_owned();
    fleet.kill("m1");
    fleet.restart(MASTER);

    assert!(
        fleet.brine(&["jobs", "attach", "--out=jsonl", &jid]).exits(1).records() == live.records()
    );
    let replay = fleet.brine(&["jobs", "attach", "--stream", &jid]).exits(1).stdout;
    for minion in ["m1: ", "m2: "] {
        let lines =
            replay.lines().filter_map(|line| line.strip_prefix(minion)?.parse::<u32>().ok());
        assert!(lines.eq(1..=30_000));
    }
}

#[test]
fn twelve_jobs_at_once_never_see_each_others_env_cwd_or_stdin() {
    let fleet = Fleet::start(1);
    // Each job waits until all have started, so they are sure to overlap.
    let script = "echo >> $FLEET/here; until [ $(wc -l < $FLEET/here) = 12 ]; do sleep 0.02; done
        env | grep ^OWN; basename $PWD; cat; echo; ls /proc/$$/fd";
    let jids: Vec<String> = (0..12)
        .map(|number| {
            let dir = fleet.path(&format!("dir{number}"));
            std::fs::create_dir(&dir).unwrap();
            let (env, stdin) =
                (format!("env={{OWN{number}: v{number}}}"), format!("stdin=in{number}"));
            fleet.submit(&[
                "m1",
                "cmd.run",
                script,
                &env,
                &format!("cwd={}", dir.display()),
                &stdin,
            ])
        })
        .collect();
    for (n, jid) in jids.iter().enumerate() {
        fleet
            .attach(jid)
            .is("succeeded", true)
            .returns(format!("OWN{n}=v{n}\ndir{n}\nin{n}\n0\n1\n2"));
    }
}

#[test]
fn a_request_id_with_other_options_is_a_conflict_and_not_the_earlier_job() {
    use brine_messages::v1::{Batch, batch::Size, submit::Limit};
    let fleet = Fleet::start(1);
    let first = Submit::new("m1", "cmd.run", ["true"]);
    let submit = |submit: Submit| block_on(fleet.client().submit(submit)).map(|job| job.jid);
    let jid = submit(first.clone()).unwrap();
    let batch = Some(Batch { size: Some(Size::Runs(1)), ..Batch::default() });
    for other in [
        Submit { batch, ..first.clone() },
        Submit { subset: 1, ..first.clone() },
        Submit { limit: Some(Limit::DeadlineMs(9)), ..first.clone() },
        Submit { delivery_wait_ms: Some(9), ..first.clone() },
    ] {
        assert!(submit(other).unwrap_err().to_string().contains("belongs to another job"));
    }
    assert_eq!(submit(first).unwrap(), jid);
}
