//! The `http(s)://` and `s3://` stores. Each holds `v1/entries/KEY` and `v1/recipes/KEY`.

mod aws;
mod client;
mod http;
mod pace;
mod resolve;
mod retry;
mod s3;

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant, UNIX_EPOCH};

pub use client::cryptography;
pub use http::is_token;
pub use pace::Pace;
pub use retry::Retries;
use url::Url;

use self::client::{Client, Method, Reply, Request};
use super::{Object, Store};
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::base::outcome::MissReason;
use crate::config::Config;
use crate::object::merge::OnTie;
use crate::object::signing::Trust;
use crate::object::{Kind, ObjectId, merge};

/// A listing that goes on past this many objects is taken to be endless.
const MAX_LISTED: usize = 10_000_000;

/// One page of a listing.
#[derive(Default)]
struct Page {
    /// Keys, and sizes or 0 where the server gives none.
    objects: Vec<(Key, u64)>,
    /// What asks for the next page, if there is one.
    next: Option<String>,
}

/// How one kind of server is asked.
trait Dialect: Send + Sync {
    fn object(&self, method: Method, id: ObjectId) -> Request;

    fn page(&self, kind: Kind, from: Option<&str>) -> Request;

    fn parse_page(&self, kind: Kind, body: &str) -> Option<Page>;

    /// Whether `reply` says that what was asked for is not there, in a store that is.
    fn is_absent(&self, reply: &Reply) -> bool;

    /// What `reply` gives as its reason, and what to do about it. Never a secret.
    fn explain(&self, reply: &Reply) -> Option<String>;
}

/// A store on another machine. Nothing is sent until it is used.
pub struct Remote {
    /// The URL, without credentials.
    name: String,
    dialect: Box<dyn Dialect>,
    client: Client,
}

impl Remote {
    /// The remote that `config` names, if any.
    pub fn new(config: &Config) -> Result<Option<Self>> {
        let Some(text) = &config.remote else { return Ok(None) };
        // The text may hold a password, so no error quotes it.
        let invalid = |problem: &dyn fmt::Display| {
            let forms = "write it like https://HOST/PATH or s3://BUCKET/PREFIX";
            Error::invalid("CLSTASH_REMOTE", format!("{problem}; {forms}"))
        };
        let url = Url::parse(text.expose()).map_err(|why| invalid(&why))?;
        let mut ca_file = config.ca_file.clone();
        let dialect: Box<dyn Dialect> = match url.scheme() {
            "http" | "https" => Box::new(http::Http::new(&url, config.token.as_ref())?),
            "s3" if url.has_host() => {
                let aws = aws::Settings::from_env()?;
                ca_file = ca_file.or(aws.ca_bundle.clone());
                Box::new(s3::S3::new(&url, aws)?)
            }
            _ => return Err(invalid(&"it is not the URL of a store")),
        };
        let client = Client::new(&dialect.page(Kind::Entry, None).url, ca_file.as_deref())?;
        let host = &url[url::Position::BeforeHost..url::Position::AfterPath];
        let name = format!("{}://{}", url.scheme(), host.trim_end_matches('/'));
        Ok(Some(Self { name, dialect, client }))
    }

    /// The store, with each exchange held to `pace`.
    pub fn at(&self, pace: Pace) -> Paced<'_> {
        Paced { remote: self, pace, retries: Retries::Never }
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A [`Remote`] whose exchanges have a time limit.
#[derive(Clone, Copy)]
pub struct Paced<'a> {
    remote: &'a Remote,
    pace: Pace,
    retries: Retries,
}

impl Paced<'_> {
    /// The same store, with each exchange tried again as `retries` says.
    pub fn with(self, retries: Retries) -> Self {
        Self { retries, ..self }
    }

    /// The last try's result.
    fn exchange(&self, request: &Request, body: &[u8]) -> Result<Reply, String> {
        let mut pauses = self.retries.pauses();
        loop {
            let started = Instant::now();
            let result = self.remote.client.send(request, body, self.pace);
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

    /// The reply's body, unless the server says that there is no such thing.
    fn send(
        &self,
        doing: fmt::Arguments<'_>,
        request: Request,
        body: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let dialect = &self.remote.dialect;
        let problem = match self.exchange(&request, body) {
            Ok(reply) if reply.status.is_success() => return Ok(Some(reply.body)),
            Ok(reply) if request.method != Method::Put && dialect.is_absent(&reply) => {
                return Ok(None);
            }
            Ok(reply) => match dialect.explain(&reply) {
                Some(reason) => format!("it answered {} ({reason})", reply.status),
                None => format!("it answered {}", reply.status),
            },
            Err(problem) => problem,
        };
        Err(Error::store(self.remote, format!("can't {doing}: {problem}")))
    }

    fn read(&self, method: Method, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.send(format_args!("read"), self.remote.dialect.object(method, id), &[])
    }

    /// The start of an object, which for most entries holds their [`Meta`](crate::entry::Meta).
    pub fn peek(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.read(Method::Peek, id)
    }

    /// Sends an object that `trust` has [released](Trust::release), unless the remote's copy should
    /// stay. Says whether it was sent.
    pub fn offer(&self, trust: &Trust, id: ObjectId, new: &[u8], on_tie: OnTie) -> Result<bool> {
        let send = match self.get(id)?.map(|old| Trust::default().admit(id, old)) {
            Some(Err(MissReason::NewerFormat(_))) => false,
            Some(Ok(old)) => merge::winner(trust, id, new, &old).replaces(on_tie),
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
        self.send(format_args!("write"), self.remote.dialect.object(Method::Put, id), bytes)
            .map(drop)
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        let (dialect, doing) = (&self.remote.dialect, format!("list {}", kind.directory()));
        let fault = |why| Error::store(self.remote, format!("can't {doing}: {why}"));
        let (mut objects, mut from, mut seen) = (Vec::new(), None::<String>, BTreeSet::new());
        loop {
            let request = dialect.page(kind, from.as_deref());
            let page = match self.send(format_args!("{doing}"), request, &[])? {
                Some(body) => dialect.parse_page(kind, &String::from_utf8_lossy(&body)),
                None => Some(Page::default()),
            };
            let page = page.ok_or_else(|| fault("its answer is not a listing"))?;
            let object =
                |(key, size)| Object { id: ObjectId { kind, key }, size, used: UNIX_EPOCH };
            objects.extend(page.objects.into_iter().map(object));
            let Some(next) = page.next else { return Ok(objects) };
            let too_many = objects.len().max(seen.len() * 100) > MAX_LISTED;
            if too_many || !seen.insert(crate::base::key::Digest::of(next.as_bytes())) {
                return Err(fault("its listing has no end"));
            }
            from = Some(next);
        }
    }
}
