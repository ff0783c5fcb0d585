//! Connections to the database, and what their errors mean.

use std::error::Error;
use std::time::Duration;

use brine_config::DatabaseConfig;
use brine_proto::{random, tls};
use deadpool_postgres::{ClientWrapper, Manager, Pool};
use futures_util::{StreamExt, stream};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::{sleep, timeout};
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::ledger::Terms;
use crate::store::{Result, StoreError};

const CONNECT: Duration = Duration::from_secs(3);
/// For a statement's work, beside its wait for the turn.
const STATEMENT: Duration = Duration::from_secs(5);
const LISTEN_AGAIN: Duration = Duration::from_secs(1);
/// Connections beside the engine's and the listener's.
const POOL: usize = 8;

/// Every statement is a walk along one index, whatever the statistics say of a young table.
const SETTINGS: &str = "-c jit=off -c plan_cache_mode=force_generic_plan -c enable_seqscan=off \
    -c enable_bitmapscan=off -c statement_timeout=0 -c idle_in_transaction_session_timeout=60s \
    -c tcp_keepalives_idle=30 -c tcp_keepalives_interval=10 -c tcp_keepalives_count=3 \
    -c tcp_user_timeout=60s";

/// A stricter setting stays as it is.
const DURABLE: &str = "SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') <> 'remote_apply'";

#[derive(Clone)]
pub struct Database {
    config: Config,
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
        let terms = Terms::of(brine_proto::duration::millis(lost_after));
        let turn_limit = Duration::from_millis(terms.length_ms / 2).min(STATEMENT);
        let mut config = database.settings.clone();
        let own = config.get_options().unwrap_or_default();
        config.options(format!("{own} {SETTINGS} -c lock_timeout={}", turn_limit.as_millis()));
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.keepalives_idle(Duration::from_secs(30));
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT);
        }
        if config.get_application_name().is_none() {
            config.application_name("brine");
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let tls = MakeRustlsConnect::new(trust(database)?);
        let sign = hex::encode(random::bytes::<8>());
        Ok(Self { config, tls, place: database.to_string(), turn_limit, sign })
    }

    /// The longest that the database may take to answer.
    pub(super) fn patience(&self) -> Duration {
        self.turn_limit + STATEMENT
    }

    pub(super) fn away(&self, cause: impl ToString) -> StoreError {
        StoreError::Away { place: self.place.clone(), cause: cause.to_string() }
    }

    pub(super) fn judge(&self, error: tokio_postgres::Error) -> StoreError {
        let place = self.place.clone();
        let Some(said) = error.as_db_error() else {
            let chain = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source());
            let cause = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
            let advice = if cause.contains("invalid peer certificate") {
                "name its CA with ?sslrootcert=FILE, and the host as its certificate does"
            } else if cause.contains("does not support TLS") {
                "switch its ssl on, or add ?sslmode=disable on a network that you trust"
            } else if cause.contains("password missing") {
                "put a password in the URL, or in PGPASSWORD"
            } else {
                return self.away(cause);
            };
            return StoreError::Refused { place, cause: format!("{cause}; {advice}") };
        };
        // Broken connections, too many of them, a shutdown, a fail-over, or a turn that never came.
        let (code, cause) = (said.code(), said.message().to_owned());
        let passes =
            ["08", "25", "533", "55P03", "57"].iter().any(|it| code.code().starts_with(it));
        match code {
            _ if passes => StoreError::Away { place, cause },
            &SqlState::T_R_SERIALIZATION_FAILURE => StoreError::Behind,
            _ => StoreError::Refused { place, cause },
        }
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
        self.within(async {
            let (client, connection) = self.config.connect(self.tls.clone()).await?;
            let task = tokio::spawn(async { drop(connection.await) });
            let client = ClientWrapper::new(client, task);
            client.batch_execute(DURABLE).await.map(|()| client)
        })
        .await
    }

    pub(super) fn pool(&self) -> Pool {
        let durable = deadpool_postgres::Hook::async_fn(|client: &mut ClientWrapper, _| {
            Box::pin(async {
                client.batch_execute(DURABLE).await.map_err(deadpool_postgres::HookError::Backend)
            })
        });
        let pool = Pool::builder(Manager::new(self.config.clone(), self.tls.clone()));
        pool.max_size(POOL).post_create(durable).build().expect("it has no timeout to set")
    }

    /// Calls `look` when another master may have committed. That is only a hint: each turn reads
    /// what is new, and there is one for each renewal of the lease.
    pub async fn listen(self, look: impl Fn()) {
        let (sign, look) = (&self.sign, &look);
        loop {
            if let Ok((client, mut connection)) =
                self.within(self.config.connect(self.tls.clone())).await
            {
                let hear = async move {
                    let mut messages = stream::poll_fn(|context| connection.poll_message(context));
                    while let Some(Ok(message)) = messages.next().await {
                        match message {
                            AsyncMessage::Notification(it) if it.payload() != sign => look(),
                            _ => {}
                        }
                    }
                };
                let _ = tokio::join!(client.batch_execute("LISTEN brine"), hear);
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
        .with_safe_default_protocol_versions()
        .map_err(|error| StoreError::Unfit(error.to_string()))?;
    Ok(versions.with_root_certificates(roots).with_no_client_auth())
}
