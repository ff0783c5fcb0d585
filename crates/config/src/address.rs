//! The `HOST:PORT` address of a master.

use std::fmt;
use std::net::Ipv6Addr;

/// The address that a minion connects to. The host name is resolved again for each attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MasterAddress {
    pub host: String,
    pub port: u16,
}

impl MasterAddress {
    /// Reads `host`, `host:port`, an IPv6 address or `[IPv6]:port`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, String> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, port.parse().ok())
            }
            _ => (text, Some(default_port)),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let is_name = !host.is_empty()
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        match port {
            Some(port @ 1..) if is_name || host.parse::<Ipv6Addr>().is_ok() => {
                Ok(Self { host: host.into(), port })
            }
            _ => Err(format!(
                "{text:?} is not an address: write HOST or HOST:PORT, or a list of them"
            )),
        }
    }
}

impl fmt::Display for MasterAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_address_is_read() {
        let cases = [
            ("salt", "salt:4507"),
            ("a.b:9", "a.b:9"),
            ("::1", "[::1]:4507"),
            ("[::1]", "[::1]:4507"),
            ("[::1]:9", "[::1]:9"),
        ];
        for (text, shown) in cases {
            assert_eq!(MasterAddress::parse(text, 4507).unwrap().to_string(), shown);
        }
        for bad in ["", ":9", "a:0", "a:99999", "a:b", "a, b", "tcp://a:9"] {
            assert!(MasterAddress::parse(bad, 4507).is_err(), "{bad}");
        }
    }
}
