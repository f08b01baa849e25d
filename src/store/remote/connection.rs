//! HTTP/1.1 on one connection. No error quotes what was sent or received.
//!
//! This runs inside applications, which rules out the usual clients: most need an async runtime, and
//! ureq gives whole requests and responses, secrets included, to the application's logger.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode, Version};
use httparse::Status;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use url::Url;

use super::pace::{Deadline, Pace};
use super::socket::Socket;

const MAX_HEAD_SIZE: u64 = 64 << 10;
const MAX_HEADERS: usize = 128;

/// A body is read in steps of this size, after each of which it may be given up.
const STEP: u64 = 32 << 10;

/// A server that refuses a body larger than this might hang up before its reason could be read.
const ASK_FIRST_SIZE: usize = 64 << 10;

/// Not every server answers `Expect: 100-continue`.
const ASK_FIRST_WAIT: Duration = Duration::from_secs(1);

/// Says whether more of a body is wanted, given what has come so far.
pub(super) type WantsMore<'a> = &'a dyn Fn(&[u8]) -> bool;

/// A socket, or TLS on top of a stream.
trait Stream: Read + Write + Send {
    fn deadline(&mut self) -> &mut Deadline;
}

impl Stream for Socket {
    fn deadline(&mut self) -> &mut Deadline {
        &mut self.deadline
    }
}

impl Stream for StreamOwned<ClientConnection, Box<dyn Stream>> {
    fn deadline(&mut self) -> &mut Deadline {
        self.sock.deadline()
    }
}

pub(super) struct Connection(BufReader<Box<dyn Stream>>);

/// The value of the header `name`, if it is text.
pub(super) fn header<'a, T>(response: &'a Response<T>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn malformed() -> io::Error {
    io::Error::other("its answer is not valid HTTP")
}

impl Connection {
    pub fn open(server: &Url, deadline: Deadline) -> io::Result<Self> {
        Ok(Self(BufReader::new(Box::new(Socket::connect(server, deadline)?))))
    }

    /// Goes on in TLS with `server`.
    pub fn encrypt(self, server: &Url, config: Arc<ClientConfig>) -> io::Result<Self> {
        let host = server.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        Ok(Self(BufReader::new(Box::new(StreamOwned::new(session, self.0.into_inner())))))
    }

    pub fn deadline(&mut self) -> &mut Deadline {
        self.0.get_mut().deadline()
    }

    /// Sends a request, and gives the head of its response. `head` lacks its last, empty line.
    pub fn send(&mut self, head: &str, body: &[u8]) -> io::Result<Response<()>> {
        if body.len() > ASK_FIRST_SIZE {
            self.write(format!("{head}expect: 100-continue\r\n\r\n").as_bytes())?;
            if self.is_answered_soon()? {
                let mut response = self.read_head()?;
                if !response.status().is_informational() {
                    // The server may yet wait for the body.
                    let close = http::HeaderValue::from_static("close");
                    response.headers_mut().insert("connection", close);
                    return Ok(response);
                }
            }
            self.write(body)?;
        } else {
            self.write(&[head.as_bytes(), b"\r\n", body].concat())?;
        }
        // A few interim responses may come first.
        for _ in 0..8 {
            let response = self.read_head()?;
            if !response.status().is_informational() {
                return Ok(response);
            }
        }
        Err(malformed())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)?;
        self.0.get_mut().flush()
    }

    fn is_answered_soon(&mut self) -> io::Result<bool> {
        let deadline = *self.deadline();
        let wait = ASK_FIRST_WAIT.min(deadline.left()? / 2);
        *self.deadline() = Deadline::start(Pace::fixed(wait));
        let is_answered = self.0.fill_buf().is_ok();
        *self.deadline() = deadline;
        Ok(is_answered)
    }

    /// Reads a line, which may have `limit` bytes.
    fn read_line(&mut self, limit: u64) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        let count = self.0.by_ref().take(limit).read_until(b'\n', &mut line)?;
        match line.last() {
            Some(b'\n') => Ok(line),
            _ if count as u64 == limit => Err(malformed()),
            _ => Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")),
        }
    }

    /// Reads up to an empty line, and that too.
    fn read_lines(&mut self) -> io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        loop {
            let line = self.read_line(MAX_HEAD_SIZE - lines.len() as u64)?;
            lines.extend(&line);
            if line.trim_ascii().is_empty() {
                return Ok(lines);
            }
        }
    }

    fn read_head(&mut self) -> io::Result<Response<()>> {
        let lines = self.read_lines()?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut headers);
        let Ok(Status::Complete(_)) = parsed.parse(&lines) else { return Err(malformed()) };
        let version = if parsed.version == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 };
        let mut response = Response::builder().version(version).status(parsed.code.unwrap_or(0));
        for field in parsed.headers {
            response = response.header(field.name, field.value);
        }
        response.body(()).map_err(|_| malformed())
    }

    /// Reads the body that follows `head`. Also gives the connection, if it can take another request.
    pub fn read_body(
        mut self,
        head: &Response<()>,
        wants_more: WantsMore,
    ) -> io::Result<(Vec<u8>, Option<Self>)> {
        let says =
            |name, word| header(head, name).is_some_and(|it| it.to_lowercase().contains(word));
        let mut body = Vec::new();
        let is_at_end =
            if matches!(head.status(), StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
                true
            } else if says("transfer-encoding", "chunked") {
                self.read_chunks(&mut body, wants_more)?
            } else if let Some(length) = header(head, "content-length") {
                self.read_bytes(length.parse().map_err(|_| malformed())?, &mut body, wants_more)?
            } else {
                // The body ends where the connection does.
                match self.read_bytes(u64::MAX, &mut body, wants_more) {
                    Err(why) if why.kind() != ErrorKind::UnexpectedEof => return Err(why),
                    _ => false,
                }
            };
        let stays_open = head.version() == Version::HTTP_11 && !says("connection", "close");
        let is_reusable = is_at_end && stays_open && self.0.buffer().is_empty();
        Ok((body, is_reusable.then_some(self)))
    }

    /// Adds `length` bytes to `body`. Says whether all were wanted.
    fn read_bytes(
        &mut self,
        length: u64,
        body: &mut Vec<u8>,
        wants_more: WantsMore,
    ) -> io::Result<bool> {
        let mut rest = self.0.by_ref().take(length);
        while rest.limit() > 0 && wants_more(body) {
            if rest.by_ref().take(STEP).read_to_end(body)? == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "its answer broke off"));
            }
        }
        Ok(rest.limit() == 0)
    }

    /// As [`Connection::read_bytes`], for a body in chunks.
    fn read_chunks(&mut self, body: &mut Vec<u8>, wants_more: WantsMore) -> io::Result<bool> {
        loop {
            let line = self.read_line(MAX_HEAD_SIZE)?;
            let Ok(Status::Complete((_, length))) = httparse::parse_chunk_size(&line) else {
                return Err(malformed());
            };
            if !self.read_bytes(length, body, wants_more)? {
                return Ok(false);
            }
            // An empty line ends each chunk. The last has no bytes, but may have trailers.
            self.read_lines()?;
            if length == 0 {
                return Ok(true);
            }
        }
    }
}
