//! TCP connections that keep to the [pace](super::pace). TLS goes on top, so its handshake does too.
//!
//! An idle connection is kept for the next build. ureq's own would go on using its descriptor after
//! the application had closed it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport,
};

use super::pace;
use crate::sys::Retained;

/// The system takes no timeout of zero.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct SocketConnector;

impl<Tunnel: Transport> Connector<Tunnel> for SocketConnector {
    type Out = Either<Tunnel, Socket>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        tunnel: Option<Tunnel>,
    ) -> Result<Option<Self::Out>, Error> {
        if let Some(tunnel) = tunnel {
            return Ok(Some(Either::A(tunnel)));
        }
        let stream = connect(details)?;
        stream.set_nodelay(true)?;
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(Either::B(Socket { stream: Retained::new(stream)?, buffers })))
    }
}

/// Tries each address. One that is silent leaves half the time to those after it.
fn connect(details: &ConnectionDetails) -> Result<TcpStream, Error> {
    let mut failure = Error::HostNotFound;
    for (index, address) in details.addrs.iter().enumerate() {
        let timeout = pace::limit(details.timeout)?;
        let is_last = index + 1 == details.addrs.len();
        let share = if is_last { *timeout.after } else { *timeout.after / 2 };
        match TcpStream::connect_timeout(address, share.max(SHORTEST_TIMEOUT)) {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = translate(error, timeout),
        }
    }
    Err(failure)
}

fn translate(error: io::Error, timeout: NextTimeout) -> Error {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => Error::Timeout(timeout.reason),
        _ => error.into(),
    }
}

#[derive(Debug)]
pub(super) struct Socket {
    stream: Retained<TcpStream>,
    buffers: LazyBuffers,
}

impl Socket {
    /// Whether the server has neither hung up nor sent anything unasked.
    fn is_idle(&self) -> io::Result<bool> {
        let stream = self.stream.get()?;
        stream.set_nonblocking(true)?;
        let waiting = stream.peek(&mut [0]);
        stream.set_nonblocking(false)?;
        Ok(waiting.is_err_and(|error| error.kind() == ErrorKind::WouldBlock))
    }
}

impl Transport for Socket {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let timeout = pace::limit(timeout)?;
        let mut stream = self.stream.get()?;
        stream.set_write_timeout(Some(SHORTEST_TIMEOUT.max(*timeout.after)))?;
        let output = &self.buffers.output()[..amount];
        stream.write_all(output).map_err(|error| translate(error, timeout))?;
        pace::count(amount);
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let timeout = pace::limit(timeout)?;
        let mut stream = self.stream.get()?;
        let started = Instant::now();
        let amount = loop {
            let left = timeout.after.checked_sub(started.elapsed());
            let left = left.ok_or(Error::Timeout(timeout.reason))?;
            stream.set_read_timeout(Some(left.max(SHORTEST_TIMEOUT)))?;
            match stream.read(self.buffers.input_append_buf()) {
                // The application has had a signal.
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => break read.map_err(|error| translate(error, timeout))?,
            }
        };
        self.buffers.input_appended(amount);
        pace::count(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.is_idle().unwrap_or(false)
    }
}
