"""IP addresses, and this host's interfaces."""

import ipaddress
from typing import Any, List, Optional

from salt._brine import call
from salt.utils.args import split_input


def interfaces() -> Any:
    return call("network.interfaces")


def ip_addrs(
    interface: Any = None, include_loopback: bool = False, interface_data: Any = None
) -> List[str]:
    return _addresses("inet", interface, include_loopback, interface_data)


def ip_addrs6(
    interface: Any = None, include_loopback: bool = False, interface_data: Any = None
) -> List[str]:
    return _addresses("inet6", interface, include_loopback, interface_data)


def _addresses(family: str, names: Any, include_loopback: bool, known: Any) -> List[str]:
    """Returns the sorted addresses of the interfaces that match any of the globs in `names`."""
    from fnmatch import fnmatch

    globs = ["*"] if names is None else split_input(names)
    found: Any = set()
    for name, details in (known if isinstance(known, dict) else interfaces()).items():
        if any(fnmatch(name, glob) for glob in globs):
            secondary = [each for each in details.get("secondary", []) if each["type"] == family]
            for entry in details.get(family, []) + secondary:
                found.add(ipaddress.ip_address(entry["address"]))
    return [str(each) for each in sorted(found) if include_loopback or not each.is_loopback]


def in_subnet(cidr: str, addr: Any = None) -> bool:
    """Whether any of the addresses, by default this host's, is in the subnet."""
    try:
        subnet = ipaddress.ip_network(cidr)
    except ValueError:
        return False
    addr = ip_addrs() + ip_addrs6() if addr is None else addr
    addresses = addr if isinstance(addr, (list, tuple)) else [addr]
    return any(ipaddress.ip_address(each) in subnet for each in addresses)


def calc_net(ipaddr: str, netmask: Any = None) -> str:
    return str(ipaddress.ip_interface(ipaddr if netmask is None else f"{ipaddr}/{netmask}").network)


def is_ip(ip_addr: Any) -> bool:
    try:
        ipaddress.ip_address(ip_addr)
    except ValueError:
        return False
    return True


def is_ipv4(ip_addr: Any) -> bool:
    return is_ip(ip_addr) and ipaddress.ip_address(ip_addr).version == 4


def is_ipv6(ip_addr: Any) -> bool:
    return is_ip(ip_addr) and not is_ipv4(ip_addr)


def host_to_ips(host: str) -> Optional[List[Any]]:
    import socket

    try:
        return [found[4][0] for found in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return None
