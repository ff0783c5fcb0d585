//! Has each pillar rendered by a process of its own, so that no template or secret source can
//! hold up the master, fill its memory or crash it. Nothing is kept.

use std::io;

use brine_config::{MasterConfig, PillarConfig};
use brine_process::{Isolation, Launch, descriptors};
use brine_proto::MinionId;
use brine_proto::limits::{GRACE, PILLAR, RUNNER_STOP};
use brine_sls::target::Nodegroups;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use serde_json::{Value as Json, json};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// The first argument by which the binary knows that it is to render a pillar.
const RENDERER: &str = "brine-pillar";
const AT_ONCE: usize = 32;

pub struct Pillars {
    config: PillarConfig,
    nodegroups: Nodegroups,
    processes: Semaphore,
}

impl Pillars {
    pub fn new(config: &MasterConfig) -> Self {
        Self {
            config: config.base.pillar.clone(),
            nodegroups: config.nodegroups.clone(),
            processes: Semaphore::new(AT_ONCE),
        }
    }

    /// `grains` and the result are JSON. The error is for the minion, and quotes no pillar.
    pub async fn render(
        &self,
        minion: &MinionId,
        grains: &[u8],
        pillarenv: &str,
    ) -> Result<Vec<u8>, String> {
        let _process = self.processes.acquire().await;
        let request = json!({
            "config": self.config,
            "nodegroups": self.nodegroups,
            "id": minion.as_str(),
            "grains": serde_json::from_slice::<Json>(grains).unwrap_or_default(),
            "pillarenv": pillarenv,
        });
        let (status, output) = (self.run(&request).await)
            .map_err(|error| format!("The master cannot start to render pillar: {error}."))?;
        match status {
            WaitStatus::Exited(_, 0) => Ok(output),
            WaitStatus::Exited(_, 1) if !output.is_empty() => {
                Err(String::from_utf8_lossy(&output).into())
            }
            WaitStatus::Signaled(_, signal, _) => {
                Err(format!("The process that renders pillar was killed with {signal}."))
            }
            _ => Err("The process that renders pillar has ended with no result.".into()),
        }
    }

    async fn run(&self, request: &Json) -> io::Result<(WaitStatus, Vec<u8>)> {
        let (reader, writer) = io::pipe()?;
        let reader = Receiver::from_owned_fd(reader.into())?;
        let mut launch = Launch::of_self(RENDERER, Isolation::Dependent);
        launch.stdin =
            Some(descriptors::memory_file(RENDERER, request.to_string().as_bytes())?.into());
        launch.stdout = Some(writer.into());
        let pid = Pid::from_raw(launch.spawn()?.pid);

        // It keeps to its timeout by itself, and then stops its command.
        let (mut output, patience) = (Vec::new(), self.config.timeout + RUNNER_STOP + GRACE);
        let read = timeout(patience, reader.take(PILLAR as u64 + 1).read_to_end(&mut output)).await;
        if !matches!(read, Ok(Ok(..=PILLAR))) {
            let _ = kill(pid, Signal::SIGKILL);
        }
        Ok((tokio::task::spawn_blocking(move || waitpid(pid, None)).await??, output))
    }
}
