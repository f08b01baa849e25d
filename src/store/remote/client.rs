//! One HTTP exchange, bounded in time and memory, on the caller's thread.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ureq::http::{HeaderMap, StatusCode, header};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, RustlsConnector};
use ureq::{Agent, Proxy, ProxyProtocol};
use url::Url;

use super::forward::{self, ForwardConnector};
use super::pace::Pace;
use super::proxy;
use super::resolve::Names;
use super::socket::SocketConnector;
use crate::base::error::{Error, Result};
use crate::config::Secret;
use crate::object::envelope;

const PEEK_SIZE: usize = 16 << 10;
const MAX_PAGE_SIZE: usize = 256 << 20;
const MAX_ERROR_SIZE: usize = 16 << 10;

/// A server that refuses a body larger than this might hang up before its reason could be read.
const ASK_FIRST_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Get,
    /// A GET of the object's start.
    Peek,
    /// A GET of a listing, or of anything else that is not an object.
    Document,
    Put,
    Post,
}

pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    headers: Vec<(&'static str, Secret)>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new() }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<Secret>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Cut short once it is clear that it is not what was asked for.
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

pub(super) struct Client {
    tls: bool,
    /// A wrong proxy variable is a fault of each exchange: it was not set for clstash's sake.
    proxy: Result<Option<Proxy>, String>,
    roots: Option<RootCerts>,
    /// Made on first use, since a process that hits locally needs no certificates.
    agent: OnceLock<Agent>,
    process: u32,
}

impl Client {
    /// A client for the server of `url`, through the proxy that the variables name for it.
    pub fn new(url: &Url, ca_file: Option<&Path>) -> Result<Self> {
        let roots = ca_file.map(read_roots).transpose()?;
        Ok(Self { roots, proxy: proxy::for_url(url), ..Self::direct(url) })
    }

    /// A client that uses no proxy.
    pub fn direct(url: &Url) -> Self {
        Self {
            tls: url.scheme() == "https",
            proxy: Ok(None),
            roots: None,
            agent: OnceLock::new(),
            process: std::process::id(),
        }
    }

    fn new_agent(&self, proxy: Option<Proxy>) -> Agent {
        let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(cryptography());
        if self.tls || proxy.as_ref().is_some_and(|it| it.protocol() == ProxyProtocol::Https) {
            tls = tls.root_certs(self.roots.clone().unwrap_or_else(system_roots));
        }
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(32)
            .max_idle_connections_per_host(32)
            // The service closes idle connections, and one must not be reused just then.
            .max_idle_age(std::time::Duration::from_secs(4))
            .user_agent(concat!("clstash/", env!("CARGO_PKG_VERSION")))
            .proxy(proxy.filter(|_| self.tls))
            .tls_config(tls.build());
        let connector = ().chain(ConnectProxyConnector::default());
        let connector = connector.chain(SocketConnector).chain(RustlsConnector::default());
        Agent::with_parts(config.build(), connector.chain(ForwardConnector), Names::default())
    }

    /// An error says what went wrong in words that hold no secret.
    pub fn send(&self, request: &Request, body: &[u8], pace: Pace) -> Result<Reply, String> {
        let proxy = self.proxy.clone()?;
        let forwarder = if self.tls { None } else { proxy.clone() };
        // A forked child must not speak on its parent's connections.
        let agent = match std::process::id() == self.process {
            true => self.agent.get_or_init(|| self.new_agent(proxy)).clone(),
            false => self.new_agent(proxy),
        };
        pace.start();
        exchange(&agent, request, body, forwarder.as_ref()).map_err(|error| match &self.proxy {
            Ok(Some(proxy)) => format!("{}, through the proxy {}", describe(error), proxy.host()),
            _ => describe(error),
        })
    }
}

/// `forwarder` is the proxy for a request without TLS. One with TLS goes through the agent's tunnel.
fn exchange(
    agent: &Agent,
    request: &Request,
    body: &[u8],
    forwarder: Option<&Proxy>,
) -> Result<Reply, ureq::Error> {
    let mut head = forward::begin(&request.url, forwarder);
    for (name, value) in &request.headers {
        head = head.header(*name, value.expose());
    }
    if body.len() > ASK_FIRST_SIZE {
        head = head.header(header::EXPECT, "100-continue");
    }
    let response = match request.method {
        Method::Put => agent.run(head.method("PUT").body(body)?),
        Method::Post => agent.run(head.method("POST").body(body)?),
        Method::Peek => {
            agent.run(head.header(header::RANGE, format!("bytes=0-{}", PEEK_SIZE - 1)).body(())?)
        }
        Method::Get | Method::Document => agent.run(head.body(())?),
    };
    let (head, body) = response?.into_parts();
    let wants_more = |so_far: &[u8]| match request.method {
        Method::Get if head.status.is_success() => envelope::may_continue(so_far),
        Method::Peek if head.status.is_success() => so_far.len() <= PEEK_SIZE,
        Method::Document if head.status.is_success() => so_far.len() <= MAX_PAGE_SIZE,
        _ => so_far.len() <= MAX_ERROR_SIZE,
    };
    let (mut reader, mut body) = (body.into_reader(), Vec::new());
    while wants_more(&body) && reader.by_ref().take(32 << 10).read_to_end(&mut body)? > 0 {}
    Ok(Reply { status: head.status, headers: head.headers, body })
}

/// Some of ureq's messages quote the URL or what the server sent.
fn describe(error: ureq::Error) -> String {
    use ureq::Error::*;
    let text = match error {
        Timeout(ureq::Timeout::Resolve) => return "timed out looking up its name".to_owned(),
        Timeout(_) => return "timed out".to_owned(),
        Io(error) => error.to_string(),
        Rustls(_) | Tls(_) | HostNotFound | ConnectionFailed => error.to_string(),
        ConnectProxyFailed(_) | InvalidProxyUrl => "no tunnel was granted".to_owned(),
        BadUri(_) | Http(_) => "its URL or a token can't be sent".to_owned(),
        _ => "its answer is not valid HTTP".to_owned(),
    };
    match text.contains("UnknownIssuer") {
        true => format!("{text}; for a private authority, set CLSTASH_CA_FILE"),
        false => text,
    }
}

/// For TLS on both sides. The process's default provider is the application's to choose.
pub fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "the alternative adds a large C library to every application")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn read_roots(path: &Path) -> Result<RootCerts> {
    let invalid = |why| Error::invalid(format_args!("the CA file {}", path.display()), why);
    let (pem, _) =
        crate::sys::read_regular(path, 16 << 20).map_err(|it| invalid(it.to_string()))?;
    let roots = parse_pem(crate::base::text::without_bom(&pem)).map_while(Result::ok);
    let roots = roots.filter_map(|item| match item {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    });
    match roots.collect::<Vec<_>>() {
        roots if roots.is_empty() => Err(invalid("it holds no PEM certificate".to_owned())),
        roots => Ok(roots.into()),
    }
}

/// Those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, or the system's, or in a bare container Mozilla's.
fn system_roots() -> RootCerts {
    // The variables, and on Windows some of the system's roots, are the user's to change.
    if crate::sys::is_elevated() {
        return RootCerts::WebPki;
    }
    let found = rustls_native_certs::load_native_certs().certs;
    let chosen = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|it| std::env::var_os(it).is_some());
    if found.is_empty() && !chosen {
        return RootCerts::WebPki;
    }
    found.iter().map(|der| Certificate::from_der(der).to_owned()).into()
}
