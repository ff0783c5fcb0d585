//! A receipt is proof that the store once held a certain commit (rule 17).
//!
//! The master keeps its latest one outside the store, and each minion keeps the latest that it was
//! sent. It is signed, so that a minion cannot make one up and thereby end the runs of others.

use bytes::{Buf, BufMut, Bytes};
use ring::hmac;

/// Four numbers (u64 LE). The signature follows them.
const BODY: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Receipt {
    /// The id of the term in which the commit was made.
    pub term: u64,
    /// The newest jid when that term began, as a Unix time.
    pub last_jid_micros: u64,
    /// When that term began.
    pub began_at_ms: u64,
    pub commit: u64,
}

impl Receipt {
    pub fn sign(self, key: &hmac::Key) -> Bytes {
        let mut bytes = Vec::new();
        for number in [self.term, self.last_jid_micros, self.began_at_ms, self.commit] {
            bytes.put_u64_le(number);
        }
        let signature = hmac::sign(key, &bytes);
        bytes.put_slice(signature.as_ref());
        bytes.into()
    }

    /// `None` if it is damaged, forged, or from the master of another fleet.
    pub fn verify(signed: &[u8], key: &hmac::Key) -> Option<Self> {
        let (mut body, signature) = signed.split_at_checked(BODY)?;
        hmac::verify(key, body, signature).ok()?;
        Some(Self {
            term: body.get_u64_le(),
            last_jid_micros: body.get_u64_le(),
            began_at_ms: body.get_u64_le(),
            commit: body.get_u64_le(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_counts_only_unchanged_and_under_its_own_key() {
        let [key, other] = [b"a", b"b"].map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret));
        let receipt = Receipt { term: 7, last_jid_micros: 8, began_at_ms: 6, commit: 9 };
        let signed = receipt.sign(&key);
        assert_eq!(Receipt::verify(&signed, &key), Some(receipt));
        assert_eq!(Receipt::verify(&signed, &other), None);
        for at in 0..signed.len() {
            let mut changed = signed.to_vec();
            changed[at] ^= 1;
            assert_eq!(Receipt::verify(&changed, &key), None);
            assert_eq!(Receipt::verify(&signed[..at], &key), None);
        }
    }
}
