//! What the engine is given when the master starts.

use std::sync::Arc;

use brine_config::MasterConfig;
use brine_messages::{Fingerprint, VERSION, v1};
use brine_store::{ParcelStore, StoreReader};
use tokio::sync::watch;

use super::publisher::Publisher;
use crate::auth::api_tokens::TokenIndex;
use crate::auth::secrets::Secrets;
use crate::backup::Backups;
use crate::channels::followers::Followers;
use crate::channels::hub::Hub;
use crate::channels::outbox;
use crate::channels::store_status::StoreStatus;
use crate::host::capacity::Capacity;
use crate::host::platform::Platform;
use crate::metrics::Metrics;
use crate::parcels::Parcels;
use crate::query::jobs::JobReader;

/// What differs from one master to the next.
pub struct Setup {
    pub config: MasterConfig,
    pub platform: Arc<dyn Platform>,
    /// What other masters call this one.
    pub name: String,
    /// The port for minions.
    pub port: u16,
    /// Empty if HTTP is off.
    pub http_url: String,
    /// The fingerprint of the master's own key.
    pub key: Fingerprint,
    /// Signs the receipts of commits.
    pub receipt_key: [u8; 32],
    pub secrets: Arc<Secrets>,
    pub parcels: Box<dyn ParcelStore>,
    pub capacity: Capacity,
    pub waker: outbox::Waker,
}

/// The settings and channels that last as long as the process, even when the store is opened anew.
/// [`Setup`] describes those that come from it.
pub struct Context {
    pub config: MasterConfig,
    pub platform: Arc<dyn Platform>,
    pub name: String,
    pub info: v1::Info,
    pub key: Fingerprint,
    pub receipt_key: [u8; 32],
    pub secrets: Arc<Secrets>,
    pub hub: Arc<Hub>,
    pub publisher: Publisher,
    pub followers: Arc<Followers>,
    pub backups: Arc<Backups>,
    pub store_status: watch::Sender<StoreStatus>,
    pub parcels: Arc<Parcels>,
    /// Tells the connections of pending keys to ask for admission again.
    pub keys_changed: watch::Sender<()>,
    pub capacity: Capacity,
    pub waker: outbox::Waker,
    /// Gives the HTTP server the API tokens, once they are committed.
    pub token_index: watch::Sender<TokenIndex>,
    pub metrics: Arc<Metrics>,
}

impl Context {
    pub fn new(setup: Setup) -> Self {
        let info = v1::Info {
            version: VERSION.into(),
            fingerprint: setup.key.to_string(),
            port: setup.port.into(),
            max_links: setup.capacity.links() as u64,
            at_max_links: setup.capacity.limit_message(),
            http_url: setup.http_url,
        };
        Self {
            metrics: Arc::new(Metrics::new(!setup.platform.has_remote_store())),
            publisher: Publisher::new(setup.secrets.clone()),
            config: setup.config,
            platform: setup.platform,
            name: setup.name,
            info,
            key: setup.key,
            receipt_key: setup.receipt_key,
            secrets: setup.secrets,
            hub: Arc::default(),
            followers: Arc::default(),
            backups: Arc::default(),
            store_status: watch::Sender::new(StoreStatus::Starting),
            parcels: Arc::new(Parcels::new(setup.parcels)),
            keys_changed: watch::Sender::new(()),
            capacity: setup.capacity,
            waker: setup.waker,
            token_index: watch::Sender::new(TokenIndex::new()),
        }
    }

    pub fn job_reader<'a>(&'a self, store: &'a dyn StoreReader) -> JobReader<'a> {
        JobReader { store, secrets: &self.secrets }
    }
}
