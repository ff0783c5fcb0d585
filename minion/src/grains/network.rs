//! Names and addresses. Where Salt asks DNS for the host's full name, this reads `/etc/hosts`.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use brine_config::grains::Grains;
use brine_process::host;
use serde_json::{Value as Json, json};

use super::{add, read};
use crate::network::{Interface, interfaces};

/// The words of each line of a file, without comments.
fn rows(path: &str) -> Vec<Vec<String>> {
    let words = |line: &str| {
        line.split('#').next().unwrap_or_default().split_whitespace().map(String::from).collect()
    };
    read(path)
        .unwrap_or_default()
        .lines()
        .map(words)
        .filter(|row: &Vec<String>| row.len() > 1)
        .collect()
}

fn texts(addresses: impl IntoIterator<Item = IpAddr>, wanted: fn(&IpAddr) -> bool) -> Vec<String> {
    addresses.into_iter().filter(wanted).map(|address| address.to_string()).collect()
}

pub fn add_to(grains: &mut Grains) {
    let (name, hosts) = (host::name().unwrap_or_default(), rows("/etc/hosts"));
    let own = hosts.iter().filter(|row| row[1..].contains(&name));
    let full =
        own.clone().flat_map(|row| &row[1..]).find(|full| full.starts_with(&format!("{name}.")));
    let fqdn = full.unwrap_or(&name);
    let (short, domain) = fqdn.split_once('.').unwrap_or((fqdn, ""));
    let named: BTreeSet<IpAddr> = own.filter_map(|row| row[0].parse().ok()).collect();

    let interfaces = interfaces().unwrap_or_default();
    let all: BTreeSet<IpAddr> = interfaces.values().flat_map(Interface::addresses).collect();
    let by_interface = |wanted: fn(&IpAddr) -> bool| -> Json {
        interfaces.iter().map(|(name, it)| (name, texts(it.addresses(), wanted))).collect()
    };
    let (gateway4, gateway6) = (gateway4(), gateway6());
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
            "dns": dns(),
        }),
    );
}

/// As in Salt, a default route without a gateway gives `true`.
fn gateway(address: Option<IpAddr>) -> Json {
    address
        .filter(|address| !address.is_unspecified())
        .map_or(address.is_some().into(), |address| address.to_string().into())
}

fn gateway4() -> Option<IpAddr> {
    let route = rows("/proc/net/route")
        .into_iter()
        .find(|row| row.len() > 7 && row[1] == "00000000" && row[7] == "00000000")?;
    Some(Ipv4Addr::from(u32::from_str_radix(&route[2], 16).ok()?.to_ne_bytes()).into())
}

fn gateway6() -> Option<IpAddr> {
    let route = rows("/proc/net/ipv6_route")
        .into_iter()
        .find(|row| row.len() > 9 && row[1] == "00" && row[9] != "lo")?;
    Some(Ipv6Addr::from(u128::from_str_radix(&route[4], 16).ok()?).into())
}

fn dns() -> Json {
    let rows = rows("/etc/resolv.conf");
    let words = |key: &str| -> Vec<&String> {
        rows.iter().filter(|row| row[0] == key).flat_map(|row| &row[1..]).collect()
    };
    let servers: Vec<IpAddr> =
        words("nameserver").into_iter().filter_map(|word| word.parse().ok()).collect();
    json!({
        "nameservers": texts(servers.clone(), |_| true),
        "ip4_nameservers": texts(servers.clone(), IpAddr::is_ipv4),
        "ip6_nameservers": texts(servers, IpAddr::is_ipv6),
        "sortlist": words("sortlist"),
        "domain": words("domain").last().map_or("", |domain| domain),
        "search": words("search"),
        "options": words("options"),
    })
}
