//! The chaos test's jobs, and the client that submits and follows each.

use std::path::PathBuf;
use std::time::Duration;

use brine_messages::Jid;
use brine_messages::v1::error::Kind;
use brine_messages::v1::submit::Limit;
use brine_messages::v1::{Run, Submit};
use brine_proto::client::{Client, ClientError};

use super::rollback;
use crate::harness::block_on;

/// The shell command of one job, and what is expected of it.
pub struct Script {
    lines: u32,
    pub exit_code: i32,
    /// The command never ends by itself, so its deadline must kill it.
    pub hangs: bool,
    pub cancelled: bool,
}

impl Script {
    pub fn new(lines: u32, exit_code: i32) -> Self {
        Self { lines, exit_code, hangs: false, cancelled: false }
    }

    fn command(&self, pause: &str) -> String {
        let Self { lines, exit_code, .. } = self;
        format!(
            "echo $BRINE_RUN >> $FLEET/started; echo $BRINE_RUN; seq {lines}; sleep {pause}; \
             echo end; echo $BRINE_RUN >> $FLEET/finished; exit {exit_code}"
        )
    }

    /// The whole output of one run. `name` is `JID:MINION`.
    pub fn output(&self, name: &str) -> String {
        let lines: String = (1..=self.lines).map(|number| format!("{number}\n")).collect();
        format!("{name}\n{lines}end\n")
    }
}

pub struct Sent {
    pub jid: String,
    pub script: Script,
    /// The runs as the client saw them end. Empty if the master said that there is no such job.
    pub runs: Vec<Run>,
    pub ended_at: Jid,
}

/// Submits a job to one master, and then cancels or follows it on the next master.
pub fn send(sockets: &[PathBuf], seed: u64, number: u64) -> Sent {
    let mut random = fastrand::Rng::with_seed(seed << 32 | number);
    let lines = if random.u32(..25) == 0 { 40_000 } else { random.choice([0, 3, 1000]).unwrap() };
    let script = Script {
        hangs: random.u32(..20) == 0,
        cancelled: random.u32(..10) == 0,
        ..Script::new(lines, i32::from(random.u32(..10) == 0))
    };
    let pause =
        random.choice(["0", "0.05", "0.3", "0.3", "1"]).filter(|_| !script.hangs).unwrap_or("9999");
    let is_hurried = script.hangs || random.u32(..15) == 0;
    let submit = Submit {
        delivery_wait_ms: random.choice([500, 20_000, 20_000]),
        limit: Some(Limit::DeadlineMs(if is_hurried { 300 } else { 6000 })),
        ..Submit::new("*", "cmd.run", [script.command(pause)])
    };
    let cancel_after = script.cancelled.then(|| Duration::from_millis(random.u64(..400)));

    let [mut first, mut next] = [number, number + 1].map(|index| {
        Client::new(&sockets[index as usize % sockets.len()])
            .with_patience(Duration::from_secs(600))
    });
    block_on(async {
        let jid = retry(async || first.submit(submit.clone()).await).await.unwrap().jid;
        if let Some(delay) = cancel_after {
            tokio::time::sleep(delay).await;
            retry(async || next.cancel(&jid).await).await;
        }
        let runs = retry(async || next.wait(&jid).await).await.unwrap_or_default();
        Sent { runs, jid, script, ended_at: rollback::now() }
    })
}

/// Repeats a request for as long as it fails without effect, because no master or no store is
/// available. `None` if there is no such job.
async fn retry<T>(mut request: impl AsyncFnMut() -> Result<T, ClientError>) -> Option<T> {
    loop {
        match request().await {
            Err(ClientError::NoMaster { .. }) => {}
            Err(error) if error.is(Kind::Unavailable) => {}
            Err(error) if error.is(Kind::NotFound) => return None,
            answer => return Some(answer.unwrap()),
        }
        tokio::time::sleep(Duration::from_millis(50)).await
    }
}
