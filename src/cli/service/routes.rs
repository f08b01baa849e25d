//! Answers one request.
//!
//! ```text
//! GET HEAD PUT  /v1/entries/KEY  /v1/recipes/KEY
//! GET HEAD      /v1/entries/?after=KEY&limit=N  /v1/recipes/  /healthz  /metrics
//! ```

use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::{Method, Request, StatusCode, header};
use serde_json::json;
use tokio::sync::Semaphore;

use super::access::{Right, Tokens};
use super::budget::{MemoryBudget, Reserved};
use super::metrics::Metrics;
use super::reply::{HttpError, Response, reply};
use super::storage::{Accepted, Storage};
use super::{ServiceOptions, slow};
use crate::base::error::Error;
use crate::base::log;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::object::{Kind, MAX_OBJECT_SIZE, ObjectId};

const PAGE: usize = 1000;
const MAX_PAGE: usize = 10_000;

/// An object up to this size is sent without waiting for room. The limit on connections bounds these.
const SMALL: u64 = 256 << 10;

/// How many reads use the disk at once. More would only take the processors from each other.
const READS_PER_CORE: usize = 2;
const MOST_READS: usize = 16;

/// For this long after the store has failed a request, the service counts as unhealthy.
const FAULT_LIFE: Duration = Duration::from_secs(10);

/// How often the store is told what has been read.
const USES_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Service {
    pub storage: Arc<Storage>,
    pub metrics: Mutex<Metrics>,
    pub timeout: Duration,
    tokens: Tokens,
    max_body: Size,
    /// Readers have their own, so that they can't starve writers.
    uploads: MemoryBudget,
    downloads: MemoryBudget,
    /// Each kind of work on the store has its own queue, so that none waits behind another kind.
    reads: Arc<Semaphore>,
    writes: Arc<Semaphore>,
    listings: Arc<Semaphore>,
    checks: Arc<Semaphore>,
    /// When the store last failed a request, unless it has stored an upload since.
    last_fault: Mutex<Option<Instant>>,
}

