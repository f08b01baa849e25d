//! One HTTP exchange, bounded in time and memory, on the caller's thread.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Response};
use percent_encoding::percent_decode_str;
use rustls::{ClientConfig, RootCertStore};
use url::{Origin, Position, Url};

use super::connection::Connection;
use super::pace::{Deadline, Pace};
use super::{proxy, tls};
use crate::base::error::Result;
use crate::base::sync::locked;
use crate::config::Secret;
use crate::object::envelope;

const USER_AGENT: &str = concat!("clstash/", env!("CARGO_PKG_VERSION"));

const PEEK_SIZE: usize = 16 << 10;
const MAX_PAGE_SIZE: usize = 256 << 20;
const MAX_ERROR_SIZE: usize = 16 << 10;

const MAX_IDLE_CONNECTIONS: usize = 32;

/// A firewall may have forgotten a connection that has been idle for longer.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);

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

pub(super) struct HttpRequest {
    method: Method,
    pub url: Url,
    headers: Vec<(&'static str, Secret)>,
}

/// Its body is cut short once it is clear that it is not what was asked for.
pub(super) type HttpResponse = Response<Vec<u8>>;

impl HttpRequest {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new() }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<Secret>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Its head, for a body of `length` bytes, as it goes to the server or to a `forwarder`.
    fn head(&self, length: usize, forwarder: Option<&Url>) -> io::Result<String> {
        let host = &self.url[Position::BeforeHost..Position::AfterPort];
        let mut target = self.url[Position::BeforePath..Position::AfterQuery].to_owned();
        let mut headers = format!("host: {host}\r\nuser-agent: {USER_AGENT}\r\naccept: */*\r\n");
        if let Some(proxy) = forwarder {
            target = format!("http://{host}{target}");
            headers += &proxy_authorization(proxy);
            // An object is replaced when it is finished or signed, and a listing grows.
            headers += "cache-control: no-cache\r\n";
        }
        for (name, value) in &self.headers {
            // A line break in it would start another header.
            if HeaderValue::from_str(value.expose()).is_err() {
                return Err(io::Error::other("a token can't be sent"));
            }
            headers += &format!("{name}: {}\r\n", value.expose());
        }
        let (method, last_header) = match self.method {
            Method::Get | Method::Document => ("GET", String::new()),
            Method::Peek => ("GET", format!("range: bytes=0-{}\r\n", PEEK_SIZE - 1)),
            Method::Put => ("PUT", format!("content-length: {length}\r\n")),
            Method::Post => ("POST", format!("content-length: {length}\r\n")),
        };
        Ok(format!("{method} {target} HTTP/1.1\r\n{headers}{last_header}"))
    }
}

/// The user and password in `url`, if it has any, as the value of a header.
pub(super) fn basic_credentials(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    Some(format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)))))
}

/// A line for a request's head, or nothing.
fn proxy_authorization(proxy: &Url) -> String {
    basic_credentials(proxy).map_or(String::new(), |it| format!("proxy-authorization: {it}\r\n"))
}

pub(super) struct Client {
    /// A wrong proxy variable is a fault of each exchange: it was not set for clstash's sake.
    proxy: Result<Option<Url>, String>,
    roots: Option<RootCertStore>,
    /// Made on first use, since a process that hits locally needs no certificates.
    tls: OnceLock<Arc<ClientConfig>>,
    idle: Mutex<Vec<IdleConnection>>,
    /// A forked child must not speak on its parent's connections, nor wait for its parent's locks.
    process: u32,
}

struct IdleConnection {
    connection: Connection,
    server: Origin,
    since: Instant,
}

impl Client {
    /// A client for the server of `url`, through the proxy that the variables name for it.
    pub fn new(url: &Url, ca_file: Option<&Path>) -> Result<Self> {
        let roots = ca_file.map(tls::read_roots).transpose()?;
        Ok(Self { roots, proxy: proxy::for_url(url), ..Self::direct() })
    }

    /// A client that uses no proxy.
    pub fn direct() -> Self {
        Self {
            proxy: Ok(None),
            roots: None,
            tls: OnceLock::new(),
            idle: Mutex::default(),
            process: std::process::id(),
        }
    }

