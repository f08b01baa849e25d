//! Has a proxy forward a plain HTTP request, as curl does. ureq would ask for a tunnel, which most
//! proxies grant only to port 443.
//!
//! The request is addressed to the proxy itself. On its way out, its first line is given the real
//! server's name: `GET /path` becomes `GET http://server/path`.

use std::cell::Cell;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::header::{CACHE_CONTROL, HOST, PROXY_AUTHORIZATION};
use ureq::http::request::Builder;
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};
use ureq::{Error, Proxy, ProxyProtocol, http};
use url::{Position, Url};

// The server for this thread's request, until its first line has gone out.
thread_local!(static SERVER: Cell<Option<String>> = const { Cell::new(None) });

/// Begins this thread's next request, which is for `url`, and goes by way of `proxy` if there is one.
pub(super) fn begin(url: &Url, proxy: Option<&Proxy>) -> Builder {
    let server = &url[Position::BeforeHost..Position::AfterPort];
    SERVER.set(proxy.map(|_| format!("http://{server}")));
    let Some(proxy) = proxy else { return http::Request::builder().uri(url.as_str()) };

    let scheme = if proxy.protocol() == ProxyProtocol::Https { "https" } else { "http" };
    let target = &url[Position::BeforePath..Position::AfterQuery];
    let head = http::Request::builder()
        .uri(format!("{scheme}://{}:{}{target}", proxy.host(), proxy.port()))
        .header(HOST, server)
        // An object is replaced when it is finished or signed, and a listing grows.
        .header(CACHE_CONTROL, "no-cache");
    let Some(user) = proxy.username() else { return head };
    let pair = format!("{user}:{}", proxy.password().unwrap_or_default());
    head.header(PROXY_AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

/// Goes last in the chain, above TLS.
#[derive(Debug)]
pub(super) struct ForwardConnector;

impl<In: Transport> Connector<In> for ForwardConnector {
    type Out = ForwardTransport<In>;

    fn connect(
        &self,
        _: &ConnectionDetails,
        chained: Option<In>,
    ) -> Result<Option<Self::Out>, Error> {
        Ok(chained.map(ForwardTransport))
    }
}

#[derive(Debug)]
pub(super) struct ForwardTransport<T>(T);

impl<T: Transport> Transport for ForwardTransport<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.0.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let Some(server) = SERVER.take() else { return self.0.transmit_output(amount, timeout) };
        let output = self.0.buffers().output();
        let path = memchr::memchr(b'/', &output[..amount]).unwrap_or(0);
        let head = [&output[..path], server.as_bytes(), &output[path..amount]].concat();
        for part in head.chunks(output.len()) {
            self.0.buffers().output()[..part.len()].copy_from_slice(part);
            self.0.transmit_output(part.len(), timeout)?;
        }
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.0.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.0.is_open()
    }

    fn is_tls(&self) -> bool {
        self.0.is_tls()
    }
}
