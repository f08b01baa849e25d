//! Real servers on loopback, each ended with its test.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use rusty_s3::S3Action;
use serde_json::Value;

use super::objects::{Node, Object};
use crate::common::{Run, Sandbox, dependency, wait_until};

pub const S3_KEY: &str = "test-access-key";
pub const S3_SECRET: &str = "test/secret+key";

/// What the service and its clients have for a token, unless a test gives another.
pub const TOKEN: &str = "test-token";

pub struct Server {
    pub child: Child,
    pub url: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Server {
    /// Starts a `clstash serve --listen 0 --json`.
    pub fn start(command: &mut Command) -> Self {
        if command.get_envs().all(|(name, _)| name != "CLSTASH_TOKEN") {
            command.env("CLSTASH_TOKEN", TOKEN);
        }
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
        Self { child, url }
    }

    pub fn clstash(node: &Node, flags: &str) -> Self {
        Self::start(&mut node.clstash(format!("serve --listen 0 --json {flags}").trim_end()))
    }

    /// Starts a server that must be told its port. Another test may take that first, so it is not
    /// spoken to until it has shown, by being `ready`, that it has the port itself.
    fn on_free_port(start: impl Fn(u16) -> Command, ready: impl Fn() -> bool) -> Self {
        for _ in 0..5 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let child = start(port).spawn().unwrap();
            let mut server = Self { child, url: format!("http://127.0.0.1:{port}") };
            wait_until("the server starts", || {
                ready() || server.child.try_wait().unwrap().is_some()
            });
            if ready() {
                return server;
            }
        }
        panic!("the server does not start");
    }

    /// nginx, serving and taking files in the sandbox's `www`.
    pub fn nginx(sandbox: &Sandbox, settings: &str) -> Self {
        std::fs::create_dir_all(sandbox.path("www")).unwrap();
        let _ = std::fs::remove_file(sandbox.path("nginx.pid"));
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path nginx-tmp;"))
            .concat();
        let start = |port| {
            let config = format!(
                "daemon off; master_process off; pid nginx.pid; events {{}} http {{ {temporary}
                 access_log off; server {{ listen 127.0.0.1:{port}; root www; {settings} }} }}"
            );
            let mut command = sandbox.command("/usr/sbin/nginx");
            command.args(["-e", "nginx.log", "-p"]).arg(sandbox.path(""));
            command.arg("-c").arg(sandbox.write("nginx.conf", config));
            command
        };
        Self::on_free_port(start, || sandbox.path("nginx.pid").exists())
    }

    /// An HTTP proxy.
    pub fn tinyproxy(sandbox: &Sandbox, settings: &str) -> Self {
        let log = sandbox.write("tinyproxy.log", "");
        let start = |port| {
            let config = format!("Listen 127.0.0.1\nPort {port}\nLogFile {log:?}\n{settings}\n");
            let mut command = sandbox.command("tinyproxy");
            command.args(["-d", "-c"]).arg(sandbox.write("tinyproxy.conf", config));
            super::proxies::knowing_the_host(sandbox, &command)
        };
        Self::on_free_port(start, || {
            std::fs::read_to_string(&log).unwrap().contains("Accepting connections")
        })
    }

    /// MinIO, with an empty bucket of this name.
    pub fn minio(sandbox: &Sandbox, bucket: &str) -> Self {
        Self::minio_with(sandbox, bucket, &[])
    }

    pub fn minio_with(sandbox: &Sandbox, bucket: &str, settings: &[(&str, &str)]) -> Self {
        let log = sandbox.path("minio.log");
        let start = |port| {
            let (mut command, log) = (
                sandbox.command(dependency("conda/bin/minio")),
                std::fs::File::create(&log).unwrap(),
            );
            command.args(["server", "minio", "--address", &format!("127.0.0.1:{port}")]);
            command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
            command.envs([("MINIO_ROOT_USER", S3_KEY), ("MINIO_ROOT_PASSWORD", S3_SECRET)]);
            command.envs(settings.iter().copied());
            command.stdout(log.try_clone().unwrap()).stderr(log);
            command
        };
        let server = Self::on_free_port(start, || {
            std::fs::read_to_string(&log).unwrap().contains("API: http")
        });
        let (endpoint, style) = (server.url.parse().unwrap(), rusty_s3::UrlStyle::Path);
        let region = settings.iter().find(|(name, _)| *name == "MINIO_SITE_REGION");
        let region = region.map_or("us-east-1", |(_, region)| region).to_owned();
        let bucket = rusty_s3::Bucket::new(endpoint, style, bucket.to_owned(), region).unwrap();
        let credentials = rusty_s3::Credentials::new(S3_KEY, S3_SECRET);
        let url = bucket.create_bucket(&credentials).sign(Duration::from_secs(600));
        let path = &url.as_str()[server.url.len()..];
        wait_until("MinIO makes the bucket", || server.ask("PUT", path, "", &[]).0 == 200);
        server
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream
    }

    pub fn address(&self) -> &str {
        self.url.split_once("//").unwrap().1
    }

    /// The status and body of one request. With no answer, the status is 0.
    pub fn ask(&self, method: &str, path: &str, token: &str, body: &[u8]) -> (u16, Vec<u8>) {
        ask(self.address(), method, path, token, body)
    }

    pub fn put(&self, object: &Object) -> u16 {
        self.ask("PUT", &object.path(), TOKEN, &object.bytes).0
    }

    pub fn has(&self, object: &Object) -> bool {
        self.ask("GET", &object.path(), TOKEN, &[]) == (200, object.bytes.clone())
    }

    pub fn text(&self, path: &str) -> String {
        let (status, body) = self.ask("GET", path, TOKEN, &[]);
        assert_eq!(status, 200);
        String::from_utf8(body).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.child.wait().unwrap()
    }
}

pub fn ask(address: &str, method: &str, path: &str, token: &str, body: &[u8]) -> (u16, Vec<u8>) {
    let Ok(mut stream) = TcpStream::connect(address) else { return (0, Vec::new()) };
    let token =
        if token.is_empty() { token.into() } else { format!("Authorization: Bearer {token}\r\n") };
    let head = format!(
        "{method} {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{token}\
         Content-Length: {}\r\n\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
    answer(stream)
}

/// The status and body that come before the connection ends.
pub fn answer(mut stream: TcpStream) -> (u16, Vec<u8>) {
    let mut bytes = Vec::new();
    let _ = stream.read_to_end(&mut bytes);
    let Some(end) = memchr::memmem::find(&bytes, b"\r\n\r\n") else { return (0, bytes) };
    (str::from_utf8(&bytes[9..12]).unwrap().parse().unwrap(), bytes[end + 4..].to_vec())
}

/// Makes `ca.pem`, and under it `cert.pem` and `key.pem` for `localhost` and `*.fleet.test`.
pub fn certificates(sandbox: &Sandbox) {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let script = format!(
        "{new} -subj /CN=authority -keyout ca.key -out ca.pem && \
         {new} -subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
         -addext basicConstraints=CA:FALSE -addext subjectAltName='DNS:localhost,DNS:*.fleet.test'"
    );
    sandbox.command("sh").args(["-c", &script]).ok();
}
