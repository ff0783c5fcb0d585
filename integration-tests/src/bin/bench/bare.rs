//! A baseline for the master's CPU time: a bare server that sends one message to each minion over
//! TLS, and reads one back.
//!
//! It has the real master's runtime, TLS and framing, but no ledger, store or client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use brine_integration_tests::harness::{Background, Fleet, cpu_time, process};
use brine_messages::v1::admission::Verdict;
use brine_messages::v1::{
    Admission, Enroll, FromMaster, FromMinion, Heartbeat, Welcome, from_master,
};
use brine_messages::{PROTOCOL, limits};
use brine_transport::tls::{Acceptor, Identity};
use brine_transport::zmtp::{Connection, SocketType};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::{Semaphore, watch};

use crate::samples::Samples;

pub const NAME: &str = "--bare";

/// Measures the bare server's CPU time for each of `rounds` rounds with simulated minions.
pub fn cpu_of_rounds(minions: usize, rounds: usize) -> Samples {
    let fleet = Fleet::new("");
    let mut server = Command::new(std::env::current_exe().unwrap());
    server.args([NAME, &fleet.address.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = server.spawn().unwrap();
    let _swarm = Background::start(&mut fleet.swarm_command(minions));
    let (mut requests, server_process) =
        (server.stdin.take().unwrap(), process(&server.id().to_string()));
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut wait = || {
        writeln!(requests, "{minions}").unwrap();
        answers.next().unwrap().unwrap();
    };
    wait();
    let samples = Samples::take(rounds, || {
        let before = cpu_time(server_process);
        wait();
        cpu_time(server_process) - before
    });
    drop(requests);
    server.wait().unwrap();
    samples
}

/// Runs the bare server. For each number that it reads on stdin, it prints a line once that many
/// minions have linked or answered. Each number after the first starts a round.
pub fn serve(address: &str) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _context = runtime.enter();
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(address.parse().unwrap()).unwrap();
    let listener = socket.listen(4096).unwrap();
    let acceptor = Acceptor::new(&Identity::generate().unwrap()).unwrap();
    let (heard, (begin, rounds)) = (Arc::new(Semaphore::new(0)), watch::channel(()));
    let all_heard = heard.clone();
    runtime.spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            tokio::spawn(link(acceptor.clone(), tcp, rounds.clone(), heard.clone()));
        }
    });
    for (round, line) in std::io::stdin().lines().enumerate() {
        if round > 0 {
            begin.send_replace(());
        }
        runtime.block_on(all_heard.acquire_many(line.unwrap().parse().unwrap())).unwrap().forget();
        println!();
    }
}

async fn link(
    acceptor: Acceptor,
    tcp: TcpStream,
    mut rounds: watch::Receiver<()>,
    heard: Arc<Semaphore>,
) -> Option<()> {
    let (stream, _) = acceptor.accept(tcp).await.ok()?;
    let mut peer = Connection::new(stream, SocketType::Router, limits::MESSAGE);
    peer.receive::<Enroll>().await.ok()?;
    let lost_after_ms = Duration::from_secs(3600).as_millis() as u64;
    let welcome = Verdict::Welcome(Welcome { protocol: PROTOCOL, lost_after_ms });
    peer.queue(&Admission { verdict: Some(welcome) });
    loop {
        peer.receive::<FromMinion>().await.ok()?;
        heard.add_permits(1);
        rounds.changed().await.ok()?;
        peer.queue(&FromMaster { body: Some(from_master::Body::Heartbeat(Heartbeat {})) });
    }
}
