//! Looks up a remote's name within the exchange's time. ureq's resolver would start a thread for
//! every request, even to an address, and wait for none of them to end.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;
use ureq::{Error, Timeout};

use crate::base::sync::locked;

const REMEMBERED_FOR: Duration = Duration::from_secs(60);

/// Remembers the last name that it looked up.
#[derive(Debug, Default)]
pub(super) struct Names(Mutex<Option<(String, Instant, Vec<SocketAddr>)>>);

impl Names {
    fn addresses(&self, name: String, patience: Duration) -> Result<Vec<SocketAddr>, Error> {
        if let Ok(address) = name.parse() {
            return Ok(vec![address]);
        }
        let last = || locked(&self.0);
        if let Some((known, when, addresses)) = &*last()
            && *known == name
            && when.elapsed() < REMEMBERED_FOR
        {
            return Ok(addresses.clone());
        }
        let asked = name.clone();
        let addresses = within(patience, move || asked.to_socket_addrs().map(Vec::from_iter))?;
        *last() = Some((name, Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}

/// The system's lookup can't be interrupted, so it gets a thread. That has ended on return, unless
/// the lookup outlasts `patience`; then it ends when the system gives up.
fn within<T: Send + 'static>(
    patience: Duration,
    lookup: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || drop(sender.send(lookup())))?;
    let found = receiver.recv_timeout(patience).map_err(|_| Error::Timeout(Timeout::Resolve))?;
    let _ = thread.join();
    Ok(found?)
}

impl Resolver for Names {
    fn resolve(
        &self,
        uri: &Uri,
        _: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        let name = uri.scheme().zip(uri.authority());
        let name = name.and_then(|(scheme, host)| DefaultResolver::host_and_port(scheme, host));
        let patience = *super::pace::limit(timeout)?.after;
        let mut found = self.empty();
        // ureq has room for sixteen.
        for address in self.addresses(name.ok_or(Error::HostNotFound)?, patience)?.iter().take(16) {
            found.push(*address);
        }
        if found.is_empty() { Err(Error::HostNotFound) } else { Ok(found) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_that_hangs_is_not_waited_for() {
        let (release, hang) = mpsc::channel::<()>();
        let found = within(Duration::from_millis(10), move || Ok(hang.recv()));
        assert!(matches!(found, Err(Error::Timeout(Timeout::Resolve))));
        drop(release);
    }
}
