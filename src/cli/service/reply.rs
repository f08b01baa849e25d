//! The service's responses and refusals.

use std::fmt::Display;
use std::io::ErrorKind;

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{self, HeaderName, HeaderValue};

use super::storage::Declined;
use crate::base::error::Error;
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::object::envelope::Rejection;

pub(super) type Response = hyper::Response<Full<Bytes>>;

/// A status that is not success, and a line that says why.
pub(super) struct Refusal(StatusCode, String);

pub(super) fn refusal(status: StatusCode, why: impl Display) -> Refusal {
    Refusal(status, format!("{why}\n"))
}

impl Refusal {
    pub fn with_status(self, status: StatusCode) -> Self {
        Self(status, self.1)
    }
}

impl From<Declined> for Refusal {
    fn from(declined: Declined) -> Self {
        match declined {
            Declined::Unfit(why @ MissReason::Untrusted(_)) => refusal(StatusCode::FORBIDDEN, why),
            Declined::Unfit(why) => refusal(StatusCode::BAD_REQUEST, why),
            Declined::Superseded(format) => {
                let why = Rejection::Newer(format);
                refusal(StatusCode::CONFLICT, format!("the stored object stays: {why}"))
            }
            Declined::Fault(error) => error.into(),
        }
    }
}

impl From<Error> for Refusal {
    /// The details name the server's paths, so they go to its log.
    fn from(error: Error) -> Self {
        log::warn(format_args!("{error}"));
        match error {
            Error::Io { source, .. }
                if matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                refusal(StatusCode::INSUFFICIENT_STORAGE, "the service's disk is full")
            }
            _ => refusal(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the store failed; see the service's log",
            ),
        }
    }
}

pub(super) fn reply(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    with(with(response, header::CONTENT_TYPE, kind), header::SERVER, "clstash")
}

fn with(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

pub(super) fn busy() -> Refusal {
    refusal(StatusCode::SERVICE_UNAVAILABLE, "too many large transfers are under way")
}

impl From<Refusal> for Response {
    fn from(Refusal(status, why): Refusal) -> Self {
        let response = reply(status, "text/plain; charset=utf-8", why);
        match status {
            StatusCode::UNAUTHORIZED => with(response, header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::METHOD_NOT_ALLOWED => with(response, header::ALLOW, "GET, HEAD"),
            StatusCode::SERVICE_UNAVAILABLE => with(response, header::RETRY_AFTER, "1"),
            _ => response,
        }
    }
}
