//! The demo's tour. Each step runs the real CLI, and checks what the master has then recorded.

use std::io::{self, Write};

use brine_messages::v1::{Job, Status};

use super::fleet::{Fleet, MINIONS};
use crate::failure::{Exit, Failure};
use crate::shell::quote;

const MOTD: &str = "\
motd:
  file.managed:
    - name: {{ (opts.root_dir ~ '/motd') | yaml }}
    - contents: Welcome to {{ grains.id }}.
announce:
  cmd.run:
    - name: echo the message has changed
    - onchanges: [motd]
";

pub async fn take(fleet: &mut Fleet) -> Result<(), Failure> {
    use Status::{Succeeded, TimedOut, Undelivered};

    fleet.start().await?;
    say(&format!(
        "A master and three minions are running on loopback, in {}.",
        fleet.dir().display()
    ))?;

    say("\n== 1. A command, on every minion")?;
    job(fleet, &["*", "cmd.run", "uname -sr"], &[(Succeeded, 3)]).await?;

    say("\n== 2. Live output")?;
    job(
        fleet,
        &["--stream", "web*", "cmd.run", "for n in 1 2 3; do echo step $n; sleep 0.3; done"],
        &[(Succeeded, 2)],
    )
    .await?;

    say(
        "\n== 3. A daemon holds stdout. The run ends when its command does, and the daemon lives on.",
    )?;
    job(fleet, &["web1", "cmd.run", "sleep 600 & echo started a daemon"], &[(Succeeded, 1)])
        .await?;

    say("\n== 4. A timeout kills the whole tree, and keeps the output so far.")?;
    job(
        fleet,
        &["web2", "cmd.run", "echo working; (sleep 600 &); sleep 600", "timeout=1"],
        &[(TimedOut, 1)],
    )
    .await?;
    check(
        fleet.commands().len() == 1,
        "the daemon has died, or a process has survived the timeout",
    )?;

    say("\n== 5. A minion is killed in mid-run. The run goes on, once, and its outcome arrives.")?;
    command(fleet, &["--async", "db1", "cmd.run", "echo before; sleep 1.5; echo after"]).await?;
    let has_started =
        |job: &Job| job.count(|status| matches!(status, Status::Queued | Status::Starting)) == 0;
    let jid = fleet
        .until("the run starts", async |client| {
            client.jobs(1).await.ok()?.pop().filter(has_started)
        })
        .await?
        .jid;
    fleet.kill("db1");
    fleet.until_up(MINIONS.len() - 1).await?;
    say("(kill -9 of the minion db1, and then a new one is started)")?;
    fleet.start_service("db1")?;
    job(fleet, &["jobs", "attach", &jid], &[(Succeeded, 1)]).await?;

    say("\n== 6. A minion is offline. Its run is undelivered: it did not start, and never will.")?;
    fleet.kill("web2");
    fleet.until_up(MINIONS.len() - 1).await?;
    job(fleet, &["-t", "1", "*", "cmd.run", "echo here"], &[(Succeeded, 2), (Undelivered, 1)])
        .await?;
    fleet.start_service("web2")?;
    fleet.until_up(MINIONS.len()).await?;

    say(
        "\n== 7. States: first what would change, then the change, and then nothing is left to do.",
    )?;
    let tree = fleet.dir().join("srv/salt");
    std::fs::create_dir_all(&tree)?;
    std::fs::write(tree.join("motd.sls"), MOTD)?;
    say(&format!("$ cat {}\n{MOTD}", tree.join("motd.sls").display()))?;
    job(fleet, &["web1", "state.apply", "motd", "test=True"], &[(Succeeded, 1)]).await?;
    let motd = fleet.dir().join("web1/motd");
    check(!motd.exists(), "test=True has written a file")?;
    job(fleet, &["--out=grouped", "*", "state.apply", "motd"], &[(Succeeded, 3)]).await?;
    check(std::fs::read_to_string(motd)? == "Welcome to web1.\n", "the file is wrong")?;
    job(fleet, &["--out=grouped", "*", "state.apply", "motd"], &[(Succeeded, 3)]).await?;

    say("\n== 8. Every run has an outcome on record.")?;
    command(fleet, &["jobs"]).await.map(drop)
}

fn say(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

fn check(holds: bool, otherwise: &str) -> Result<(), Failure> {
    if holds {
        Ok(())
    } else {
        Err(Failure::new(Exit::Failed, format!("the tour went wrong: {otherwise}")))
    }
}

async fn command(fleet: &mut Fleet, arguments: &[&str]) -> Result<Option<i32>, Failure> {
    say(&format!(
        "$ brine {}",
        arguments.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
    ))?;
    fleet.brine(arguments).await
}

/// Runs a CLI command, and checks how many runs of the latest job have each status.
async fn job(
    fleet: &mut Fleet,
    arguments: &[&str],
    expected: &[(Status, u32)],
) -> Result<(), Failure> {
    let code = command(fleet, arguments).await?;
    if let Some(code @ 1..) = code {
        say(&format!("(exit status {code})"))?;
    }
    let job = fleet.client.jobs(1).await?.pop().unwrap_or_default();
    let counts: Vec<(Status, u32)> =
        job.counts.iter().map(|count| (count.status(), count.runs)).collect();
    check(counts == expected, &format!("the runs ended as {counts:?}, not as {expected:?}"))
}
