//! Which proxy a URL goes through, by the variables that curl reads.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

/// The proxy for `url`, if any. An error never quotes the variable, which may hold a password.
pub(super) fn for_url(url: &Url) -> Result<Option<Proxy>, String> {
    let exceptions = variable("no_proxy").map(|(_, list)| list).unwrap_or_default();
    if crate::sys::is_elevated() || is_loopback(url) || is_excepted(url, &exceptions) {
        return Ok(None);
    }
    let own = variable(&format!("{}_proxy", url.scheme()));
    let Some((name, text)) = own.or_else(|| variable("all_proxy")) else { return Ok(None) };
    match parse(&text) {
        Some(proxy) => Ok(Some(proxy)),
        None => Err(format!(
            "{name} is not an http:// or https:// proxy; change it, or name this host in no_proxy"
        )),
    }
}

/// The name and value of `lower_case`, or else of the same name in upper case.
fn variable(lower_case: &str) -> Option<(String, String)> {
    [lower_case.to_owned(), lower_case.to_uppercase()].into_iter().find_map(|name| {
        // A web server gives a CGI program each request's `Proxy` header under this name.
        if name == "HTTP_PROXY" && std::env::var_os("REQUEST_METHOD").is_some() {
            return None;
        }
        let value = std::env::var(&name).ok().filter(|value| !value.is_empty())?;
        Some((name, value))
    })
}

fn parse(text: &str) -> Option<Proxy> {
    let proxy = Proxy::new(text).ok()?;
    match proxy.protocol() {
        ProxyProtocol::Http if proxy.uri().port().is_none() => {
            Proxy::new(&format!("http://{}:1080", proxy.uri().authority()?)).ok()
        }
        ProxyProtocol::Http | ProxyProtocol::Https => Some(proxy),
        _ => None,
    }
}

fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    url.domain() == Some("localhost") || address(url).is_some_and(|it| it.is_loopback())
}

/// Whether `list` has the host of `url`: its name or a domain above it, or its address or a range.
fn is_excepted(url: &Url, list: &str) -> bool {
    let has = |item: &str| match address(url) {
        Some(address) => {
            let is_in_range = item.parse::<IpNet>().is_ok_and(|range| range.contains(&address));
            is_in_range || item.trim_matches(['[', ']']).parse() == Ok(address)
        }
        None => {
            let domain = item.trim_start_matches('*').trim_matches('.').to_lowercase();
            let host = url.domain().unwrap_or_default().trim_end_matches('.');
            host == domain || host.ends_with(&format!(".{domain}"))
        }
    };
    list.split([',', ' ', '\t']).any(|item| item == "*" || has(item))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_addresses_and_ranges() {
        for (url, list, expected) in [
            ("http://127.1.2.3", "store.test, 127.1.0.0/16", true),
            ("http://127.1.2.3", "127.1.2.3", true),
            ("http://127.1.2.3", "127.2.0.0/16,2.3,", false),
            ("http://[::1]", "::/64", true),
            ("http://[::1]", "0::1", true),
            ("http://[::1]", "0.0.0.0/0", false),
            ("http://a.store.test", "*.store.test", true),
            ("http://store.test", "", false),
        ] {
            assert_eq!(is_excepted(&url.parse().unwrap(), list), expected, "{url} in {list}");
        }
    }

    #[test]
    fn a_proxy_needs_no_scheme_or_port() {
        let port = |text| parse(text).map(|proxy| proxy.port());
        assert_eq!(port("me:p%40ss@proxy.test"), Some(1080));
        assert_eq!(port("http://proxy.test:80/"), Some(80));
        assert_eq!(port("https://proxy.test"), Some(443));
        assert_eq!(port("socks5://proxy.test"), None);
    }
}
