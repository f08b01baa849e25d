//! A remote as a [`Store`]: its exchanges, their second tries, and what their answers mean.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::client::{HttpResponse, Method};
use super::connection::header;
use super::{Pace, Page, Remote, Resource, s3};
use crate::base::error::{Error, Result};
use crate::base::key::{Digest, Key};
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::base::retry::pauses;
use crate::object::merge::OnTie;
use crate::object::signing::{self, Trust};
use crate::object::{Kind, ObjectId, envelope, merge};
use crate::store::{Object, Store};

/// A listing that goes on past this many objects is taken to be endless.
const MAX_LISTED: usize = 10_000_000;

const FIRST_PAUSE: Duration = Duration::from_millis(400);

/// A server that asks for a longer pause than this is taken to be down.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A [`Remote`] whose exchanges have a time limit.
#[derive(Clone, Copy)]
pub struct Paced<'a> {
    remote: &'a Remote,
    pace: Pace,
    /// How often an exchange is tried again. A build has something better to do than wait.
    retries: usize,
    /// Whether the objects that are read are known to be there.
    reads_listed: bool,
}

impl<'a> Paced<'a> {
    pub(super) fn new(remote: &'a Remote, pace: Pace) -> Self {
        Self { remote, pace, retries: 0, reads_listed: false }
    }

    /// The same store, for objects that a listing has shown. To be denied one of those is an error.
    pub fn for_listed(self) -> Self {
        Self { reads_listed: true, ..self }
    }

