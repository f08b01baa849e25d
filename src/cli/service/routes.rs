//! Answers one request.
//!
//! ```text
//! GET HEAD PUT  /v1/entries/KEY  /v1/recipes/KEY
//! GET HEAD      /v1/entries/?after=KEY&limit=N  /v1/recipes/  /healthz  /metrics
//! ```

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::{Method, Request, StatusCode, header};
use serde_json::json;
use tokio::runtime::Handle;

use super::access::{Right, Tokens};
use super::budget::Budget;
use super::metrics::Metrics;
use super::reply::{Refusal, Response, refusal, reply};
use super::storage::{Accepted, Storage};
use super::{Options, slow};
use crate::base::error::Error;
use crate::base::log;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::object::{Kind, MAX_OBJECT_SIZE, ObjectId};

const PAGE: usize = 1000;
const MAX_PAGE: usize = 10_000;

/// An object up to this size is sent without waiting for room. The limit on connections bounds these.
const SMALL: u64 = 256 << 10;

/// For this long after the store has failed a request, the service counts as unhealthy.
const FAULT_LIFE: Duration = Duration::from_secs(10);

/// Work of one kind takes turns here.
type Queue = Arc<tokio::sync::Mutex<()>>;

pub(super) struct Service {
    pub storage: Storage,
    pub metrics: Metrics,
    pub timeout: Duration,
    tokens: Tokens,
    max_body: Size,
    /// Readers have their own, so that they can't starve writers.
    uploads: Budget,
    downloads: Budget,
    /// The threads for all work but reads, which would otherwise wait behind hundreds of those.
    other_work: Handle,
    writes: Queue,
    listings: Queue,
    checks: Queue,
    /// When the store last failed a request, unless it has stored an upload since.
    last_fault: Mutex<Option<Instant>>,
}

/// What a first look at the store finds.
enum Found {
    Nothing,
    Small(Bytes),
    Large(u64),
}

