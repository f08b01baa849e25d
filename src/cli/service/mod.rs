//! `clstash serve`: one store behind plain HTTP routes.

mod access;
mod budget;
mod metrics;
mod reply;
mod routes;
mod slow;
mod storage;
mod tls;

use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use self::access::Tokens;
pub use self::access::new_token;
use self::routes::Service;
use self::storage::Storage;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::config::Config;
use crate::sys;

/// Open files that connections leave to the store, which needs one for each open database.
const SPARE_FILES: u64 = 128;

/// Connections that may wait to be accepted. Past this a client loses a second, and tries again.
const BACKLOG: i32 = 4096;

const MAX_HEAD_SIZE: usize = 16 << 10;

/// What a connection may buffer of a request.
const MAX_BUFFER_SIZE: usize = 64 << 10;

const TOO_MANY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nserver: clstash\r\n\
    connection: close\r\nretry-after: 1\r\ncontent-length: 21\r\n\r\ntoo many connections\n";

/// What the service takes besides a [`Config`].
pub struct ServiceOptions {
    /// `HOST:PORT`, or a port on loopback.
    pub listen: String,
    /// The files of the certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The largest upload.
    pub max_body: Size,
    /// How many connections may be open at once.
    pub max_connections: NonZero<u16>,
    /// How long a client may idle, or take over a request's head or each step of a body.
    pub timeout: Duration,
}

/// Serves until SIGTERM or Ctrl-C. `ready` is given the URL and the directory once it listens.
pub fn run(
    config: &Config,
    options: &ServiceOptions,
    ready: impl FnOnce(&str, &Path),
) -> Result<()> {
    if let Some(level) = config.log {
        log::print(level);
    }
    let address = address(&options.listen)?;
    let tokens = Tokens::new(config)?;
    let exposed = !address.ip().to_canonical().is_loopback();
    if options.timeout.is_zero() {
        return Err(Error::invalid("--timeout", "no client could meet a limit of 0"));
    }
    let tls = options.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key)).transpose()?;
    if exposed && tls.is_none() {
        log::warn(format_args!("without --tls-cert, tokens cross the network in the clear"));
    }
    sys::share_one_heap();
    let max_connections = allow_connections(options.max_connections);
    let service = Arc::new(Service::new(Storage::open(config)?, tokens, options));

    let cannot = |why| Error::store(address, format!("can't listen: {why}"));
    let runtime = tokio::runtime::Runtime::new().map_err(cannot)?;
    let served = runtime.block_on(async {
        let listener = TcpListener::bind(address).await?;
        socket2::SockRef::from(&listener).listen(BACKLOG)?;
        let stop = sys::termination()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        ready(&format!("{scheme}://{}", listener.local_addr()?), service.storage.root.dir());
        let connections = GracefulShutdown::new();
        tokio::select! {
            () = stop => {}
            () = service.keep_recording_uses() => {}
            () = accept(&listener, tls, &service, &connections, max_connections) => {}
        }
        drop(listener);
        let _ = tokio::time::timeout(options.timeout, connections.shutdown()).await;
        Ok(())
    });
    // This waits for writes that have begun.
    drop(runtime);
    service.storage.record_uses();
    served.map_err(cannot)
}

/// Makes room for `wanted` connections beside the store's files. Gives how many there is room for.
fn allow_connections(wanted: NonZero<u16>) -> usize {
    let wanted = u64::from(wanted.get());
    let files = sys::allow_open_files(wanted + SPARE_FILES);
    let allowed = files.saturating_sub(SPARE_FILES).max(1);
    if allowed < wanted {
        log::warn(format_args!(
            "only {allowed} connections are taken, because the hard limit on open files is {files}"
        ));
    }
    allowed as usize
}

fn address(text: &str) -> Result<SocketAddr> {
    let whole = match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) if !text.starts_with("::") => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    let found = whole.to_socket_addrs().ok().and_then(|mut all| all.next());
    found.ok_or_else(|| Error::invalid("--listen", format!("{text:?} is not like 127.0.0.1:7878")))
}

async fn accept(
    listener: &TcpListener,
    tls: Option<TlsAcceptor>,
    service: &Arc<Service>,
    connections: &GracefulShutdown,
    max_connections: usize,
) {
    let places = Arc::new(Semaphore::new(max_connections));
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Mostly a lack of file descriptors, which closing connections will mend.
                log::warn(format_args!("can't accept a connection: {error}"));
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let Ok(place) = places.clone().try_acquire_owned() else {
            locked(&service.metrics).refused_connections += 1;
            if tls.is_none() {
                turn_away(stream);
            }
            continue;
        };
        let (tls, service, watcher) = (tls.clone(), service.clone(), connections.watcher());
        tokio::spawn(async move {
            let _ = stream.set_nodelay(true);
            locked(&service.metrics).connections += 1;
            let stream = slow::Watched::new(stream, service.timeout);
            match tls {
                None => converse(stream, &service, watcher).await,
                Some(tls) => {
                    let handshake = tokio::time::timeout(service.timeout, tls.accept(stream));
                    if let Ok(Ok(stream)) = handshake.await {
                        converse(stream, &service, watcher).await;
                    }
                }
            }
            locked(&service.metrics).connections -= 1;
            drop(place);
        });
    }
}

/// Waits for nothing, so that clients past the limit hold nothing.
fn turn_away(stream: TcpStream) {
    use std::io::{Read, Write};
    if let Ok(mut stream) = stream.into_std() {
        // Closing with a request unread would reset the connection, and lose the answer.
        let _ = stream.read(&mut [0; 4096]);
        let _ = stream.write(TOO_MANY);
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: &Service,
    watcher: Watcher,
) {
    let answer = service_fn(|request| async { Ok::<_, Infallible>(service.answer(request).await) });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(service.timeout)
        .max_header_size(MAX_HEAD_SIZE)
        .max_buf_size(MAX_BUFFER_SIZE)
        .serve_connection(TokioIo::new(stream), answer);
    if let Err(error) = watcher.watch(connection).await {
        log::debug(format_args!("a connection ended: {error}"));
    }
}
