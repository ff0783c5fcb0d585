//! Connections to the database.

mod errors;
mod hosts;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use brine_config::DatabaseConfig;
use brine_ledger::Terms;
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

/// For a statement's work, beside its wait for the turn.
const STATEMENT: Duration = Duration::from_secs(5);
const LISTEN_AGAIN: Duration = Duration::from_secs(1);
/// Between attempts to reach a database that may be restarting.
pub const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

/// Every statement is a walk along one index, whatever the statistics say of a young table.
/// These are set after connecting, as PgBouncer refuses the `options` of a startup packet.
const SETTINGS: &str = "SET jit = off; SET plan_cache_mode = force_generic_plan; \
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET statement_timeout = 0; \
    SET idle_in_transaction_session_timeout = '60s'; SET tcp_keepalives_idle = 30; \
    SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3; SET tcp_user_timeout = '60s'";

/// A stricter setting stays as it is.
const DURABLE: &str = "SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') <> 'remote_apply'";

#[derive(Clone)]
pub struct Database {
    /// The settings for each host of the URL.
    hosts: Arc<[Config]>,
    last_good_host: Arc<AtomicUsize>,
    tls: MakeRustlsConnect,
    /// With no password.
    pub place: String,
    /// How long a master that has gone silent in its turn may hold up the others.
    pub(super) turn_limit: Duration,
    /// Tells this process's notifications from those of others.
    pub(super) sign: String,
}

impl Database {
    pub fn new(database: &DatabaseConfig, lost_after: Duration) -> Result<Self> {
        let terms = Terms::of(brine_messages::duration::millis(lost_after));
        let turn_limit = Duration::from_millis(terms.length_ms / 2).min(STATEMENT);
        Ok(Self {
            hosts: hosts::split(&database.settings).into(),
            last_good_host: Arc::default(),
            tls: MakeRustlsConnect::new(trust(database)?),
            place: database.to_string(),
            turn_limit,
            sign: hex::encode(random::bytes::<8>()),
        })
    }

    /// The longest that the database may take to answer, or to restart.
    pub(super) fn patience(&self) -> Duration {
        self.turn_limit + STATEMENT
    }

    pub(super) async fn within<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let silent = |_| self.away(format!("it has not answered for {:?}", self.patience()));
        timeout(self.patience(), work).await.map_err(silent)?.map_err(|error| self.judge(error))
    }

    /// Its task runs on the caller's runtime.
    pub(super) async fn connect(&self) -> Result<ClientWrapper> {
        let (client, connection) = self.dial().await?;
        let client = ClientWrapper::new(client, tokio::spawn(async { drop(connection.await) }));
        self.configure(&client).await.map(|()| client)
    }

    async fn configure(&self, client: &Client) -> Result<()> {
        let lock_timeout = self.turn_limit.as_millis();
        let script = format!("{SETTINGS}; SET lock_timeout = {lock_timeout}; {DURABLE}");
        self.within(client.batch_execute(&script)).await
    }

    /// Calls `look` when another master may have committed. That is only a hint: each turn reads
    /// what is new, and there is one for each renewal of the lease.
    pub async fn listen(self, look: impl Fn()) {
        let (sign, look) = (&self.sign, &look);
        loop {
            if let Ok((client, mut connection)) = self.dial().await {
                let hear = async move {
                    let mut messages = stream::poll_fn(|context| connection.poll_message(context));
                    while let Some(Ok(message)) = messages.next().await {
                        match message {
                            AsyncMessage::Notification(it) if it.payload() != sign => look(),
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
