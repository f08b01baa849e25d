//! Drops clients that send or take a body too slowly. hyper has a limit only for heads.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep, timeout_at};

use super::reply::HttpError;
use crate::base::units::Size;

/// A client must move this much within each timeout.
const STEP: usize = 64 << 10;

/// Fails if a body of `size` bytes is past `limit`.
pub(super) fn check_size(size: u64, limit: Size) -> Result<(), HttpError> {
    if size > limit.0 {
        return Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the limit is {limit}")));
    }
    Ok(())
}

/// Reads a whole body, unless it passes `limit`, stalls or breaks off.
pub(super) async fn read(
    mut body: Incoming,
    limit: Size,
    timeout: Duration,
) -> Result<Vec<u8>, HttpError> {
    let too_slow = |_| HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
    let broken = |_| HttpError::new(StatusCode::BAD_REQUEST, "the body broke off");
    let mut bytes = Vec::with_capacity(limit.0.min(body.size_hint().lower()) as usize);
    let mut deadline = Instant::now() + timeout;
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let data = frame.map_err(broken)?.into_data().unwrap_or_default();
        check_size((bytes.len() + data.len()) as u64, limit)?;
        if (bytes.len() + data.len()) / STEP > bytes.len() / STEP {
            deadline = Instant::now() + timeout;
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// A connection whose writes fail once the client has fallen behind.
pub(super) struct Watched {
    stream: TcpStream,
    timeout: Duration,
    /// Once a write has had to wait: its deadline, and how much has been written since.
    behind: Option<(Pin<Box<Sleep>>, usize)>,
}

impl Watched {
    pub fn new(stream: TcpStream, timeout: Duration) -> Self {
        Self { stream, timeout, behind: None }
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, timeout, behind } = &mut *self;
        let result = Pin::new(stream).poll_write_vectored(context, parts);
        match (&result, &mut *behind) {
            (Poll::Pending, _) => {
                let (deadline, _) = behind.get_or_insert_with(|| (Box::pin(sleep(*timeout)), 0));
                return deadline
                    .as_mut()
                    .poll(context)
                    .map(|()| Err(io::ErrorKind::TimedOut.into()));
            }
            (Poll::Ready(Ok(count)), Some((_, since))) => {
                *since += count;
                if *since >= STEP || *count == parts.iter().map(|part| part.len()).sum::<usize>() {
                    *behind = None;
                }
            }
            _ => {}
        }
        result
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
