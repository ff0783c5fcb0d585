//! `brine bootstrap`: installs minions over SSH, and waits until each has linked to this master.

mod ssh;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use brine_config::{MasterAddress, MasterConfig};
use brine_messages::duration::{self, millis};
use brine_messages::v1::{KeyState, Minion};
use brine_proto::client::Client;
use brine_sys::files::At;
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::args::BootstrapArgs;
use crate::display;
use crate::failure::{Exit, Failure};

/// Long, so that a minion which is held up, for example by a firewall, can still enrol later.
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

/// Why a host is not enrolled.
enum EnrolError {
    /// SSH failed, or the connection broke. The state of the host is unknown.
    Connection(String),
    /// The host reported that the install failed.
    Remote(String),
    /// The minion is installed, but has not linked to the master.
    NotLinked(String),
    /// A request to the master failed.
    Master(String),
}

impl EnrolError {
    /// The status that is printed for the host, and the reason.
    fn status_and_reason(&self) -> (&'static str, &str) {
        match self {
            Self::Connection(reason) => ("ssh_failed", reason),
            Self::Remote(reason) => ("install_failed", reason),
            Self::NotLinked(reason) => ("not_linked", reason),
            Self::Master(reason) => ("master_failed", reason),
        }
    }
}

/// What `brine service install minion` prints.
#[derive(Deserialize)]
struct Installed {
    id: String,
    fingerprint: String,
}

struct Bootstrap<'a> {
    args: &'a BootstrapArgs,
    client: Mutex<&'a mut Client>,
    install: ssh::Install,
    /// The latest list of minions, and when it was requested. All waiting hosts share it, so that
    /// the master is not polled once for each host.
    minion_cache: Mutex<Option<(Instant, Rc<[Minion]>)>>,
}

pub async fn run(
    client: &mut Client,
    config: &MasterConfig,
    args: &BootstrapArgs,
) -> Result<(), Failure> {
    let mut seen = BTreeSet::new();
    let hosts: Vec<&String> = args.hosts.iter().filter(|host| seen.insert(*host)).collect();
    if args.id.is_some() && hosts.len() > 1 {
        return Err(Failure::usage(
            "--id is for one host; without it, each has its own name as its id",
        ));
    }
    let port = client.info().await?.port as u16;
    let interface = Some(config.listen.ip()).filter(|address| !address.is_unspecified());
    let master = args.master.clone().or(interface.map(|address| address.to_string()));
    let master =
        master.map(|text| MasterAddress::parse(&text, port)).transpose().map_err(Failure::usage)?;
    let path = args.binary.as_deref().unwrap_or("/proc/self/exe".as_ref());
    let binary = std::fs::read(path).at("read", path).map_err(Failure::usage)?;
    let bootstrap = Bootstrap {
        args,
        client: Mutex::new(client),
        install: ssh::Install { binary, master, port },
        minion_cache: Mutex::default(),
    };

    let enrol = async |host| (host, bootstrap.enrol(host).await);
    let mut results = futures_util::stream::iter(hosts.iter().map(|host| enrol(host.as_str())))
        .buffer_unordered(args.parallel.into());
    let mut done = 0;
    let mut failed = 0;
    while let Some((host, result)) = results.next().await {
        done += 1;
        failed += usize::from(result.is_err());
        let (status, reason) =
            result.as_ref().map_or_else(EnrolError::status_and_reason, |_| ("linked", ""));
        if args.out.is_for_people() {
            let text = result
                .as_ref()
                .map_or(format!("{status}: {reason}"), |id| format!("linked as {id}"));
            writeln!(
                io::stdout(),
                "[{done}/{}] {host}: {}",
                hosts.len(),
                display::escape_line(&text)
            )?;
        } else {
            let record = json!({"host": host, "status": status, "minion": result.as_ref().ok(), "reason": result.is_err().then_some(reason)});
            display::print_value(&record, args.out)?;
        }
    }
    match failed {
        0 => Ok(()),
        _ => Err(Failure::new(
            Exit::Failed,
            format!("{failed} of {done} hosts are not linked; it is safe to run this again"),
        )),
    }
}

impl Bootstrap<'_> {
    /// Installs the minion on one host, waits for its link, and returns its id.
    async fn enrol(&self, host: &str) -> Result<String, EnrolError> {
        let token = self.client.lock().await.create_token(1, TOKEN_LIFETIME).await;
        let token = token.map_err(|error| EnrolError::Master(error.to_string()))?.token;
        display::note(&format!("{host}: installing"));
        let result = match self.install.run(host, &token, self.args).await {
            Ok(minion) => {
                display::note(&format!("{host}: waiting for the link"));
                self.wait_for_link(minion).await
            }
            Err(problem) => Err(problem),
        };
        // Revoke the join token. A host that was enrolled before has not used it up, and could
        // enrol again with it after `brine key -d`.
        if matches!(result, Ok(_) | Err(EnrolError::Remote(_))) {
            let revoked = self.client.lock().await.revoke_token(&token).await;
            revoked.map_err(|error| EnrolError::Master(error.to_string()))?;
        }
        result
    }

    async fn wait_for_link(
        &self,
        Installed { id, fingerprint }: Installed,
    ) -> Result<String, EnrolError> {
        let mut since = Instant::now();
        let deadline = since + self.args.timeout;
        loop {
            for minion in self.minions(since).await?.iter() {
                let is_own = minion.fingerprint == fingerprint;
                let problem = match minion.id == id {
                    true if is_own && minion.up => return Ok(id),
                    true if is_own && minion.key_state() == KeyState::Rejected => {
                        format!("its key was rejected: run `brine key -d {id}` first")
                    }
                    true if minion.denied_fingerprint == fingerprint => {
                        format!(
                            "another key has the id {id}: give this host its own with --id, or if it was reinstalled, run `brine key -d {id}`"
                        )
                    }
                    false if is_own && !minion.conflict.is_empty() => minion.conflict.clone(),
                    _ => continue,
                };
                return Err(EnrolError::NotLinked(problem));
            }
            if Instant::now() >= deadline {
                return Err(EnrolError::NotLinked(format!(
                    "the minion {id} is running, and has not linked within {}: check that it can reach TCP port {} here, \
                     or name another address with --master",
                    duration::show(millis(self.args.timeout)),
                    self.install.port
                )));
            }
            since = Instant::now();
            sleep(Duration::from_millis(300)).await;
        }
    }

    /// Lists the minions, from the cache if that was filled at `since` or later.
    async fn minions(&self, since: Instant) -> Result<Rc<[Minion]>, EnrolError> {
        let mut minion_cache = self.minion_cache.lock().await;
        if let Some((_, minions)) =
            minion_cache.as_ref().filter(|(requested_at, _)| *requested_at >= since)
        {
            return Ok(minions.clone());
        }
        let requested_at = Instant::now();
        let minions = self.client.lock().await.minions().await;
        let minions = minions.map_err(|error| EnrolError::Master(error.to_string()))?;
        Ok(minion_cache.insert((requested_at, minions.into())).1.clone())
    }
}
