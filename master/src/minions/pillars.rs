//! Renders each pillar in a process of its own, so that no template or secret source can hold up
//! the master or crash it. Nothing is cached.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use brine_config::MasterConfig;
use brine_messages::limits::{GRACE, PILLAR, SUPERVISOR_STOP};
use brine_messages::{MinionId, v1};
use brine_pillar::renderer::{self, OfMaster, Request};
use brine_sys::{Isolation, Launch, descriptors};
use bytes::Bytes;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use prost::Message;
use serde_json::Value as Json;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const AT_ONCE: usize = 32;

pub struct Pillars {
    master: OfMaster,
    processes: Arc<Semaphore>,
}

pub fn decode(grains: Bytes) -> Json {
    v1::Value::decode(grains).unwrap_or_default().into_json()
}

impl Pillars {
    pub fn new(config: &MasterConfig) -> Self {
        Self { master: OfMaster::new(config), processes: Arc::new(Semaphore::new(AT_ONCE)) }
    }

    /// Renders a minion's pillar as JSON. The error is for the minion, and quotes no pillar. Safe
    /// to cancel.
    pub async fn render(
        &self,
        minion: &MinionId,
        grains: &Json,
        v1::GetPillar { pillarenv, given, lists_secrets }: &v1::GetPillar,
    ) -> Result<Vec<u8>, String> {
        let permit = self.processes.clone().acquire_owned().await;
        let request = Request {
            master: self.master.clone(),
            id: minion.to_string(),
            grains: grains.clone(),
            pillarenv: pillarenv.clone(),
            given: given.clone(),
            lists_secrets: *lists_secrets,
        };
        let limit = self.master.config.timeout;
        let roots = self.master.config.roots.clone();
        let has_source = !self.master.config.external.is_empty() || !pillarenv.is_empty();
        let has_top = move || {
            roots
                .values()
                .flatten()
                .any(|root| !matches!(root.join("top.sls").try_exists(), Ok(false)))
        };
        // Run it in a task of its own, so that the process is reaped even if the caller is
        // cancelled.
        let task = tokio::spawn(async move {
            let _permit = permit;
            match has_source || tokio::task::spawn_blocking(has_top).await? {
                true => Self::run(&request, limit).await.map(Some),
                false => Ok(None),
            }
        });
        let ended = (task.await.unwrap_or_else(|error| Err(error.into())))
            .map_err(|error| format!("The master cannot start to render pillar: {error}."))?;
        let Some((status, output)) = ended else { return Ok("{}".into()) };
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

    async fn run(request: &Request, limit: Duration) -> io::Result<(WaitStatus, Vec<u8>)> {
        let (reader, writer) = io::pipe()?;
        let reader = Receiver::from_owned_fd(reader.into())?;
        let mut launch = Launch::of_self(renderer::NAME, Isolation::Dependent);
        launch.stdin =
            Some(descriptors::memory_file(renderer::NAME, &serde_json::to_vec(request)?)?.into());
        launch.stdout = Some(writer.into());
        let pid = Pid::from_raw(launch.spawn_dependent()?);

        // The renderer enforces its own timeout, and then needs time to stop any command that it
        // runs.
        let mut output = Vec::new();
        let time_limit = limit + SUPERVISOR_STOP + GRACE;
        let read =
            timeout(time_limit, reader.take(PILLAR as u64 + 1).read_to_end(&mut output)).await;
        if !matches!(read, Ok(Ok(..=PILLAR))) {
            let _ = kill(pid, Signal::SIGKILL);
        }
        Ok((tokio::task::spawn_blocking(move || waitpid(pid, None)).await??, output))
    }
}
