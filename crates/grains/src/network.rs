//! The grains for the host's names, addresses, gateways and DNS settings.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::process::{Command, Stdio};

use brine_config::grains::Grains;
use brine_sys::host;
use serde_json::{Value as Json, json};

use crate::interfaces::{Interface, interfaces};
use crate::{add, in_path, read};

/// How long the resolver may take to give the host's full name.
const RESOLVER_SECONDS: &str = "2";

/// Splits a text into rows of words. Comments, and lines with fewer than two words, are dropped.
fn rows(text: &str) -> Vec<Vec<&str>> {
    let lines = text.lines().filter_map(|line| line.split(['#', ';']).next());
    lines.map(|line| Vec::from_iter(line.split_whitespace())).filter(|row| row.len() > 1).collect()
}

/// The result of resolving a host name.
#[derive(Debug, PartialEq)]
struct Resolved {
    canonical: String,
    /// The addresses of the canonical name.
    addresses: BTreeSet<IpAddr>,
}

/// Resolves a name in the text of `/etc/hosts`. As in the C library, the canonical name is the
/// first name on the first line that has `name`.
fn in_hosts(hosts: &str, name: &str) -> Option<Resolved> {
    let rows = rows(hosts);
    let has = |row: &[&str], name: &str| row[1..].iter().any(|own| own.eq_ignore_ascii_case(name));
    let canonical = rows.iter().find(|row| has(row, name))?[1];
    let addresses =
        rows.iter().filter(|row| has(row, canonical)).filter_map(|row| row[0].parse().ok());
    Some(Resolved { canonical: canonical.into(), addresses: addresses.collect() })
}

/// Resolves a name with `getent`, which asks DNS and every other source in `nsswitch.conf`. A
/// static binary could not do that itself.
fn from_resolver(name: &str) -> Option<Resolved> {
    let output = Command::new(in_path("timeout")?)
        .args([RESOLVER_SECONDS, &in_path("getent")?, "ahosts", "--", name])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    // The first line of output is `ADDRESS STREAM CANONICAL`. The other lines have no name.
    let rows = rows(str::from_utf8(&output.stdout).ok()?);
    let addresses = rows.iter().filter_map(|row| row[0].parse().ok()).collect();
    Some(Resolved { canonical: rows.first()?.get(2)?.to_string(), addresses })
}

fn texts(addresses: impl IntoIterator<Item = IpAddr>, wanted: fn(&IpAddr) -> bool) -> Vec<String> {
    addresses.into_iter().filter(wanted).map(|address| address.to_string()).collect()
}

pub fn add_to(grains: &mut Grains) {
    let name = host::name().unwrap_or_default();
    let Resolved { canonical: fqdn, addresses: mut named } =
        in_hosts(&read("/etc/hosts").unwrap_or_default(), &name)
            .or_else(|| from_resolver(&name))
            .unwrap_or_else(|| Resolved { canonical: name.clone(), addresses: BTreeSet::new() });
    let (short, domain) = fqdn.split_once('.').unwrap_or((&fqdn, ""));

    let interfaces = interfaces().unwrap_or_default();
    let all: BTreeSet<IpAddr> = interfaces.values().flat_map(Interface::addresses).collect();
    named.retain(|address| all.iter().any(|own| own.is_ipv4() == address.is_ipv4()));
    let by_interface = |wanted: fn(&IpAddr) -> bool| -> Json {
        interfaces.iter().map(|(name, it)| (name, texts(it.addresses(), wanted))).collect()
    };
    let resolver_config =
        read("/run/systemd/resolve/resolv.conf").or_else(|| read("/etc/resolv.conf"));
    let gateway4 = gateway4();
    let gateway6 = gateway6();
    add(
        grains,
        json!({
            "localhost": name,
            "host": short,
            "domain": domain,
            "fqdn": fqdn,
            "fqdns": [],
            "fqdn_ip4": texts(named.clone(), IpAddr::is_ipv4),
            "fqdn_ip6": texts(named, IpAddr::is_ipv6),
            "ipv4": texts(all.clone(), IpAddr::is_ipv4),
            "ipv6": texts(all, IpAddr::is_ipv6),
            "ip_interfaces": by_interface(|_| true),
            "ip4_interfaces": by_interface(IpAddr::is_ipv4),
            "ip6_interfaces": by_interface(IpAddr::is_ipv6),
            "hwaddr_interfaces": interfaces.iter().filter_map(|(name, it)| Some((name, it.hardware_address.clone()?))).collect::<Json>(),
            "ip_gw": gateway4.or(gateway6).is_some(),
            "ip4_gw": gateway(gateway4),
            "ip6_gw": gateway(gateway6),
            "dns": dns(&resolver_config.unwrap_or_default()),
        }),
    );
}