impl Service {
    pub fn new(storage: Storage, tokens: Tokens, other_work: Handle, options: &Options) -> Self {
        Self {
            max_body: options.max_body.min(storage.limit).min(Size(MAX_OBJECT_SIZE)),
            storage,
            metrics: Metrics::default(),
            timeout: options.timeout,
            tokens,
            uploads: Budget::new(),
            downloads: Budget::new(),
            other_work,
            writes: Queue::default(),
            listings: Queue::default(),
            checks: Queue::default(),
            last_fault: Mutex::default(),
        }
    }

    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let method = request.method().clone();
        let uri = request.uri().clone();
        let response = self.route(request).await.unwrap_or_else(Response::from);
        if let StatusCode::INTERNAL_SERVER_ERROR | StatusCode::INSUFFICIENT_STORAGE =
            response.status()
        {
            *locked(&self.last_fault) = Some(Instant::now());
        }
        self.metrics.request(&method, response.status());
        log::info(format_args!("{method} {:?} {}", uri.path(), response.status().as_u16()));
        response
    }

    /// See [`Storage::record_uses`].
    pub async fn record_uses(self: &Arc<Self>) {
        let _ = self.in_turn(&self.writes, Storage::record_uses).await;
    }

    async fn route(self: &Arc<Self>, request: Request<Incoming>) -> Result<Response, Refusal> {
        let path = request.uri().path();
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        match path {
            "/healthz" if reads => return self.health().await,
            "/metrics" if reads => {
                let totals = self.in_turn(&self.listings, Storage::totals).await??;
                let text = self.metrics.render(&totals, self.storage.limit);
                return Ok(reply(StatusCode::OK, "text/plain; version=0.0.4", text));
            }
            _ => {}
        }
        let right = self.tokens.right(request.headers());
        if right == Right::Nothing {
            return Err(refusal(
                StatusCode::UNAUTHORIZED,
                "the token is missing or wrong; see CLSTASH_TOKEN",
            ));
        }
        let name = path.strip_prefix("/v1/").unwrap_or_default();
        let kind =
            Kind::ALL.into_iter().find(|kind| kind.directory() == name.trim_end_matches('/'));
        match (name.parse(), kind) {
            (Ok(id), _) if reads => self.read(id, &request).await,
            (Ok(_), _) if request.method() == Method::PUT && right < Right::Write => {
                Err(refusal(StatusCode::FORBIDDEN, "this token may only read"))
            }
            (Ok(id), _) if request.method() == Method::PUT => {
                self.write(id, request.into_body()).await
            }
            (_, Some(kind)) if reads => self.list(kind, request.uri().query().unwrap_or("")).await,
            (Err(_), None) => Err(refusal(StatusCode::NOT_FOUND, "there is no such route")),
            _ => {
                Err(refusal(StatusCode::METHOD_NOT_ALLOWED, "this route doesn't take that method"))
            }
        }
    }

    async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Storage) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        self.on_thread(&Handle::current(), work).await
    }

    async fn on_thread<T: Send + 'static>(
        self: &Arc<Self>,
        threads: &Handle,
        work: impl FnOnce(&Storage) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let service = self.clone();
        let done = threads.spawn_blocking(move || work(&service.storage)).await;
        done.map_err(|why| Error::store(self.storage.dir().display(), why).into())
    }

    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        queue: &Queue,
        work: impl FnOnce(&Storage) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = queue.clone().lock_owned().await;
        // The work keeps the turn, since it goes on if the client leaves.
        self.on_thread(&self.other_work, move |storage| {
            let _turn = turn;
            work(storage)
        })
        .await
    }

    async fn health(self: &Arc<Self>) -> Result<Response, Refusal> {
        let unhealthy = |why| refusal(StatusCode::SERVICE_UNAVAILABLE, why);
        let checked =
            tokio::time::timeout(self.timeout, self.in_turn(&self.checks, Storage::check));
        let checked = checked.await.map_err(|_| unhealthy("the store does not answer"))??;
        checked
            .map_err(|error| Refusal::from(error).with_status(StatusCode::SERVICE_UNAVAILABLE))?;
        if locked(&self.last_fault).is_some_and(|when| when.elapsed() < FAULT_LIFE) {
            return Err(unhealthy("the store has just failed a request; see the service's log"));
        }
        Ok(reply(StatusCode::OK, "text/plain", "ok\n"))
    }

    async fn find(self: &Arc<Self>, id: ObjectId) -> Result<Option<Bytes>, Refusal> {
        if let Some(bytes) = self.storage.in_memory(id) {
            return Ok(Some(bytes));
        }
        let look = move |storage: &Storage| match storage.size(id)? {
            None => Ok::<_, Error>(Found::Nothing),
            Some(size) if size > SMALL => Ok(Found::Large(size)),
            Some(_) => Ok(storage.get(id)?.map_or(Found::Nothing, Found::Small)),
        };
        match self.on_disk(look).await?? {
            Found::Nothing => Ok(None),
            Found::Small(bytes) => Ok(Some(bytes)),
            Found::Large(size) => {
                let room = self.downloads.room(size, self.timeout).await?;
                // Of many clients that want one entry, the first may have read it for all.
                let bytes = match self.storage.in_memory(id) {
                    Some(bytes) => Some(bytes),
                    None => self.on_disk(move |storage| storage.get(id)).await??,
                };
                Ok(bytes.map(|bytes| room.holding(bytes)))
            }
        }
    }

    async fn read(
        self: &Arc<Self>,
        id: ObjectId,
        request: &Request<Incoming>,
    ) -> Result<Response, Refusal> {
        let Some(bytes) = self.find(id).await? else {
            self.metrics.misses.add(1);
            return Err(refusal(StatusCode::NOT_FOUND, "it is not in the cache"));
        };
        // Only the form that `pull` sends. HTTP lets a server answer any other with the whole.
        let range = request.headers().get(header::RANGE).and_then(|it| it.to_str().ok());
        let last = range.and_then(|it| it.strip_prefix("bytes=0-")?.parse::<usize>().ok());
        let last = last.filter(|last| *last < bytes.len());
        let part = bytes.slice(..last.map_or(bytes.len(), |last| last + 1));
        self.metrics.hits.add(1);
        self.metrics.sent.add(if request.method() == Method::GET { part.len() } else { 0 });
        let mut response = reply(StatusCode::OK, "application/octet-stream", part);
        if let Some(Ok(range)) = last.map(|last| format!("bytes 0-{last}/{}", bytes.len()).parse())
        {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            response.headers_mut().insert(header::CONTENT_RANGE, range);
        }
        Ok(response)
    }

    async fn write(self: &Arc<Self>, id: ObjectId, body: Incoming) -> Result<Response, Refusal> {
        if !self.storage.is_writable() {
            return Err(refusal(StatusCode::FORBIDDEN, "the service is read-only"));
        }
        let too_large =
            || refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the limit is {}", self.max_body));
        let size = body.size_hint().exact().unwrap_or(self.max_body.0);
        if size > self.max_body.0 {
            return Err(too_large());
        }
        let room = self.uploads.room(size, self.timeout).await?;
        let read = slow::read(body, size as usize, self.timeout).await;
        let bytes = read.map_err(|why| match why.kind() {
            ErrorKind::FileTooLarge => too_large(),
            ErrorKind::TimedOut => refusal(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"),
            _ => refusal(StatusCode::BAD_REQUEST, "the body broke off"),
        })?;
        let size = bytes.len();
        let accepted = self.in_turn(&self.writes, move |storage| storage.put(id, bytes)).await??;
        drop(room);
        let status = match accepted {
            Accepted::Created => StatusCode::CREATED,
            Accepted::Replaced => StatusCode::NO_CONTENT,
            // No refusal, since the client has what it wanted: a copy as good as its own is there.
            Accepted::Outdone => {
                return Ok(reply(StatusCode::OK, "text/plain", "the stored copy is better\n"));
            }
        };
        *locked(&self.last_fault) = None;
        self.metrics.received.add(size);
        Ok(reply(status, "text/plain", ""))
    }

    async fn list(self: &Arc<Self>, kind: Kind, query: &str) -> Result<Response, Refusal> {
        let mut after = None;
        let mut limit = PAGE;
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            let wrong =
                |what: &str| refusal(StatusCode::BAD_REQUEST, format!("{name} must be {what}"));
            match &*name {
                "after" => after = Some(value.parse().map_err(|_| wrong("a key"))?),
                "limit" => {
                    let number = value.parse().ok().filter(|it| (1..=MAX_PAGE).contains(it));
                    limit = number.ok_or_else(|| wrong(&format!("from 1 to {MAX_PAGE}")))?;
                }
                _ => {}
            }
        }
        // One more shows whether there is a further page.
        let read_page = move |storage: &Storage| storage.page(kind, after, limit + 1);
        let rest = self.in_turn(&self.listings, read_page).await??;
        let page = &rest[..limit.min(rest.len())];
        let next = (rest.len() > limit).then(|| rest[limit - 1].id.key.to_string());
        let objects =
            page.iter().map(|it| json!({ "key": it.id.key.to_string(), "size": it.size }));
        let listing = json!({ "objects": Vec::from_iter(objects), "next": next });
        Ok(reply(StatusCode::OK, "application/json", listing.to_string()))
    }
}
