//! A TCP connection that keeps to a [`Deadline`]. TLS goes on top, so its handshake does too.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use url::Url;

use super::pace::Deadline;
use crate::sys::Retained;

/// A longer write would hide from the deadline how fast bytes move.
const LONGEST_WRITE: usize = 64 << 10;

/// It may be kept for the next build, by when the application may have closed its descriptor.
pub(super) struct Socket {
    stream: Retained<TcpStream>,
    pub deadline: Deadline,
}

impl Socket {
    /// Tries each address of `server`. One that is silent leaves half the time to those after it.
    pub fn connect(server: &Url, deadline: Deadline) -> io::Result<Self> {
        let addresses = resolve(server, deadline.left()?)?;
        let (last, others) = addresses.split_last().ok_or(ErrorKind::NotFound)?;
        let try_briefly = |address| TcpStream::connect_timeout(address, deadline.left()? / 2);
        let stream = match others.iter().flat_map(try_briefly).next() {
            Some(stream) => stream,
            None => TcpStream::connect_timeout(last, deadline.left()?)?,
        };
        stream.set_nodelay(true)?;
        Ok(Self { stream: Retained::new(stream)?, deadline })
    }

    /// Runs one read or write, which is given the time that is left.
    fn transfer(
        &mut self,
        mut step: impl FnMut(&TcpStream, Duration) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match step(self.stream.get()?, self.deadline.left()?) {
                Ok(count) => {
                    self.deadline.extend(count);
                    return Ok(count);
                }
                // A signal has come, or the time has run out. The deadline says which.
                Err(why)
                    if matches!(why.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                Err(why) if why.kind() == ErrorKind::TimedOut => return Err(why.kind().into()),
                Err(why) => return Err(why),
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transfer(|mut stream, left| {
            stream.set_read_timeout(Some(left))?;
            stream.read(buffer)
        })
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.transfer(|mut stream, left| {
            stream.set_write_timeout(Some(left))?;
            stream.write(&bytes[..bytes.len().min(LONGEST_WRITE)])
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn resolve(server: &Url, patience: Duration) -> io::Result<Vec<SocketAddr>> {
    if server.domain().is_none() {
        return server.socket_addrs(|| None);
    }
    let server = server.clone();
    within(patience, move || server.socket_addrs(|| None))?
}

/// The system's lookup can't be interrupted, so it gets a thread. That has ended on return, unless
/// the lookup outlasts `patience`; then it ends when the system gives up.
fn within<T: Send + 'static>(
    patience: Duration,
    lookup: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || drop(sender.send(lookup())))?;
    let Ok(found) = receiver.recv_timeout(patience) else {
        return Err(io::Error::new(ErrorKind::TimedOut, "timed out looking up its name"));
    };
    let _ = thread.join();
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_that_hangs_is_not_waited_for() {
        let (release, hang) = mpsc::channel::<()>();
        let found = within(Duration::from_millis(10), move || hang.recv());
        assert_eq!(found.unwrap_err().kind(), ErrorKind::TimedOut);
        drop(release);
    }
}
