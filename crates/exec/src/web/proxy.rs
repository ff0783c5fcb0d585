//! Which proxy a request goes through, by the environment variables that curl reads.

use std::cell::Cell;
use std::net::IpAddr;

use ipnet::IpNet;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

thread_local! {
    static IGNORES_PROXIES: Cell<bool> = const { Cell::new(false) };
}

/// Sends this thread's requests directly. It is for tests, whose requests must stay on loopback
/// whatever the developer's environment says.
pub fn ignore_proxies_on_thread() {
    IGNORES_PROXIES.set(true);
}

/// Reads a proxy variable from this process's environment.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|_| !IGNORES_PROXIES.get())
}

/// The proxy for `url`, if any. `variable` reads an environment variable. An error never quotes a
/// variable's value, which may hold a password.
pub fn choose(
    url: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>, String> {
    let first_set = |names: &[&'static str]| {
        names
            .iter()
            .find_map(|name| Some((*name, variable(name).filter(|value| !value.is_empty())?)))
    };
    // Not `HTTP_PROXY`, which a client of a CGI program can set with a header.
    let for_scheme: &[&str] = match url.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY"],
        _ => &["http_proxy"],
    };
    let Some((name, address)) =
        first_set(for_scheme).or_else(|| first_set(&["all_proxy", "ALL_PROXY"]))
    else {
        return Ok(None);
    };
    let exempt = first_set(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list).unwrap_or_default();
    if is_exempt(url.host().unwrap_or_default(), &exempt) {
        return Ok(None);
    }
    parse(&address).map(Some).ok_or_else(|| {
        format!("{name} must be http://HOST:PORT or https://HOST:PORT, as Brine has no SOCKS")
    })
}

fn parse(address: &str) -> Option<Proxy> {
    let (scheme, rest) = address.trim().split_once("://").unwrap_or(("http", address.trim()));
    let authority = rest.split('/').next()?;
    let proxy = Proxy::new(&format!("{scheme}://{authority}")).ok()?;
    match proxy.protocol() {
        // curl's default port, where ureq has 80.
        ProxyProtocol::Http if proxy.uri().port().is_none() => {
            Proxy::new(&format!("http://{authority}:1080")).ok()
        }
        ProxyProtocol::Http | ProxyProtocol::Https => Some(proxy),
        _ => None,
    }
}

/// Whether the `no_proxy` list covers `host`. A name in the list covers its subdomains, and an
/// address may have a prefix length.
fn is_exempt(host: &str, list: &str) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let covers = |entry: &str| match host.parse::<IpAddr>() {
        Ok(address) => {
            entry.parse() == Ok(address)
                || entry.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
        }
        Err(_) => {
            let domain = entry.trim_matches('.').to_lowercase();
            host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    };
    list == "*" || list.split([',', ' ', '\t']).filter(|entry| !entry.is_empty()).any(covers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> String {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        match choose(&url.parse().unwrap(), variable) {
            Ok(Some(proxy)) => format!("{}:{}", proxy.host(), proxy.port()),
            Ok(None) => "direct".into(),
            Err(reason) => reason,
        }
    }

    #[test]
    fn each_scheme_has_its_own_proxy() {
        let both =
            [("http_proxy", "plain:1"), ("https_proxy", "http://tls:2/"), ("all_proxy", "all:3")];
        assert_eq!(chosen("http://a/", &both), "plain:1");
        assert_eq!(chosen("https://a/", &both), "tls:2");
        assert_eq!(chosen("https://a/", &both[..1]), "direct");
        assert_eq!(chosen("http://a/", &both[1..2]), "direct");
        assert_eq!(chosen("http://a/", &both[1..]), "all:3");
        assert_eq!(chosen("http://a/", &[("HTTP_PROXY", "p:1")]), "direct");
        assert_eq!(
            chosen("https://a/", &[("https_proxy", ""), ("HTTPS_PROXY", "u:p@p")]),
            "p:1080"
        );
        assert!(
            chosen("http://a/", &[("all_proxy", "socks5://p")]).starts_with("all_proxy must be")
        );
    }

    #[test]
    fn no_proxy_covers_subdomains_and_networks() {
        for (host, list, is_direct) in [
            ("example.com", "example.com", true),
            ("www.Example.com.", "a, EXAMPLE.com", true),
            ("example.com:8080", "a .example.com", true),
            ("badexample.com", "example.com", false),
            ("example.com", "www.example.com", false),
            ("example.com", "*", true),
            ("www.example.com", "a,*,*.example.com", false),
            ("example.com", ", ,", false),
            ("10.1.2.3", "10.0.0.0/8", true),
            ("10.1.2.3", "2.3,10.1.2.30", false),
            ("[::1]", "localhost,::1", true),
        ] {
            let variables = [("http_proxy", "p:1"), ("NO_PROXY", list)];
            let way = chosen(&format!("http://{host}/"), &variables);
            assert_eq!(way == "direct", is_direct, "{host} with {list}");
        }
    }
}