    /// An error says what went wrong in words that hold no secret.
    pub fn send(
        &self,
        request: &HttpRequest,
        body: &[u8],
        pace: Pace,
    ) -> Result<HttpResponse, String> {
        let proxy = self.proxy.as_ref()?.as_ref();
        self.exchange(request, body, proxy, Deadline::start(pace)).map_err(|error| {
            let mut text = error.to_string();
            if text.contains("UnknownIssuer") {
                text += "; for a private authority, set CLSTASH_CA_FILE";
            }
            if let Some(host) = proxy.and_then(Url::host) {
                text += &format!(", through the proxy {host}");
            }
            text
        })
    }

    fn exchange(
        &self,
        request: &HttpRequest,
        body: &[u8],
        proxy: Option<&Url>,
        deadline: Deadline,
    ) -> io::Result<HttpResponse> {
        let url = &request.url;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(io::Error::other("its URL is not http:// or https://"));
        }
        // Most proxies grant tunnels only to port 443. So they forward plain HTTP, as for curl.
        let head = request.head(body.len(), proxy.filter(|_| url.scheme() == "http"))?;
        let send = |mut connection: Connection| -> io::Result<_> {
            *connection.deadline() = deadline;
            Ok((connection.send(&head, body)?, connection))
        };
        let (response, connection) = match self.take_idle(url).map(send) {
            Some(Ok(answered)) => answered,
            Some(Err(error)) if error.kind() == ErrorKind::TimedOut => return Err(error),
            // The server or the application may have closed it meanwhile.
            Some(Err(_)) | None => send(self.connect(url, proxy, deadline)?)?,
        };
        let wants_more = |so_far: &[u8]| match (request.method, response.status().is_success()) {
            (Method::Get, true) => envelope::may_continue(so_far),
            (Method::Peek, true) => so_far.len() <= PEEK_SIZE,
            (Method::Document, true) => so_far.len() <= MAX_PAGE_SIZE,
            _ => so_far.len() <= MAX_ERROR_SIZE,
        };
        let (body, reusable) = connection.read_body(&response, &wants_more)?;
        if let (Some(connection), Some(mut idle)) = (reusable, self.idle())
            && idle.len() < MAX_IDLE_CONNECTIONS
        {
            idle.push(IdleConnection { connection, server: url.origin(), since: Instant::now() });
        }
        Ok(response.map(|()| body))
    }

    fn idle(&self) -> Option<MutexGuard<'_, Vec<IdleConnection>>> {
        (std::process::id() == self.process).then(|| locked(&self.idle))
    }

    fn take_idle(&self, url: &Url) -> Option<Connection> {
        let mut idle = self.idle()?;
        // A bucket's host changes with its region.
        idle.retain(|it| it.since.elapsed() < MAX_IDLE_TIME && it.server == url.origin());
        Some(idle.pop()?.connection)
    }

    fn connect(
        &self,
        url: &Url,
        proxy: Option<&Url>,
        deadline: Deadline,
    ) -> io::Result<Connection> {
        let peer = proxy.unwrap_or(url);
        let mut connection = Connection::open(peer, deadline)?;
        if peer.scheme() == "https" {
            connection = connection.encrypt(peer, self.tls_config())?;
        }
        if let (Some(proxy), "https") = (proxy, url.scheme()) {
            let server =
                format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(443));
            let credentials = proxy_authorization(proxy);
            let head = format!("CONNECT {server} HTTP/1.1\r\nhost: {server}\r\n{credentials}");
            if !connection.send(&head, &[])?.status().is_success() {
                return Err(io::Error::other("no tunnel was granted"));
            }
            connection = connection.encrypt(url, self.tls_config())?;
        }
        Ok(connection)
    }

    fn tls_config(&self) -> Arc<ClientConfig> {
        let make = || tls::client_config(self.roots.clone());
        if std::process::id() == self.process { self.tls.get_or_init(make).clone() } else { make() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_scheme_or_a_line_break_in_a_token_sends_nothing() {
        let refusal = |url: &str, token: &str| {
            let request = HttpRequest::new(Method::Get, url.parse().unwrap()).header("a", token);
            Client::direct().send(&request, &[], Pace::fixed(Duration::from_secs(1))).unwrap_err()
        };
        assert_eq!(refusal("htps://127.0.0.1:0", "t"), "its URL is not http:// or https://");
        assert_eq!(refusal("http://127.0.0.1:0", "t\r\nb: c"), "a token can't be sent");
    }
}
