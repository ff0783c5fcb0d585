//! Who may do what: callers and their rights, API tokens, and the secrets in jobs.

pub mod access;
pub mod api_tokens;
pub mod secrets;
