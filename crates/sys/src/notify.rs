//! Tells the service manager that a service is ready or alive, by systemd's `sd_notify` protocol.
//! Without `NOTIFY_SOCKET` these functions do nothing. (The `sd-notify` crate cannot reach an
//! abstract socket.)

use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

fn send(notice: &str) -> std::io::Result<usize> {
    let name = env::var("NOTIFY_SOCKET").map_err(std::io::Error::other)?;
    let address = match name.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(name)?,
    };
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(Duration::from_secs(5)))?;
    socket.send_to_addr(notice.as_bytes(), &address)
}

pub fn ready() {
    let _ = send("READY=1");
}

/// How often to call [`alive`], if a watchdog is set.
pub fn watchdog_period() -> Option<Duration> {
    let limit = Duration::from_micros(env::var("WATCHDOG_USEC").ok()?.parse().ok()?);
    Some(limit / 3).filter(|period| !period.is_zero())
}

pub fn alive() {
    let _ = send("WATCHDOG=1");
}
