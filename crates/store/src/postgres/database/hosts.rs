//! Connects to the first of the URL's hosts that takes writes.
//!
//! tokio-postgres can try several hosts itself, but its `connect_timeout` ends with the TCP
//! handshake. A server that accepts and then stays silent would keep it from the next host for
//! ever. Here, as in libpq, the timeout is for each address, and covers signing in.

use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Database;
use crate::{Result, StoreError};

/// Unless the URL has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_PORT: u16 = 5432;

type TlsStream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
type Connection = tokio_postgres::Connection<Socket, TlsStream>;

/// Makes one `Config` for each of the URL's hosts. They are built afresh, as a `Config` cannot have
/// a host removed.
pub fn split(url: &Config) -> Vec<Config> {
    let mut common = Config::new();
    common
        .application_name(url.get_application_name().unwrap_or("brine"))
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .ssl_mode(url.get_ssl_mode())
        .ssl_negotiation(url.get_ssl_negotiation())
        .channel_binding(url.get_channel_binding())
        .connect_timeout(url.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT))
        .keepalives(url.get_keepalives())
        .keepalives_idle(Duration::from_secs(30));
    let from_environment = std::env::var("PGPASSWORD").ok().map(String::into_bytes);
    url.get_password().or(from_environment.as_deref()).map(|it| common.password(it));
    url.get_user().map(|it| common.user(it));
    url.get_dbname().map(|it| common.dbname(it));
    url.get_options().map(|it| common.options(it));
    url.get_tcp_user_timeout().map(|it| common.tcp_user_timeout(*it));
    url.get_keepalives_interval().map(|it| common.keepalives_interval(it));
    url.get_keepalives_retries().map(|it| common.keepalives_retries(it));

    let for_host = |(index, host): (usize, &Host)| {
        let mut config = common.clone();
        match host {
            Host::Tcp(name) => config.host(name),
            Host::Unix(folder) => config.host_path(folder),
        };
        let ports = url.get_ports();
        config.port(ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT));
        url.get_hostaddrs().get(index).map(|it| config.hostaddr(*it));
        config
    };
    url.get_hosts().iter().enumerate().map(for_host).collect()
}

impl Database {
    /// Begins with the host that last worked, so that a silent one is waited for only once.
    pub(super) async fn dial(&self) -> Result<(Client, Connection)> {
        let first = self.last_good_host.load(Relaxed);
        let mut failures = Vec::new();
        for index in (first..self.hosts.len()).chain(0..first) {
            let host = &self.hosts[index];
            let limit = host.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
            let silent = || self.unavailable(format!("it has not answered for {limit:?}"));
            let addresses = timeout(limit, self.addresses(host)).await;
            let addresses = addresses.unwrap_or_else(|_| Err(silent())).unwrap_or_else(|error| {
                failures.push((host, error));
                Vec::new()
            });
            for config in addresses {
                match timeout(limit, config.connect(self.tls.clone())).await {
                    Ok(Ok(connected)) => {
                        self.last_good_host.store(index, Relaxed);
                        return Ok(connected);
                    }
                    Ok(Err(error)) => failures.push((host, self.classify(error))),
                    Err(_) => failures.push((host, silent())),
                }
            }
        }
        Err(self.summarize(failures))
    }

    /// The host's settings, once for each of its addresses.
    async fn addresses(&self, host: &Config) -> Result<Vec<Config>> {
        let ([Host::Tcp(name)], []) = (host.get_hosts(), host.get_hostaddrs()) else {
            return Ok(vec![host.clone()]);
        };
        let found =
            lookup_host((name.as_str(), 0)).await.map_err(|error| self.unavailable(error))?;
        let at = |address: IpAddr| host.clone().hostaddr(address).clone();
        Ok(found.map(|address| at(address.ip())).collect())
    }

    /// Joins the hosts' errors into one. If any host has refused, say a password, the result is a
    /// refusal, as waiting will not mend that.
    fn summarize(&self, failures: Vec<(&Config, StoreError)>) -> StoreError {
        let is_refused =
            failures.iter().any(|(_, error)| matches!(error, StoreError::Refused { .. }));
        let describe = |(host, error): (&Config, StoreError)| {
            let cause = match error {
                StoreError::Unavailable { cause, .. } | StoreError::Refused { cause, .. } => cause,
                other => other.to_string(),
            };
            match (host.get_hosts(), host.get_ports()) {
                _ if self.hosts.len() == 1 => cause,
                ([Host::Tcp(name)], [port]) => format!("at {name}:{port}, {cause}"),
                ([Host::Unix(folder)], _) => format!("at {}, {cause}", folder.display()),
                _ => cause,
            }
        };
        let mut causes: Vec<String> = failures.into_iter().map(describe).collect();
        causes.dedup();
        let cause = causes.join("; ");
        if is_refused { self.refused(cause) } else { self.unavailable(cause) }
    }
}
