//! Answers one request.
//!
//! ```text
//! GET HEAD PUT  /v1/entries/KEY  /v1/recipes/KEY
//! GET HEAD      /v1/entries/?after=KEY&limit=N  /v1/recipes/  /healthz  /metrics
//! ```

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::{Method, Request, StatusCode, header};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::access::{Right, Tokens};
use super::metrics::Metrics;
use super::reply::{Refusal, Response, busy, refusal, reply};
use super::shelf::{Declined, Shelf};
use super::{Options, slow};
use crate::base::error::Error;
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::base::units::Size;
use crate::object::envelope::Rejection;
use crate::object::{Kind, MAX_OBJECT_SIZE, ObjectId};

const PAGE: usize = 1000;
const MAX_PAGE: usize = 10_000;

/// An object on its way out, which counts against the memory for bodies until it has gone.
struct Counted(Bytes, #[expect(dead_code, reason = "kept for its drop")] OwnedSemaphorePermit);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub(super) struct Service {
    pub shelf: Shelf,
    pub metrics: Metrics,
    pub timeout: Duration,
    tokens: Tokens,
    max_body: Size,
    /// Bytes of memory for bodies. Readers have their own, so that they can't starve writers.
    uploads: Semaphore,
    downloads: Arc<Semaphore>,
}

impl Service {
    pub fn new(shelf: Shelf, tokens: Tokens, options: &Options) -> Self {
        let max_body = options.max_body.min(shelf.limit).min(Size(MAX_OBJECT_SIZE));
        let [uploads, downloads] = [(); 2].map(|()| Semaphore::new(MAX_OBJECT_SIZE as usize));
        let (metrics, timeout) = (Metrics::default(), options.timeout);
        Self { shelf, metrics, timeout, tokens, max_body, uploads, downloads: downloads.into() }
    }

    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let response = self.route(request).await.unwrap_or_else(Response::from);
        self.metrics.request(&method, response.status());
        log::info(format_args!("{method} {:?} {}", uri.path(), response.status().as_u16()));
        response
    }

    async fn route(self: &Arc<Self>, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (path, reads) =
            (request.uri().path(), matches!(*request.method(), Method::GET | Method::HEAD));
        match path {
            "/healthz" if reads => return Ok(reply(StatusCode::OK, "text/plain", "ok\n")),
            "/metrics" if reads => {
                let objects = self.on_disk(Shelf::list).await??;
                let text = self.metrics.render(&objects, self.shelf.limit);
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
        work: impl FnOnce(&Shelf) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let service = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&service.shelf)).await;
        done.map_err(|why| Error::store(self.shelf.dir().display(), why).into())
    }

    async fn read(
        self: &Arc<Self>,
        id: ObjectId,
        request: &Request<Incoming>,
    ) -> Result<Response, Refusal> {
        let bytes = match self.shelf.at_hand(id) {
            Some(bytes) => bytes,
            None => {
                let Some(bytes) = self.on_disk(move |shelf| shelf.get(id)).await?? else {
                    self.metrics.misses.add(1);
                    return Err(refusal(StatusCode::NOT_FOUND, "it is not in the cache"));
                };
                let room = self.downloads.clone().try_acquire_many_owned(bytes.len() as u32);
                Bytes::from_owner(Counted(bytes, room.map_err(|_| busy())?))
            }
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
        if !self.shelf.is_writable() {
            return Err(refusal(StatusCode::FORBIDDEN, "the service is read-only"));
        }
        let too_large =
            || refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the limit is {}", self.max_body));
        let size = body.size_hint().exact().unwrap_or(self.max_body.0);
        if size > self.max_body.0 {
            return Err(too_large());
        }
        let room = tokio::time::timeout(self.timeout, self.uploads.acquire_many(size as u32));
        let _room = room.await.map_err(|_| busy())?;
        let bytes = slow::read(body, size as usize, self.timeout).await.map_err(|why| match why
            .kind()
        {
            ErrorKind::FileTooLarge => too_large(),
            ErrorKind::TimedOut => refusal(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"),
            _ => refusal(StatusCode::BAD_REQUEST, "the body broke off"),
        })?;
        let size = bytes.len();
        let replaced =
            self.on_disk(move |shelf| shelf.put(id, bytes)).await?.map_err(|why| match why {
                Declined::Unfit(why @ MissReason::Untrusted(_)) => {
                    refusal(StatusCode::FORBIDDEN, why)
                }
                Declined::Unfit(why) => refusal(StatusCode::BAD_REQUEST, why),
                Declined::Superseded(format) => refusal(
                    StatusCode::CONFLICT,
                    format!("the stored object stays: {}", Rejection::Newer(format)),
                ),
                Declined::Fault(error) => error.into(),
            })?;
        self.metrics.received.add(size);
        Ok(reply(
            if replaced { StatusCode::NO_CONTENT } else { StatusCode::CREATED },
            "text/plain",
            "",
        ))
    }

    async fn list(self: &Arc<Self>, kind: Kind, query: &str) -> Result<Response, Refusal> {
        let (mut after, mut limit) = (None, PAGE);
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
        let all = self.on_disk(Shelf::list).await??;
        let start = all.partition_point(|it| (it.id.kind, Some(it.id.key)) <= (kind, after));
        let rest = &all[start..all.partition_point(|it| it.id.kind <= kind)];
        let page = &rest[..limit.min(rest.len())];
        let next = page.last().filter(|_| rest.len() > limit).map(|it| it.id.key.to_string());
        let objects =
            page.iter().map(|it| json!({ "key": it.id.key.to_string(), "size": it.size }));
        let listing = json!({ "objects": Vec::from_iter(objects), "next": next });
        Ok(reply(StatusCode::OK, "application/json", listing.to_string()))
    }
}
