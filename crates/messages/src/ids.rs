//! Validated names. Each is safe as a file name, in a topic and on a terminal.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a valid {what}: {rule}")]
pub struct IdError {
    text: String,
    what: &'static str,
    rule: &'static str,
}

impl IdError {
    fn new(text: &str, what: &'static str, rule: &'static str) -> Self {
        Self { text: text.chars().take(80).collect(), what, rule }
    }
}

/// A job's id: its time of submission in UTC, as `YYYYMMDDhhmmssffffff`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Jid([u8; Jid::LEN]);

impl Jid {
    pub const LEN: usize = 20;

    pub fn from_unix_micros(micros: u64) -> Self {
        const END_OF_YEAR_9999: u64 = 253_402_300_799_999_999;
        let time = UNIX_EPOCH + Duration::from_micros(micros.min(END_OF_YEAR_9999));
        let text = humantime::format_rfc3339_micros(time).to_string();
        let mut digits = [b'0'; Self::LEN];
        for (slot, digit) in digits.iter_mut().zip(text.bytes().filter(u8::is_ascii_digit)) {
            *slot = digit;
        }
        Self(digits)
    }

    /// When the job was submitted. `None` if the digits are not a valid time.
    pub fn time(&self) -> Option<SystemTime> {
        let mut text = *b"0000-00-00T00:00:00.000000Z";
        let mut digits = self.0.iter();
        for slot in text.iter_mut().filter(|byte| **byte == b'0') {
            *slot = *digits.next()?;
        }
        humantime::parse_rfc3339(str::from_utf8(&text).ok()?).ok()
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a jid is ASCII")
    }
}

impl AsRef<[u8]> for Jid {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl FromStr for Jid {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        match <[u8; Self::LEN]>::try_from(text.as_bytes()) {
            Ok(digits) if digits.iter().all(u8::is_ascii_digit) => Ok(Self(digits)),
            _ => Err(IdError::new(text, "jid", "a jid has 20 digits, as `brine jobs` shows")),
        }
    }
}

fn is_name(text: &str, longest: usize, punctuation: &[u8]) -> bool {
    (1..=longest).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

/// A minion's id. It is cheap to clone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MinionId {
    /// The first 16 bytes as numbers, which sort as the text does. A master compares ids a few
    /// hundred times for each run, and these nearly always decide the order without reading `text`.
    start: [u64; 2],
    text: Arc<str>,
}

impl MinionId {
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl FromStr for MinionId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        if is_name(text, 253, b"-_.:@+") && !text.starts_with(['-', '.']) {
            let mut bytes = text.bytes().chain(std::iter::repeat(0));
            let mut word =
                || bytes.by_ref().take(8).fold(0, |word, byte| word << 8 | u64::from(byte));
            return Ok(Self { start: [word(), word()], text: text.into() });
        }
        let rule = "use 1 to 253 ASCII letters, digits or any of -_.:@+, with no - or . first";
        Err(IdError::new(text, "minion id", rule))
    }
}

/// The id that a client gives to a Submit. The same id gives the same job, so a Submit is safe to
/// repeat.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(String);

impl RequestId {
    pub fn random() -> Self {
        Self(format!("req-{}", hex::encode(crate::random::bytes::<12>())))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RequestId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        if is_name(text, 128, b"-_.:") && text.parse::<Jid>().is_err() {
            return Ok(Self(text.into()));
        }
        let rule = "use 1 to 128 ASCII letters, digits or any of -_.: that don't look like a jid";
        Err(IdError::new(text, "request id", rule))
    }
}

macro_rules! show_as_text {
    ($($id:ty),*) => {$(
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    )*};
}
show_as_text!(Jid, MinionId, RequestId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jid_is_its_time_in_salts_form() {
        assert_eq!(Jid::from_unix_micros(1_700_000_000_000_042).as_str(), "20231114221320000042");
        let time = Jid::from_unix_micros(1_700_000_000_000_042).time();
        assert_eq!(time, Some(UNIX_EPOCH + Duration::from_micros(1_700_000_000_000_042)));
        assert_eq!(Jid::from_unix_micros(u64::MAX).as_str(), "99991231235959999999");
    }

    #[test]
    fn a_minion_id_cannot_be_a_path_a_flag_or_an_escape_sequence() {
        for bad in ["", "..", "a/b", "-L", "a b", "a,b", "web*", "\x1b[2J", "é", &"x".repeat(254)]
        {
            assert!(bad.parse::<MinionId>().is_err(), "{bad:?}");
        }
        for good in ["m1", "web-01.example.com", "10.0.0.1", "_x"] {
            assert_eq!(good.parse::<MinionId>().unwrap().as_str(), good);
        }
    }

    #[test]
    fn minion_ids_sort_as_their_text_does() {
        let long = "a-name-of-16-byt";
        let texts = ["Z", "a", "a-", "abcdefgh", "abcdefghi", "b", long, &format!("{long}e")];
        for (one, other) in texts.iter().flat_map(|one| texts.map(|other| (*one, other))) {
            let [first, second] = [one, other].map(|text| text.parse::<MinionId>().unwrap());
            assert_eq!(first.cmp(&second), one.cmp(other), "{one} {other}");
        }
    }

    #[test]
    fn a_request_id_is_never_mistaken_for_a_jid() {
        assert!("20231114221320000042".parse::<RequestId>().is_err());
        assert!(RequestId::random().as_str().parse::<RequestId>().is_ok());
    }
}