impl Service {
    pub fn new(storage: Storage, tokens: Tokens, options: &ServiceOptions) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            max_body: options.max_body.min(storage.limit).min(Size(MAX_OBJECT_SIZE)),
            storage: Arc::new(storage),
            metrics: Mutex::default(),
            timeout: options.timeout,
            tokens,
            uploads: MemoryBudget::new(),
            downloads: MemoryBudget::new(),
            reads: Semaphore::new(MOST_READS.min(cores * READS_PER_CORE)).into(),
            writes: Semaphore::new(1).into(),
            listings: Semaphore::new(1).into(),
            checks: Semaphore::new(1).into(),
            last_fault: Mutex::default(),
        }
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response {
        let method = request.method().clone();
        let uri = request.uri().clone();
        let response = self.route(request).await.unwrap_or_else(Response::from);
        let status = response.status();
        if let StatusCode::INTERNAL_SERVER_ERROR | StatusCode::INSUFFICIENT_STORAGE = status {
            *locked(&self.last_fault) = Some(Instant::now());
        }
        locked(&self.metrics).count_request(&method, status);
        log::info(format_args!("{method} {:?} {}", uri.path(), status.as_u16()));
        response
    }

    /// Has the storage [record uses](Storage::record_uses) every so often, for ever.
    pub async fn keep_recording_uses(&self) {
        loop {
            tokio::time::sleep(USES_INTERVAL).await;
            let _ = self.in_turn(&self.writes, Storage::record_uses).await;
        }
    }

    /// Waits in `queue`, and then runs `work` on a thread that may block.
    async fn in_turn<T: Send + 'static>(
        &self,
        queue: &Arc<Semaphore>,
        work: impl FnOnce(&Storage) -> T + Send + 'static,
    ) -> Result<T, HttpError> {
        let turn = queue.clone().acquire_owned().await;
        let storage = self.storage.clone();
        let done = tokio::task::spawn_blocking(move || {
            // The work keeps the turn, since it goes on if the client leaves.
            let _turn = turn;
            work(&storage)
        });
        done.await.map_err(|why| Error::store(&self.storage.root, why).into())
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response, HttpError> {
        let path = request.uri().path();
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        match path {
            "/healthz" if reads => return self.health().await,
            "/metrics" if reads => return self.metrics().await,
            _ => {}
        }
        let right = self.tokens.right(request.headers());
        if right == Right::Nothing {
            let why = "the token is missing or wrong; see CLSTASH_TOKEN";
            return Err(HttpError::new(StatusCode::UNAUTHORIZED, why));
        }
        let name = path.strip_prefix("/v1/").unwrap_or_default();
        match (name.parse(), Kind::from_directory(name.trim_end_matches('/'))) {
            (Ok(id), _) if reads => self.read(id, &request).await,
            (Ok(id), _) if request.method() == Method::PUT => {
                self.write(id, right, request.into_body()).await
            }
            (_, Some(kind)) if reads => self.list(kind, request.uri().query().unwrap_or("")).await,
            (Err(_), None) => Err(HttpError::new(StatusCode::NOT_FOUND, "there is no such route")),
            _ => {
                let why = "this route doesn't take that method";
                Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, why))
            }
        }
    }

    async fn health(&self) -> Result<Response, HttpError> {
        let check = self.in_turn(&self.checks, |storage| storage.store.check());
        let why = match tokio::time::timeout(self.timeout, check).await {
            Err(_) => "the store does not answer".to_owned(),
            Ok(Err(error)) => error.why,
            Ok(Ok(Err(error))) => HttpError::from(error).why,
            _ if locked(&self.last_fault).is_some_and(|when| when.elapsed() < FAULT_LIFE) => {
                "the store has just failed a request; see the service's log".to_owned()
            }
            _ => return Ok(reply(StatusCode::OK, "text/plain", "ok\n")),
        };
        Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, why))
    }

    async fn metrics(&self) -> Result<Response, HttpError> {
        let usage = self.in_turn(&self.listings, |storage| storage.store.usage()).await??;
        let text = locked(&self.metrics).render(&usage, self.storage.limit);
        Ok(reply(StatusCode::OK, "text/plain; version=0.0.4", text))
    }

    async fn find(&self, id: ObjectId) -> Result<Option<Bytes>, HttpError> {
        if let Some(bytes) = self.storage.in_memory(id) {
            return Ok(Some(bytes));
        }
        let size = self.in_turn(&self.reads, move |storage| storage.store.size(id)).await??;
        let room = match size {
            None => return Ok(None),
            Some(..=SMALL) => None,
            Some(size) => Some(self.downloads.reserve(size, self.timeout).await?),
        };
        let bytes = self.in_turn(&self.reads, move |storage| storage.get(id)).await??;
        Ok(bytes.map(|bytes| Bytes::from_owner(Reserved { bytes, _room: room })))
    }

    async fn read(&self, id: ObjectId, request: &Request<Incoming>) -> Result<Response, HttpError> {
        let Some(bytes) = self.find(id).await? else {
            locked(&self.metrics).misses += 1;
            return Err(HttpError::new(StatusCode::NOT_FOUND, "it is not in the cache"));
        };
        // Only the form that `pull` sends. HTTP lets a server answer any other with the whole.
        let range = request.headers().get(header::RANGE).and_then(|it| it.to_str().ok());
        let last = range.and_then(|it| it.strip_prefix("bytes=0-")?.parse::<usize>().ok());
        let last = last.filter(|last| *last < bytes.len());
        let part = bytes.slice(..last.map_or(bytes.len(), |last| last + 1));
        locked(&self.metrics).hits += 1;
        if request.method() == Method::GET {
            locked(&self.metrics).sent += part.len() as u64;
        }
        let mut response = reply(StatusCode::OK, "application/octet-stream", part);
        if let Some(last) = last
            && let Ok(range) = format!("bytes 0-{last}/{}", bytes.len()).parse()
        {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            response.headers_mut().insert(header::CONTENT_RANGE, range);
        }
        Ok(response)
    }

    async fn write(
        &self,
        id: ObjectId,
        right: Right,
        body: Incoming,
    ) -> Result<Response, HttpError> {
        if right != Right::Write {
            return Err(HttpError::new(StatusCode::FORBIDDEN, "this token may only read"));
        }
        if !self.storage.root.is_writable() {
            return Err(HttpError::new(StatusCode::FORBIDDEN, "the service is read-only"));
        }
        let size = body.size_hint().exact().unwrap_or(self.max_body.0);
        slow::check_size(size, self.max_body)?;
        let _room = self.uploads.reserve(size, self.timeout).await?;
        let bytes = slow::read(body, self.max_body, self.timeout).await?;
        let size = bytes.len() as u64;
        let status =
            match self.in_turn(&self.writes, move |storage| storage.put(id, bytes)).await?? {
                Accepted::Created => StatusCode::CREATED,
                Accepted::Replaced => StatusCode::NO_CONTENT,
                // No error, since the client has what it wanted: a copy as good as its own is there.
                Accepted::Outdone => {
                    return Ok(reply(StatusCode::OK, "text/plain", "the stored copy is better\n"));
                }
            };
        *locked(&self.last_fault) = None;
        locked(&self.metrics).received += size;
        Ok(reply(status, "text/plain", ""))
    }

    async fn list(&self, kind: Kind, query: &str) -> Result<Response, HttpError> {
        let mut after = None;
        let mut limit = PAGE;
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            let wrong = |what: &str| {
                HttpError::new(StatusCode::BAD_REQUEST, format!("{name} must be {what}"))
            };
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
        let read_page = move |storage: &Storage| storage.store.page(kind, after, limit + 1);
        let mut page = self.in_turn(&self.listings, read_page).await??;
        let next = (page.len() > limit).then(|| page[limit - 1].id.key.to_string());
        page.truncate(limit);
        let objects =
            page.iter().map(|it| json!({ "key": it.id.key.to_string(), "size": it.size }));
        let listing = json!({ "objects": Vec::from_iter(objects), "next": next });
        Ok(reply(StatusCode::OK, "application/json", listing.to_string()))
    }
}
