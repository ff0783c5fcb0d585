//! Makes and configures connections to the database, and listens for other masters' commits.

mod errors;
mod hosts;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use brine_config::DatabaseConfig;
use brine_ledger::LeaseTiming;
use brine_messages::random;
use brine_transport::tls;
use deadpool_postgres::ClientWrapper;
use futures_util::{StreamExt, stream};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::{sleep, timeout};
use tokio_postgres::config::SslMode;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Result, StoreError};

/// The timeout for a statement's own work, on top of its wait for the write lock.
const STATEMENT: Duration = Duration::from_secs(5);
const LISTEN_AGAIN: Duration = Duration::from_secs(1);
/// The pause between attempts to reach a database that may be restarting.
pub const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

/// Makes the planner use an index for every statement, whatever the statistics of a young table
/// say. These are set after connecting, as PgBouncer refuses the `options` of a startup packet.
const SETTINGS: &str = "SET jit = off; SET plan_cache_mode = force_generic_plan; \
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET statement_timeout = 0; \
    SET idle_in_transaction_session_timeout = '60s'; SET tcp_keepalives_idle = 30; \
    SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3; SET tcp_user_timeout = '60s'";

/// Turns `synchronous_commit` on, unless the server has the stricter `remote_apply`.
const DURABLE: &str = "SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') <> 'remote_apply'";

#[derive(Clone)]
pub struct Database {
    /// The settings for each host of the URL.
    hosts: Arc<[Config]>,
    last_good_host: Arc<AtomicUsize>,
    tls: MakeRustlsConnect,
    /// The database's URL without its password, for messages.
    pub location: String,
    /// How long a master that has gone silent with the write lock may hold up the others.
    pub(super) lock_timeout: Duration,
    /// Tells this process's notifications from those of others.
    pub(super) notify_id: String,
}

impl Database {
    pub fn new(database: &DatabaseConfig, lost_after: Duration) -> Result<Self> {
        let timing = LeaseTiming::of(brine_messages::duration::millis(lost_after));
        let lock_timeout = Duration::from_millis(timing.length_ms / 2).min(STATEMENT);
        Ok(Self {
            hosts: hosts::split(&database.settings).into(),
            last_good_host: Arc::default(),
            tls: MakeRustlsConnect::new(trust(database)?),
            location: database.to_string(),
            lock_timeout,
            notify_id: hex::encode(random::bytes::<8>()),
        })
    }

    /// The longest that the database may take to answer, or to restart.
    pub(super) fn timeout(&self) -> Duration {
        self.lock_timeout + STATEMENT
    }

    pub(super) async fn within<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let silent = |_| self.unavailable(format!("it has not answered for {:?}", self.timeout()));
        timeout(self.timeout(), work).await.map_err(silent)?.map_err(|error| self.classify(error))
    }

    /// Makes a new connection, whose task runs on the caller's runtime.
    pub(super) async fn connect(&self) -> Result<ClientWrapper> {
        let (client, connection) = self.dial().await?;
        let client = ClientWrapper::new(client, tokio::spawn(async { drop(connection.await) }));
        self.configure(&client).await.map(|()| client)
    }

    async fn configure(&self, client: &Client) -> Result<()> {
        let lock_timeout = self.lock_timeout.as_millis();
        let script = format!("{SETTINGS}; SET lock_timeout = {lock_timeout}; {DURABLE}");
        self.within(client.batch_execute(&script)).await
    }

    /// Calls `on_commit` when another master may have committed. That is only a hint: each cycle
    /// reads the new commits anyway, and there is a cycle for each renewal of the lease.
    pub async fn listen(self, on_commit: impl Fn()) {
        let notify_id = &self.notify_id;
        let on_commit = &on_commit;
        loop {
            if let Ok((client, mut connection)) = self.dial().await {
                let hear = async move {
                    let mut messages = stream::poll_fn(|context| connection.poll_message(context));
                    while let Some(Ok(message)) = messages.next().await {
                        match message {
                            AsyncMessage::Notification(it) if it.payload() != notify_id => {
                                on_commit()
                            }
                            _ => {}
                        }
                    }
                };
                let subscribe = async {
                    self.configure(&client).await?;
                    self.within(client.batch_execute("LISTEN brine")).await
                };
                tokio::select! {
                    Err(_) = subscribe => {}
                    () = hear => {}
                }
            }
            sleep(LISTEN_AGAIN).await;
        }
    }
}

fn trust(database: &DatabaseConfig) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    if database.settings.get_ssl_mode() != SslMode::Disable {
        let found = match &database.root_certificates {
            Some(file) => rustls_native_certs::load_certs_from_paths(Some(file), None),
            None => rustls_native_certs::load_native_certs(),
        };
        let error = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        if roots.add_parsable_certificates(found.certs).0 == 0 {
            return Err(StoreError::Unfit(format!(
                "there is no CA to check the database's certificate with{error}: name a PEM file \
                 with ?sslrootcert=FILE in `store`"
            )));
        }
    }
    let versions = ClientConfig::builder_with_provider(tls::provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(|error| StoreError::Unfit(error.to_string()))?;
    Ok(versions.with_root_certificates(roots).with_no_client_auth())
}