    /// The same store, with each exchange tried again so often if its failure may pass.
    pub fn retrying(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    /// One try. It is sent twice if the first answer shows how to do better, as with a region.
    fn try_once(&self, resource: Resource, body: &[u8]) -> Result<HttpResponse, String> {
        let started = Instant::now();
        let send = || {
            let request = self.remote.dialect.request(resource, self.pace.left_since(started))?;
            self.remote.client.send(&request, body, self.pace.left_since(started))
        };
        let response = send()?;
        if !response.status().is_success() && self.remote.dialect.adapt_to(&response) {
            return send();
        }
        Ok(response)
    }

    /// The last try's response.
    fn exchange(&self, resource: Resource, body: &[u8]) -> Result<HttpResponse> {
        let mut pauses = pauses(FIRST_PAUSE, Duration::MAX).take(self.retries);
        loop {
            let started = Instant::now();
            let result = self.try_once(resource, body);
            let least_pause = match &result {
                Ok(response) => least_pause(response),
                // What has already timed out once is not waited for again.
                Err(_) => (started.elapsed() < self.pace.wait).then_some(Duration::ZERO),
            };
            match least_pause.zip(pauses.next()) {
                Some((least, more)) => std::thread::sleep(least + more),
                None => return result.map_err(|why| self.fault(resource, why)),
            }
        }
    }

    fn fault(&self, resource: Resource, problem: impl fmt::Display) -> Error {
        let action = match resource {
            Resource::Object(Method::Put, _) => "write".to_owned(),
            Resource::Object(..) => "read".to_owned(),
            Resource::Page(kind, _) => format!("list {}", kind.directory()),
            Resource::ListingOf(id) => format!("list {id}"),
        };
        Error::store(self.remote, format!("can't {action}: {problem}"))
    }

    fn refusal(&self, resource: Resource, response: &HttpResponse) -> Error {
        let status = response.status();
        match self.remote.dialect.explain(response) {
            Some(reason) => self.fault(resource, format!("it answered {status} ({reason})")),
            None => self.fault(resource, format!("it answered {status}")),
        }
    }

    /// What was asked for, unless it is absent. A denial is an error.
    fn found(&self, resource: Resource, response: HttpResponse) -> Result<Option<Vec<u8>>> {
        if response.status().is_success() {
            Ok(Some(response.into_body()))
        } else if self.remote.dialect.is_absent(&response) {
            Ok(None)
        } else {
            Err(self.refusal(resource, &response))
        }
    }

    fn read(&self, method: Method, id: ObjectId) -> Result<Option<Vec<u8>>> {
        let resource = Resource::Object(method, id);
        let response = self.exchange(resource, &[])?;
        if s3::is_access_denied(&response) && !self.reads_listed {
            log::debug(format_args!("taken as a miss: {}", self.refusal(resource, &response)));
            return Ok(None);
        }
        self.found(resource, response)
    }

    /// The copy that a write would replace. A denial counts as absence only if a listing agrees.
    fn read_before_write(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        let resource = Resource::Object(Method::Get, id);
        let response = self.exchange(resource, &[])?;
        if s3::is_access_denied(&response)
            && let Ok(Some(page)) = self.page(id.kind, Resource::ListingOf(id))
            && page.objects.is_empty()
            && page.next.is_none()
        {
            return Ok(None);
        }
        self.found(resource, response)
    }

    /// One page of a listing, unless the server has no such directory.
    fn page(&self, kind: Kind, resource: Resource) -> Result<Option<Page>> {
        let Some(body) = self.found(resource, self.exchange(resource, &[])?)? else {
            return Ok(None);
        };
        match self.remote.dialect.parse_page(kind, &String::from_utf8_lossy(&body)) {
            Some(page) => Ok(Some(page)),
            None => Err(self.fault(resource, "its answer is not a listing")),
        }
    }

    /// The start of an object, which for most entries holds their [`Meta`](crate::entry::Meta).
    pub fn peek(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.read(Method::Peek, id)
    }

    /// Fails if builds can't read from it. Where that can't be told, says why not.
    pub fn check(&self) -> Result<Option<String>> {
        let absent = Resource::Object(Method::Peek, ObjectId::entry(Key(Digest::default())));
        let response = self.exchange(absent, &[])?;
        if !s3::is_access_denied(&response) {
            return self.found(absent, response).map(|_| None);
        }
        let Ok(page) = self.page(Kind::Entry, Resource::Page(Kind::Entry, None)) else {
            let doubt = "It can't be listed either, so a denial looks like a miss";
            return Ok(Some(format!("{}. {doubt}", self.refusal(absent, &response))));
        };
        if let Some((key, _)) = page.unwrap_or_default().objects.first() {
            self.for_listed().peek(ObjectId::entry(*key))?;
        }
        Ok(None)
    }

    /// Sends an object that `trust` has [released](Trust::release), unless the remote's copy should
    /// stay. A profile is [joined](merge::union) with the remote's. Says whether it was sent.
    pub fn offer(&self, trust: &Trust, id: ObjectId, new: &[u8], on_tie: OnTie) -> Result<bool> {
        let send = |bytes| self.put(id, bytes).map(|()| true);
        let Some(old) = self.read_before_write(id)? else { return send(new) };
        let claims_signer = envelope::may_continue(&old) && signing::signer(&old).is_some();
        let old = match Trust::default().admit(id, old) {
            Ok(old) => old,
            Err(MissReason::NewerFormat(_)) => return Ok(false),
            // It may be the read that went wrong, and not the signed copy.
            Err(MissReason::Damaged(why)) if claims_signer && signing::signer(new).is_none() => {
                let problem = format!("the signed copy of {id} stays: {why}");
                return Err(self.fault(Resource::Object(Method::Put, id), problem));
            }
            Err(_) => return send(new),
        };
        let both = merge::union(trust, id, new, &old);
        match &both.and_then(|both| trust.release(id, both, false).ok()) {
            Some(both) if merge::winner(trust, id, both, &old).replaces(OnTie::Replace) => {
                send(both)
            }
            _ if merge::winner(trust, id, new, &old).replaces(on_tie) => send(new),
            _ => Ok(false),
        }
    }
}

impl Store for Paced<'_> {
    fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.read(Method::Get, id)
    }

    fn put(&self, id: ObjectId, bytes: &[u8]) -> Result<()> {
        let resource = Resource::Object(Method::Put, id);
        let response = self.exchange(resource, bytes)?;
        if response.status().is_success() { Ok(()) } else { Err(self.refusal(resource, &response)) }
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut from = None::<String>;
        let mut seen = BTreeSet::new();
        loop {
            let resource = Resource::Page(kind, from.as_deref());
            let page = self.page(kind, resource)?.unwrap_or_default();
            for (key, size) in page.objects {
                objects.push(Object { id: ObjectId { kind, key }, size, used: UNIX_EPOCH });
            }
            let Some(next) = page.next else { return Ok(objects) };
            let too_many = objects.len().max(seen.len() * 100) > MAX_LISTED;
            if too_many || !seen.insert(Digest::of(next.as_bytes())) {
                return Err(self.fault(resource, "its listing has no end"));
            }
            from = Some(next);
        }
    }
}

/// The least wait before the request that got `response` is sent again, if that could help.
fn least_pause(response: &HttpResponse) -> Option<Duration> {
    if !matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=504) {
        return None;
    }
    let asked = header(response, "retry-after").and_then(parse_retry_after).unwrap_or_default();
    (asked <= LONGEST_PAUSE).then_some(asked)
}

/// `Retry-After` holds seconds or a date.
fn parse_retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    jiff::Timestamp::now().duration_until(date).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pause(status: u16, retry_after: &str) -> Option<Duration> {
        let response = http::Response::builder().status(status).header("Retry-After", retry_after);
        least_pause(&response.body(Vec::new()).unwrap())
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_within_reason() {
        assert_eq!(pause(429, "7"), Some(Duration::from_secs(7)));
        assert_eq!(pause(503, "Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert_eq!(pause(503, "soon"), Some(Duration::ZERO));
        assert_eq!(pause(503, "Tue, 31 Dec 2999 23:59:59 GMT"), None);
        assert_eq!(pause(503, "3600"), None);
        assert_eq!(pause(403, "1"), None);
    }
}
