//! Has each pillar rendered by a process of its own, so that no template or secret source can
//! hold up the master or crash it. Nothing is kept.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use brine_config::{MasterConfig, PillarConfig};
use brine_process::{Isolation, Launch, descriptors};
use brine_proto::MinionId;
use brine_proto::limits::{GRACE, PILLAR, RUNNER_STOP};
use brine_proto::v1;
use brine_sls::target::{Nodegroups, Subject, Target};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use prost::Message;
use serde_json::{Value as Json, json};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;

use crate::engine::Input;

/// The first argument by which the binary knows that it is to render a pillar.
const RENDERER: &str = "brine-pillar";
const AT_ONCE: usize = 32;

/// Of those, for one job's target.
const FOR_A_TARGET: usize = 8;
/// Less than a client waits for its answer.
const TARGET_TIMEOUT: Duration = Duration::from_secs(45);

pub struct Pillars {
    config: PillarConfig,
    nodegroups: Nodegroups,
    processes: Arc<Semaphore>,
}

pub fn decode(grains: Bytes) -> Json {
    v1::Value::decode(grains).unwrap_or_default().into_json()
}

struct Candidate {
    id: MinionId,
    grains: Json,
    pillar: Json,
    needs_pillar: Cell<bool>,
}

impl Subject for Candidate {
    fn id(&self) -> &MinionId {
        &self.id
    }

    fn grains(&self) -> &Json {
        &self.grains
    }

    fn pillar(&self) -> &Json {
        self.needs_pillar.set(true);
        &self.pillar
    }
}

impl Pillars {
    pub fn new(config: &MasterConfig) -> Self {
        Self {
            config: config.base.pillar.clone(),
            nodegroups: config.nodegroups.clone(),
            processes: Arc::new(Semaphore::new(AT_ONCE)),
        }
    }

    /// The accepted minions that a target matches, by pillar that is rendered now. `None` if it uses none.
    pub async fn matching(
        &self,
        target: &v1::Target,
        engine: &mpsc::Sender<Input>,
    ) -> Option<Result<BTreeSet<MinionId>, String>> {
        let target = Target::parse(target, &self.nodegroups).ok().filter(Target::uses_pillar)?;
        let all = async {
            let (reply, minions) = oneshot::channel();
            let _ = engine.send(Input::ListGrains(reply)).await;
            let minions = minions.await.map_err(|_| "The master has no store at the moment.")?;
            let tests =
                stream::iter(minions).map(|(id, grains)| self.if_matched(&target, id, grains));
            tests
                .buffer_unordered(FOR_A_TARGET)
                .try_filter_map(|id| std::future::ready(Ok(id)))
                .try_collect()
                .await
        };
        let too_slow = format!(
            "The minions' pillars were not rendered within {TARGET_TIMEOUT:?}: narrow the target, as in -C 'web* and I@role:db'."
        );
        Some(timeout(TARGET_TIMEOUT, all).await.unwrap_or(Err(too_slow)))
    }

    /// It renders nothing if the parts before the first `I@` decide.
    async fn if_matched(
        &self,
        target: &Target,
        id: MinionId,
        grains: Bytes,
    ) -> Result<Option<MinionId>, String> {
        let mut minion = Candidate {
            id,
            grains: decode(grains),
            pillar: Json::Null,
            needs_pillar: Cell::new(false),
        };
        let mut is_match = target.matches(&minion);
        if minion.needs_pillar.get() {
            let json = self
                .render(&minion.id, &minion.grains, "")
                .await
                .map_err(|reason| format!("{}: {reason}", minion.id))?;
            minion.pillar =
                brine_sls::data::untyped(serde_json::from_slice(&json).unwrap_or_default());
            is_match = target.matches(&minion);
        }
        Ok(is_match.map_err(|error| error.message)?.then_some(minion.id))
    }

    /// As JSON. The error is for the minion, and quotes no pillar. Safe to cancel.
    pub async fn render(
        &self,
        minion: &MinionId,
        grains: &Json,
        pillarenv: &str,
    ) -> Result<Vec<u8>, String> {
        let place = self.processes.clone().acquire_owned().await;
        let request = json!({"config": self.config, "nodegroups": self.nodegroups, "id": minion.as_str(), "grains": grains, "pillarenv": pillarenv});
        let (limit, roots) = (self.config.timeout, self.config.roots.clone());
        let has_source = !self.config.external.is_empty() || !pillarenv.is_empty();
        let has_top = move || {
            roots
                .values()
                .flatten()
                .any(|root| !matches!(root.join("top.sls").try_exists(), Ok(false)))
        };
        // A task of its own, so that the process is always reaped.
        let task = tokio::spawn(async move {
            let _place = place;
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

    async fn run(request: &Json, limit: Duration) -> io::Result<(WaitStatus, Vec<u8>)> {
        let (reader, writer) = io::pipe()?;
        let reader = Receiver::from_owned_fd(reader.into())?;
        let mut launch = Launch::of_self(RENDERER, Isolation::Dependent);
        launch.stdin =
            Some(descriptors::memory_file(RENDERER, request.to_string().as_bytes())?.into());
        launch.stdout = Some(writer.into());
        let pid = Pid::from_raw(launch.spawn_unsettled()?);

        // It keeps to its timeout by itself, and then stops its command.
        let (mut output, patience) = (Vec::new(), limit + RUNNER_STOP + GRACE);
        let read = timeout(patience, reader.take(PILLAR as u64 + 1).read_to_end(&mut output)).await;
        if !matches!(read, Ok(Ok(..=PILLAR))) {
            let _ = kill(pid, Signal::SIGKILL);
        }
        Ok((tokio::task::spawn_blocking(move || waitpid(pid, None)).await??, output))
    }
}
