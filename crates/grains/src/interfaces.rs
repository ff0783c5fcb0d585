//! The host's network interfaces, from `getifaddrs` and with no external program.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

#[derive(Default)]
pub struct Interface {
    pub up: bool,
    pub hardware_address: Option<String>,
    pub inet: Vec<Inet>,
    /// The IPv6 addresses, each with its prefix length.
    pub inet6: Vec<(Ipv6Addr, u32)>,
}

/// One IPv4 address of an interface.
pub struct Inet {
    pub address: Ipv4Addr,
    pub netmask: Option<Ipv4Addr>,
    pub broadcast: Option<Ipv4Addr>,
    /// The interface's name, or an alias such as `eth0:1`.
    pub label: String,
}

impl Interface {
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let inet = self.inet.iter().map(|inet| IpAddr::from(inet.address));
        inet.chain(self.inet6.iter().map(|(address, _)| IpAddr::from(*address)))
    }
}

/// The host's interfaces, by name. The addresses of an alias belong to its interface.
pub fn interfaces() -> nix::Result<BTreeMap<String, Interface>> {
    let v4 = |address: Option<SockaddrStorage>| Some(address?.as_sockaddr_in()?.ip());
    let v6 = |address: Option<SockaddrStorage>| Some(address?.as_sockaddr_in6()?.ip());
    let mut interfaces = BTreeMap::<String, Interface>::new();
    for entry in getifaddrs()? {
        let label = entry.interface_name;
        let interface =
            interfaces.entry(label.split(':').next().unwrap_or_default().into()).or_default();
        interface.up |= entry.flags.contains(InterfaceFlags::IFF_UP);
        if let Some(address) = v4(entry.address) {
            // If no broadcast address is set, libc gives the interface's own address.
            let broadcast = v4(entry.broadcast)
                .filter(|broadcast| *broadcast != address && !broadcast.is_unspecified());
            interface.inet.push(Inet { address, netmask: v4(entry.netmask), broadcast, label });
        } else if let Some(address) = v6(entry.address) {
            interface
                .inet6
                .push((address, v6(entry.netmask).map_or(128, |mask| mask.to_bits().count_ones())));
        } else if let Some(bytes) = entry.address.and_then(|address| address.as_link_addr()?.addr())
        {
            interface.hardware_address = Some(bytes.map(|byte| format!("{byte:02x}")).join(":"));
        }
    }
    Ok(interfaces)
}
