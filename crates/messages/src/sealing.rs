//! Encrypts the secrets that must be stored: arguments of jobs, and unmasked pillar.

use bytes::Bytes;
use prost::Message;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;

use crate::random;

const KEY_BYTES: usize = 32;

/// A key for ChaCha20-Poly1305.
#[derive(Clone)]
pub struct Key([u8; KEY_BYTES]);

impl Key {
    pub fn generate() -> Self {
        Self(random::bytes())
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    pub fn as_bytes(&self) -> &[u8; KEY_BYTES] {
        &self.0
    }

    /// A key for one purpose, which tells its holder nothing about this key or any other purpose's.
    pub fn derive(&self, purpose: &str) -> Self {
        Self::derive_from(&self.0, purpose)
    }

    /// Like [`derive`](Self::derive), from any secret.
    pub fn derive_from(secret: &[u8], purpose: &str) -> Self {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), purpose.as_bytes());
        Self::from_bytes(tag.as_ref()).expect("SHA-256 has the length of a key")
    }

    fn cipher(&self) -> LessSafeKey {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &self.0);
        LessSafeKey::new(key.expect("the key has the cipher's length"))
    }

    /// Encrypts a message. Returns a random nonce, the ciphertext and its tag.
    pub fn seal(&self, message: &impl Message) -> Bytes {
        let nonce: [u8; NONCE_LEN] = random::bytes();
        let mut data = message.encode_to_vec();
        self.cipher()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut data)
            .expect("a message is far below the cipher's limit of 256 GiB");
        [&nonce[..], &data].concat().into()
    }

    /// Decrypts a message. `None` if it was sealed with a different key, or is damaged.
    pub fn open<M: Message + Default>(&self, sealed: &[u8]) -> Option<M> {
        let (nonce, data) = sealed.split_first_chunk::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let mut data = data.to_vec();
        let clear = self.cipher().open_in_place(nonce, Aad::empty(), &mut data).ok()?;
        M::decode(&*clear).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::Value;

    #[test]
    fn only_the_same_key_opens_a_message_and_only_if_it_is_whole() {
        let key = Key::generate();
        let value = Value::from("hunter2");
        let sealed = key.derive("a").seal(&value);
        assert!(!sealed.windows(7).any(|part| part == b"hunter2"));
        assert_eq!(key.derive("a").open(&sealed), Some(value));
        assert_eq!(key.derive("b").open::<Value>(&sealed), None);
        for length in 0..sealed.len() {
            assert_eq!(key.derive("a").open::<Value>(&sealed[..length]), None);
        }
    }
}
