//! A server on loopback that answers as a test tells it to, for what no real one can be made to do.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

pub struct Asked {
    /// How many requests came before it.
    pub number: usize,
    /// Such as `GET /path?query`.
    pub line: String,
    headers: Vec<String>,
}

impl Asked {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut head = reader.by_ref().lines().map_while(Result::ok);
        let line = head.next().unwrap_or_default().replace(" HTTP/1.1", "");
        let headers = head.take_while(|line| !line.is_empty()).collect();
        let asked = Self { number: 0, line, headers };
        let mut body = vec![0; asked.header("content-length").map_or(0, |it| it.parse().unwrap())];
        reader.read_exact(&mut body)?;
        Ok(asked)
    }
}

pub struct Mock {
    pub url: String,
    requests: Arc<AtomicUsize>,
}

impl Mock {
    /// Reads each request, counts it, and then does as `behave` does.
    pub fn new(
        behave: impl Fn(&Asked, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let serve = Arc::new(move |mut stream| {
            let mut asked = Asked::read(&stream)?;
            asked.number = counter.fetch_add(1, SeqCst);
            behave(&asked, &mut stream)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        Self { url, requests }
    }

    /// Sends what `answer` makes with [`reply`].
    pub fn answering(answer: impl Fn(&Asked) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::new(move |asked, stream| stream.write_all(&answer(asked)))
    }

    pub fn count(&self) -> usize {
        self.requests.load(SeqCst)
    }
}

/// A whole response. Headers may follow the `status`, each after a CRLF.
pub fn reply(status: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let length = body.as_ref().len();
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

/// An error as S3 gives it.
pub fn s3_error(status: &str, code: &str) -> Vec<u8> {
    reply(status, format!("<Error><Code>{code}</Code></Error>"))
}
