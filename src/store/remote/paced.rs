//! A remote as a [`Store`]: its exchanges, their second tries, and what their answers mean.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::client::{Method, Reply, Request};
use super::{Pace, Page, Remote, retry, s3};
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

/// Makes a request, signed as of now. Whatever it must fetch for that keeps to the pace.
type Prepare<'a> = &'a dyn Fn(Pace) -> Result<Request, String>;

/// What a server says when it is asked for something.
enum Answer {
    Found(Vec<u8>),
    Absent,
    /// S3 says this of an absent key too, to those who may not list the whole bucket.
    Denied(Error),
}

impl Answer {
    /// What was found. A denial is an error.
    fn strictly(self) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Found(body) => Ok(Some(body)),
            Self::Absent => Ok(None),
            Self::Denied(error) => Err(error),
        }
    }
}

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
        let mut pauses = pauses(FIRST_PAUSE, Duration::MAX).take(self.retries);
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

    fn ask(&self, doing: &str, prepare: Prepare) -> Result<Answer> {
        let reply = self.exchange(prepare, &[]).map_err(|why| self.fault(doing, why))?;
        if reply.status.is_success() {
            Ok(Answer::Found(reply.body))
        } else if self.remote.dialect.is_absent(&reply) {
            Ok(Answer::Absent)
        } else if s3::is_access_denied(&reply) {
            Ok(Answer::Denied(self.refusal(doing, &reply)))
        } else {
            Err(self.refusal(doing, &reply))
        }
    }

    fn ask_for(&self, method: Method, id: ObjectId) -> Result<Answer> {
        self.ask("read", &|pace| self.remote.dialect.object(method, id, pace))
    }

    fn read(&self, method: Method, id: ObjectId) -> Result<Option<Vec<u8>>> {
        match self.ask_for(method, id)? {
            Answer::Denied(error) if !self.reads_listed => {
                log::debug(format_args!("taken as a miss: {error}"));
                Ok(None)
            }
            answer => answer.strictly(),
        }
    }

    /// The copy that a write would replace. A denial counts as absence only if a listing agrees.
    fn read_before_write(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        let answer = self.ask_for(Method::Get, id)?;
        if let Answer::Denied(_) = answer {
            let listing = self.page(id.kind, &|pace| self.remote.dialect.listing_of(id, pace));
            if matches!(listing, Ok(Some(page)) if page.objects.is_empty() && page.next.is_none()) {
                return Ok(None);
            }
        }
        answer.strictly()
    }

    /// One page of a listing, unless the server has no such directory.
    fn page(&self, kind: Kind, prepare: Prepare) -> Result<Option<Page>> {
        let doing = format!("list {}", kind.directory());
        let Some(body) = self.ask(&doing, prepare)?.strictly()? else { return Ok(None) };
        match self.remote.dialect.parse_page(kind, &String::from_utf8_lossy(&body)) {
            Some(page) => Ok(Some(page)),
            None => Err(self.fault(&doing, "its answer is not a listing")),
        }
    }

    fn page_from(&self, kind: Kind, from: Option<&str>) -> Result<Page> {
        let page = self.page(kind, &|pace| self.remote.dialect.page(kind, from, pace))?;
        Ok(page.unwrap_or_default())
    }

    /// The start of an object, which for most entries holds their [`Meta`](crate::entry::Meta).
    pub fn peek(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.read(Method::Peek, id)
    }

    /// Fails if builds can't read from it. Where that can't be told, says why not.
    pub fn check(&self) -> Result<Option<String>> {
        let absent = ObjectId::entry(Key(Digest::default()));
        let Answer::Denied(denial) = self.ask_for(Method::Peek, absent)? else { return Ok(None) };
        let Ok(page) = self.page_from(Kind::Entry, None) else {
            let doubt = "It can't be listed either, so a denial looks like a miss";
            return Ok(Some(format!("{denial}. {doubt}")));
        };
        if let Some((key, _)) = page.objects.first() {
            self.for_listed().peek(ObjectId::entry(*key))?;
        }
        Ok(None)
    }

    /// Sends an object that `trust` has [released](Trust::release), unless the remote's copy should
    /// stay. A profile is [joined](merge::union) with the remote's. Says whether it was sent.
    pub fn offer(&self, trust: &Trust, id: ObjectId, new: &[u8], on_tie: OnTie) -> Result<bool> {
        let Some(old) = self.read_before_write(id)? else {
            return self.put(id, new).map(|()| true);
        };
        let claims_signer = envelope::may_continue(&old) && signing::signer(&old).is_some();
        let send = match Trust::default().admit(id, old) {
            Ok(old) => {
                let both = merge::union(trust, id, new, &old);
                if let Some(Ok(both)) = both.map(|both| trust.release(id, both, false))
                    && merge::winner(trust, id, &both, &old).replaces(OnTie::Replace)
                {
                    return self.put(id, &both).map(|()| true);
                }
                merge::winner(trust, id, new, &old).replaces(on_tie)
            }
            Err(MissReason::NewerFormat(_)) => false,
            // It may be the read that went wrong, and not the signed copy.
            Err(MissReason::Damaged(why)) if claims_signer && signing::signer(new).is_none() => {
                return Err(self.fault("write", format!("the signed copy of {id} stays: {why}")));
            }
            Err(_) => true,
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
            let page = self.page_from(kind, from.as_deref())?;
            let object =
                |(key, size)| Object { id: ObjectId { kind, key }, size, used: UNIX_EPOCH };
            objects.extend(page.objects.into_iter().map(object));
            let Some(next) = page.next else { return Ok(objects) };
            let too_many = objects.len().max(seen.len() * 100) > MAX_LISTED;
            if too_many || !seen.insert(Digest::of(next.as_bytes())) {
                return Err(self.fault(&doing, "its listing has no end"));
            }
            from = Some(next);
        }
    }
}
