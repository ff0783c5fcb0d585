//! What a master needs of its host: a user, folders, key files, descriptors and a clock.

pub mod account;
pub mod capacity;
pub mod clock;
pub mod commit_record;
mod error;
pub mod platform;
pub mod secrets_key;
pub mod store_location;

pub use error::MasterError;
