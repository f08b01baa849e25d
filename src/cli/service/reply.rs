//! The service's responses and errors.

use std::fmt::Display;
use std::io::ErrorKind;

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{self, HeaderValue};

use crate::base::error::Error;
use crate::base::log;

pub(super) type Response = hyper::Response<Full<Bytes>>;

pub(super) fn reply(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    response.headers_mut().insert(header::SERVER, HeaderValue::from_static("clstash"));
    response
}

/// A status that is not success, and a line that says why.
pub(super) struct HttpError {
    status: StatusCode,
    pub why: String,
}

impl HttpError {
    pub fn new(status: StatusCode, why: impl Display) -> Self {
        Self { status, why: why.to_string() }
    }
}

impl From<Error> for HttpError {
    /// The details name the server's paths, so they go to its log.
    fn from(error: Error) -> Self {
        log::warn(format_args!("{error}"));
        match error {
            Error::Io { source, .. }
                if matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                Self::new(StatusCode::INSUFFICIENT_STORAGE, "the service's disk is full")
            }
            _ => Self::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the store failed; see the service's log",
            ),
        }
    }
}

impl From<HttpError> for Response {
    fn from(HttpError { status, why }: HttpError) -> Self {
        let mut response = reply(status, "text/plain; charset=utf-8", why + "\n");
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::METHOD_NOT_ALLOWED => (header::ALLOW, "GET, HEAD"),
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