/// The value of `ip4_gw` or `ip6_gw`: the gateway's address, or `false` with no default route. As
/// in Salt, a default route without a gateway gives `true`.
fn gateway(address: Option<IpAddr>) -> Json {
    address
        .filter(|address| !address.is_unspecified())
        .map_or(address.is_some().into(), |address| address.to_string().into())
}

fn gateway4() -> Option<IpAddr> {
    let table = read("/proc/net/route")?;
    let route = rows(&table)
        .into_iter()
        .find(|row| row.len() > 7 && row[1] == "00000000" && row[7] == "00000000")?;
    Some(Ipv4Addr::from(u32::from_str_radix(route[2], 16).ok()?.to_ne_bytes()).into())
}

fn gateway6() -> Option<IpAddr> {
    let table = read("/proc/net/ipv6_route")?;
    let route =
        rows(&table).into_iter().find(|row| row.len() > 9 && row[1] == "00" && row[9] != "lo")?;
    Some(Ipv6Addr::from(u128::from_str_radix(route[4], 16).ok()?).into())
}

/// The grain `dns`, from the text of `resolv.conf`. As in Salt, only the first option of each line
/// counts.
fn dns(config: &str) -> Json {
    let rows = rows(config);
    let lines = |key: &'static str| rows.iter().filter(move |row| row[0].eq_ignore_ascii_case(key));
    let firsts = |key| {
        let mut seen = BTreeSet::new();
        Vec::from_iter(lines(key).map(|row| row[1]).filter(|word| seen.insert(*word)))
    };
    let servers = |wanted: fn(&IpAddr) -> bool| {
        let address = |server: &str| server.split('%').next()?.parse().ok();
        let mut servers = firsts("nameserver");
        servers.retain(|server| address(server).is_some_and(|address| wanted(&address)));
        servers
    };
    json!({
        "nameservers": servers(|_| true),
        "ip4_nameservers": servers(IpAddr::is_ipv4),
        "ip6_nameservers": servers(IpAddr::is_ipv6),
        "sortlist": Vec::from_iter(lines("sortlist").flat_map(|row| &row[1..])),
        "domain": lines("domain").next_back().map_or("", |row| row[1]),
        "search": lines("search").next_back().map_or(&[][..], |row| &row[1..]),
        "options": firsts("options"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_full_name_is_the_first_on_the_line() {
        let resolved = |canonical: &str, address: &str| {
            Some(Resolved {
                canonical: canonical.into(),
                addresses: [address.parse().unwrap()].into(),
            })
        };
        assert_eq!(
            in_hosts("127.0.0.1 localhost web1", "web1"),
            resolved("localhost", "127.0.0.1")
        );
        let hosts =
            "# 10.0.0.1 web1\n10.0.0.2 www.example.org WEB1\n10.0.0.3 web1.example.org web1";
        assert_eq!(in_hosts(hosts, "web1"), resolved("www.example.org", "10.0.0.2"));
        assert_eq!(in_hosts(hosts, "web2"), None);
    }

    #[test]
    fn the_resolver_gives_the_addresses_of_a_name() {
        let resolved = from_resolver("localhost").unwrap();
        assert!(resolved.canonical.starts_with("localhost"), "{resolved:?}");
        assert!(resolved.addresses.iter().any(IpAddr::is_loopback), "{resolved:?}");
    }

    #[test]
    fn the_resolvers_config_is_read_as_salt_reads_it() {
        let config = "nameserver 10.0.0.1 ; first\nnameserver fe80::1%eth0\nnameserver 10.0.0.1\nsearch old\nsearch a b\noptions edns0 trust-ad\n";
        let dns = dns(config);
        assert_eq!(dns["nameservers"], json!(["10.0.0.1", "fe80::1%eth0"]));
        assert_eq!([&dns["search"], &dns["options"]], [&json!(["a", "b"]), &json!(["edns0"])]);
    }
}
