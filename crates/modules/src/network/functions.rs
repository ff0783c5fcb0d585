//! The `network` functions.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, Ipv6Addr};

use brine_grains::interfaces::{self, Inet, Interface};
use brine_module_api::types::Nothing;
use brine_module_api::{Prepared, in_worker};
use ipnet::Ipv4Net;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

fn list_interfaces() -> brine_exec::Result<BTreeMap<String, Interface>> {
    Ok(interfaces::interfaces()
        .map_err(|error| format!("The minion cannot list its interfaces: {error}."))?)
}

pub fn interfaces(_: Nothing) -> Result<Prepared, String> {
    in_worker(|_| {
        Ok(list_interfaces()?
            .into_iter()
            .map(|(name, interface)| (name, describe(interface)))
            .collect())
    })
}

/// An interface in Salt's shape, which leaves out empty fields.
fn describe(interface: Interface) -> Json {
    let inet = |Inet { address, netmask, broadcast, label }| json!({"address": address, "netmask": netmask, "broadcast": broadcast, "label": label});
    let inet6 = |(address, prefix): (Ipv6Addr, u32)| {
        let scope = if address.is_loopback() {
            "host"
        } else if address.is_unicast_link_local() {
            "link"
        } else {
            "global"
        };
        json!({"address": address, "prefixlen": prefix.to_string(), "scope": scope})
    };
    let fields = [
        ("up", interface.up.into()),
        ("hwaddr", interface.hardware_address.into()),
        ("inet", interface.inet.into_iter().map(inet).collect()),
        ("inet6", interface.inet6.into_iter().map(inet6).collect()),
    ];
    fields
        .into_iter()
        .filter(|(_, value): &(_, Json)| !value.is_null() && *value != json!([]))
        .collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum AddressType {
    Public,
    Private,
}

#[derive(Deserialize, JsonSchema)]
pub struct Addresses {
    /// Return only the addresses of this interface: a name or a glob, or several with commas
    /// between them. Default: all interfaces.
    interface: Option<String>,
    /// Include loopback addresses, such as `127.0.0.1`. Default false.
    #[serde(default)]
    include_loopback: bool,
    /// Return only the addresses in this subnet, such as `10.0.0.0/24`.
    cidr: Option<String>,
    /// Return only `public` or only `private` addresses. Loopback and link-local ones count as
    /// private. Default: both.
    r#type: Option<AddressType>,
}

pub fn ip_addrs(args: Addresses) -> Result<Prepared, String> {
    let subnet = args
        .cidr
        .as_deref()
        .map(str::parse::<Ipv4Net>)
        .transpose()
        .map_err(|_| "Write cidr as a subnet, such as 10.0.0.0/24.")?;
    let globs: Result<Vec<_>, _> =
        args.interface.as_deref().unwrap_or("*").split(',').map(glob::Pattern::new).collect();
    let globs = globs.map_err(|error| format!("The glob is wrong: {}.", error.msg))?;
    let is_wanted = move |address: &Ipv4Addr| {
        let is_private = address.is_private() || address.is_loopback() || address.is_link_local();
        (args.include_loopback || !address.is_loopback())
            && subnet.is_none_or(|subnet| subnet.contains(address))
            && args
                .r#type
                .as_ref()
                .is_none_or(|wanted| matches!(wanted, AddressType::Private) == is_private)
    };
    in_worker(move |_| {
        let named = list_interfaces()?
            .into_iter()
            .filter(|(name, _)| globs.iter().any(|glob| glob.matches(name)));
        let addresses = named.flat_map(|(_, interface)| interface.inet).map(|inet| inet.address);
        Ok(json!(addresses.filter(is_wanted).collect::<BTreeSet<_>>()))
    })
}
