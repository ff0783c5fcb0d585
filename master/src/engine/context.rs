//! What the engine is given when the master starts.

use std::sync::Arc;

use brine_config::MasterConfig;
use brine_messages::{Fingerprint, v1};
use brine_store::{Database, StoreReader};
use tokio::sync::watch;

use crate::auth::api_tokens::TokenIndex;
use crate::auth::secrets::Secrets;
use crate::channels::followers::Followers;
use crate::channels::hub::Hub;
use crate::channels::outbox;
use crate::channels::store_status::StoreStatus;
use crate::host::capacity::Capacity;
use crate::metrics::Metrics;
use crate::parcels::Parcels;
use crate::query::jobs::JobReader;

/// The settings and channels that last as long as the process, even when the store is opened anew.
pub struct Context {
    pub config: MasterConfig,
    pub database: Option<Database>,
    /// What other masters call this one.
    pub name: String,
    pub info: v1::Info,
    /// The fingerprint of the master's own key.
    pub key: Fingerprint,
    /// Signs the receipts of commits.
    pub receipt_key: [u8; 32],
    pub secrets: Arc<Secrets>,
    pub hub: Arc<Hub>,
    pub followers: Arc<Followers>,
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
    pub fn job_reader<'a>(&'a self, store: &'a dyn StoreReader) -> JobReader<'a> {
        JobReader { store, secrets: &self.secrets }
    }
}
