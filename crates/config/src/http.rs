//! `http`: where the master serves its API and its dashboard.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use brine_sls::yaml::Node;

use crate::values;

const FORM: &str = "{listen: '127.0.0.1:8000'}";

#[derive(Clone, Debug)]
pub struct HttpConfig {
    pub listen: SocketAddr,
    /// The PEM files of the certificate chain and of its private key. `None` is plain HTTP, which
    /// is allowed only on loopback.
    pub tls: Option<(PathBuf, PathBuf)>,
}

impl HttpConfig {
    pub(crate) fn read(node: &Node) -> Result<Self, String> {
        let mut listen = None;
        let mut chain = None;
        let mut key = None;
        for (name, value) in values::entries(node, FORM)? {
            let named = |error| format!("for {}, {error}", name.name);
            match name.name.as_str() {
                "listen" => listen = Some(address(value).map_err(named)?),
                "ssl_crt" => chain = Some(values::absolute_path(value).map_err(named)?),
                "ssl_key" => key = Some(values::absolute_path(value).map_err(named)?),
                other => {
                    return Err(format!(
                        "it has no key {other:?}: its keys are listen, ssl_crt and ssl_key"
                    ));
                }
            }
        }
        let listen = listen.ok_or_else(|| format!("name an address, as in {FORM}"))?;
        match (chain, key) {
            (Some(chain), Some(key)) => Ok(Self { listen, tls: Some((chain, key)) }),
            (None, None) if listen.ip().to_canonical().is_loopback() => {
                Ok(Self { listen, tls: None })
            }
            (None, None) => Err(format!(
                "plain HTTP is only for loopback, and on {listen} it would give tokens away: set \
                 ssl_crt and ssl_key for TLS, or listen on 127.0.0.1"
            )),
            _ => Err("set both ssl_crt and ssl_key; they may name the same file".into()),
        }
    }
}

fn address(node: &Node) -> Result<SocketAddr, String> {
    let text = values::text(node)?;
    let local =
        || Some((Ipv4Addr::LOCALHOST, text.strip_prefix("localhost:")?.parse().ok()?).into());
    (text.parse().ok().or_else(local)).ok_or_else(|| {
        "write an IP address and a port, such as 127.0.0.1:8000 or '[::]:8443'".into()
    })
}
