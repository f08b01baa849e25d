//! Which proxy a URL goes through, by the variables that curl reads.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// The proxy for `url`, if any. An error never quotes the variable, which may hold a password.
pub(super) fn for_url(url: &Url) -> Result<Option<Url>, String> {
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

fn parse(text: &str) -> Option<Url> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let mut proxy = Url::parse(&format!("{scheme}://{rest}")).ok()?;
    // A URL forgets a port that is its scheme's default, so this asks under a scheme that has none.
    let has_port = Url::parse(&format!("proxy://{rest}")).ok()?.port().is_some();
    if proxy.scheme() == "http" && !has_port {
        proxy.set_port(Some(1080)).ok()?;
    }
    matches!(proxy.scheme(), "http" | "https").then_some(proxy)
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
        let port = |text| parse(text).and_then(|proxy| proxy.port_or_known_default());
        assert_eq!(port("me:p%40ss@proxy.test"), Some(1080));
        assert_eq!(port("http://proxy.test:80/"), Some(80));
        assert_eq!(port("https://proxy.test"), Some(443));
        assert_eq!(port("socks5://proxy.test"), None);
    }
}
