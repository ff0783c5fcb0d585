//! Join tokens, and their text form: `brine1-FINGERPRINT-SECRET`.

use std::fmt;
use std::str::FromStr;

use super::Fingerprint;

const PREFIX: &str = "brine1-";

/// Sets up trust both ways in one step: the minion checks the master's key against `master`, and
/// the master accepts a minion that shows `secret`.
#[derive(Clone, PartialEq, Eq)]
pub struct JoinToken {
    pub master: Fingerprint,
    pub secret: [u8; 16],
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this is not a whole join token: copy the line that `brine key token` prints on the master"
)]
pub struct TokenError;

impl JoinToken {
    pub fn generate(master: Fingerprint) -> Self {
        Self { master, secret: brine_messages::random::bytes() }
    }

    /// The whole token, secret and all.
    pub fn reveal(&self) -> String {
        format!("{PREFIX}{}-{}", hex::encode(self.master.0), hex::encode(self.secret))
    }
}

impl fmt::Debug for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinToken(for {})", self.master)
    }
}

impl FromStr for JoinToken {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        let halves = text.trim().strip_prefix(PREFIX).and_then(|rest| rest.split_once('-'));
        let (master, secret_hex) = halves.ok_or(TokenError)?;
        let mut secret = [0; 16];
        hex::decode_to_slice(secret_hex, &mut secret).map_err(|_| TokenError)?;
        Ok(Self { master: master.parse().map_err(|_| TokenError)?, secret })
    }
}
