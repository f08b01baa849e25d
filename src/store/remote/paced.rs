//! A remote as a [`Store`]: its exchanges, their second tries, and what their answers mean.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::client::{Method, Reply, Request};
use super::{Pace, Page, Remote, Retries, retry, s3};
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::object::merge::OnTie;
use crate::object::signing::Trust;
use crate::object::{Kind, ObjectId, merge};
use crate::store::{Object, Store};

/// A listing that goes on past this many objects is taken to be endless.
const MAX_LISTED: usize = 10_000_000;

/// Makes a request, signed as of now. Whatever it must fetch for that keeps to the pace.
type Prepare<'a> = &'a dyn Fn(Pace) -> Result<Request, String>;

/// What it means when S3 denies access.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Denial {
    /// That is what it says of an absent key to those who may not list the whole bucket.
    Absent,
    Fault,
}

/// A [`Remote`] whose exchanges have a time limit.
#[derive(Clone, Copy)]
pub struct Paced<'a> {
    remote: &'a Remote,
    pace: Pace,
    retries: Retries,
    denial: Denial,
}

impl<'a> Paced<'a> {
    pub(super) fn new(remote: &'a Remote, pace: Pace) -> Self {
        Self { remote, pace, retries: Retries::Never, denial: Denial::Absent }
    }

    /// The same store, for objects that a listing has shown. To be denied one of those is an error.
    pub fn for_listed(self) -> Self {
        Self { denial: Denial::Fault, ..self }
    }

    /// The same store, with each exchange tried again as `retries` says.
    pub fn with(self, retries: Retries) -> Self {
        Self { retries, ..self }
    }

    /// One try. It is sent twice if the first answer shows how to do better, as with a region.
    fn try_once(&self, prepare: Prepare, body: &[u8]) -> Result<Reply, String> {
        let started = Instant::now();
        let send = || {
            let request = prepare(self.pace.left_since(started))?;
            self.remote.client.send(&request, body, self.pace.left_since(started))
        };
        let reply = send()?;
        if !reply.status.is_success() && self.remote.dialect.adapt_to(&reply) {
            return send();
        }
        Ok(reply)
    }

    /// The last try's result.
    fn exchange(&self, prepare: Prepare, body: &[u8]) -> Result<Reply, String> {
        let mut pauses = self.retries.pauses();
        loop {
            let started = Instant::now();
            let result = self.try_once(prepare, body);
            let least_pause = match &result {
                Ok(reply) => retry::least_pause(reply),
                // What has already timed out once is not waited for again.
                Err(_) => (started.elapsed() < self.pace.wait).then_some(Duration::ZERO),
            };
            match least_pause.zip(pauses.next()) {
                Some((least, more)) => std::thread::sleep(least + more),
                None => return result,
            }
        }
    }

    fn fault(&self, doing: &str, problem: impl fmt::Display) -> Error {
        Error::store(self.remote, format!("can't {doing}: {problem}"))
    }

    fn refusal(&self, doing: &str, reply: &Reply) -> Error {
        match self.remote.dialect.explain(reply) {
            Some(reason) => self.fault(doing, format!("it answered {} ({reason})", reply.status)),
            None => self.fault(doing, format!("it answered {}", reply.status)),
        }
    }

    /// The reply's body, unless the server says that there is no such thing.
    fn fetch(&self, doing: &str, prepare: Prepare) -> Result<Option<Vec<u8>>> {
        let reply = self.exchange(prepare, &[]).map_err(|why| self.fault(doing, why))?;
        if reply.status.is_success() {
            Ok(Some(reply.body))
        } else if self.remote.dialect.is_absent(&reply) {
            Ok(None)
        } else if self.denial == Denial::Absent && s3::is_access_denied(&reply) {
            log::debug(format_args!("taken as a miss: {}", self.refusal(doing, &reply)));
            Ok(None)
        } else {
            Err(self.refusal(doing, &reply))
        }
    }

    fn read(&self, method: Method, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.fetch("read", &|pace| self.remote.dialect.object(method, id, pace))
    }

    fn page(&self, doing: &str, kind: Kind, from: Option<&str>) -> Result<Page> {
        let dialect = &self.remote.dialect;
        let strict = Self { denial: Denial::Fault, ..*self };
        let Some(body) = strict.fetch(doing, &|pace| dialect.page(kind, from, pace))? else {
            return Ok(Page::default());
        };
        let page = dialect.parse_page(kind, &String::from_utf8_lossy(&body));
        page.ok_or_else(|| self.fault(doing, "its answer is not a listing"))
    }

    /// The start of an object, which for most entries holds their [`Meta`](crate::entry::Meta).
    pub fn peek(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.read(Method::Peek, id)
    }

    /// Sends an object that `trust` has [released](Trust::release), unless the remote's copy should
    /// stay. A profile is [joined](merge::union) with the remote's. Says whether it was sent.
    pub fn offer(&self, trust: &Trust, id: ObjectId, new: &[u8], on_tie: OnTie) -> Result<bool> {
        let send = match self.get(id)?.map(|old| Trust::default().admit(id, old)) {
            Some(Err(MissReason::NewerFormat(_))) => false,
            Some(Ok(old)) => {
                let both = merge::union(trust, id, new, &old);
                if let Some(Ok(both)) = both.map(|both| trust.release(id, both, false))
                    && merge::winner(trust, id, &both, &old).replaces(OnTie::Replace)
                {
                    return self.put(id, &both).map(|()| true);
                }
                merge::winner(trust, id, new, &old).replaces(on_tie)
            }
            None | Some(Err(_)) => true,
        };
        if send { self.put(id, new).map(|()| true) } else { Ok(false) }
    }
}

impl Store for Paced<'_> {
    fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.read(Method::Get, id)
    }

    fn put(&self, id: ObjectId, bytes: &[u8]) -> Result<()> {
        let prepare = |pace| self.remote.dialect.object(Method::Put, id, pace);
        let reply = self.exchange(&prepare, bytes).map_err(|why| self.fault("write", why))?;
        if reply.status.is_success() { Ok(()) } else { Err(self.refusal("write", &reply)) }
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        let doing = format!("list {}", kind.directory());
        let mut objects = Vec::new();
        let mut from = None::<String>;
        let mut seen = BTreeSet::new();
        loop {
            let page = self.page(&doing, kind, from.as_deref())?;
            let object =
                |(key, size)| Object { id: ObjectId { kind, key }, size, used: UNIX_EPOCH };
            objects.extend(page.objects.into_iter().map(object));
            let Some(next) = page.next else { return Ok(objects) };
            let too_many = objects.len().max(seen.len() * 100) > MAX_LISTED;
            if too_many || !seen.insert(crate::base::key::Digest::of(next.as_bytes())) {
                return Err(self.fault(&doing, "its listing has no end"));
            }
            from = Some(next);
        }
    }
}
