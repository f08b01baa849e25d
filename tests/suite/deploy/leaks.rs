//! A token goes only to its own server, and an application's descriptors stay its own.
#![allow(unsafe_code)]

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use clstash::{Cache, Config, MissReason, Outcome, Tier};

use super::mock::{Mock, reply};
use super::proxies::knowing_the_host;
use super::servers::{Server, TOKEN};
use crate::common::fake::{self, Fake};
use crate::common::{Run, Sandbox, assert_has};

/// Does as a daemon does: closes every descriptor, and opens sockets that get the same numbers.
fn daemonise() -> Vec<(UnixStream, UnixStream)> {
    for descriptor in 3..256 {
        // SAFETY: the test itself has nothing open.
        unsafe { libc::close(descriptor) };
    }
    (0..16).map(|_| UnixStream::pair().unwrap()).collect()
}

fn assert_untouched(pairs: &[(UnixStream, UnixStream)]) {
    for mut socket in pairs.iter().flat_map(|(one, other)| [one, other]) {
        socket.set_nonblocking(true).unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn no_descriptor_is_used_or_closed_once_the_application_has_closed_it() {
    const ABSENT: Outcome = Outcome::Miss(MissReason::Absent);
    fake::act(|_, role| {
        let cache = Cache::from_env().unwrap();
        let build = |source| Fake::default().build(&cache, source);
        let held = cache.hold().unwrap();
        assert_eq!([build("bundled"), build(role)], [Outcome::Hit(Tier::ReadOnly), ABSENT]);

        let sockets = daemonise();
        if role == "builds again" {
            assert_eq!(build("bundled too"), Outcome::Hit(Tier::ReadOnly));
            assert_eq!(build("remote"), Outcome::Hit(Tier::Remote));
            assert_eq!((build("new"), cache.fault()), (ABSENT, None));
        }
        drop((held, cache));
        assert_untouched(&sockets);
    });
    let sandbox = Sandbox::new();
    let server = Server::clstash(&sandbox.node("served"), "");
    let sandbox = sandbox.env("CLSTASH_REMOTE", &server.url).env("CLSTASH_TOKEN", TOKEN);
    let fill = |name, sources: &[&str]| {
        let cache = Cache::open(sandbox.path(name)).unwrap();
        sources.iter().for_each(|source| drop(Fake::default().build(&cache, source)));
        sandbox.node(name)
    };
    fill("a", &["bundled", "bundled too"]).clstash("cache export b.tar.zst").ok();
    fill("b", &["remote"]).clstash("cache push").ok();
    for role in ["builds again", "only drops the cache"] {
        let mut application = sandbox.actor(role);
        application.env("CLSTASH_READ_DIRS", "b.tar.zst").env("CLSTASH_STORE", "sled");
        application.env("CLSTASH_REMOTE_TIMEOUT", "60s").ok();
    }
}

#[test]
fn one_connection_serves_one_build_after_another() {
    // It takes the first request on each connection, and counts those alone.
    let server = Mock::new(|_, stream| {
        loop {
            stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")?;
            if stream.read(&mut [0; 4096])? == 0 {
                return io::Result::Ok(());
            }
        }
    });
    let mut config = Config::default();
    config.dir = None;
    config.remote = Some(server.url.as_str().into());
    config.remote_timeout = std::time::Duration::from_secs(60);
    let cache = Cache::new(config).unwrap();
    for number in 0..10 {
        let outcome = Fake::default().build(&cache, &number.to_string());
        assert_eq!(outcome, Outcome::Miss(MissReason::Absent));
    }
    // A connection that a busy machine leaves idle for too long is replaced.
    assert!(server.count() < 10);
}

#[test]
fn the_files_token_is_sent_only_to_the_files_server() {
    let sandbox = Sandbox::new();
    let [own, other] = [(); 2].map(|()| {
        Mock::answering(|asked| match asked.header("authorization") {
            Some(_) => reply("402 With A Token", ""),
            None => reply("401 Without", ""),
        })
    });
    sandbox.write("config.toml", format!("remote = '{}/a'\ntoken = 'secret'", own.url));
    let node = sandbox.node("node").env("CLSTASH_CONFIG", "config.toml");
    let pull = "cache pull --device all";
    for (url, status) in [(format!("{}/b", own.url), "402"), (other.url.clone(), "401")] {
        let by_flag = node.clstash(&format!("{pull} --remote {url}"));
        for mut command in [by_flag, node.env("CLSTASH_REMOTE", url).clstash(pull)] {
            assert_has(&command.exits(1).stderr, &format!("it answered {status}"));
        }
    }
    let given = node.env("CLSTASH_TOKEN", "another").env("CLSTASH_REMOTE", &other.url);
    assert_has(&given.clstash(pull).exits(1).stderr, "it answered 402");
}

/// An application's logger for the `log` crate, which prints everything.
struct Printer;

impl log::Log for Printer {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        eprintln!("{}", record.args());
    }

    fn flush(&self) {}
}

#[test]
fn no_part_of_an_exchange_reaches_the_applications_logger() {
    fake::act(|cache, _| {
        log::set_logger(&Printer).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
        log::trace!("listening");
        assert_eq!(Fake::default().build(cache, "k"), Outcome::Miss(MissReason::Absent));
    });
    let agent = Mock::answering(|_| {
        reply("200 OK", r#"{"AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "session"}"#)
    });
    // It is a web server, a bucket and a proxy, and turns away a request that lacks its secret.
    let server = Mock::answering(|asked| {
        let headers = ["authorization", "proxy-authorization"].map(|name| asked.header(name));
        match headers != [None, None] || asked.line.contains("X-Amz-Security-Token=session") {
            true => reply("404 Not Found", ""),
            false => reply("401 Unauthorized", ""),
        }
    });
    let by_name = server.url.replace("127.0.0.1", super::proxies::HOST);
    let proxy = server.url.replace("://", "://me:password@");
    let with_token = [("CLSTASH_REMOTE", &*server.url), ("CLSTASH_TOKEN", "token")];
    let with_proxy = [("CLSTASH_REMOTE", &*by_name), ("http_proxy", &proxy)];
    let with_keys = [("CLSTASH_REMOTE", "s3://fleet"), ("AWS_ENDPOINT_URL", &server.url)];

    let sandbox = Sandbox::new()
        .env("CLSTASH_MODE", "read-only")
        .env("CLSTASH_REMOTE_TIMEOUT", "60s")
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &agent.url);
    let logged = [with_token, with_proxy, with_keys]
        .map(|variables| knowing_the_host(&sandbox, sandbox.actor("").envs(variables)).ok().stderr);
    // A dump in rows could split a secret, so nothing at all may be logged.
    assert_eq!(logged, ["listening\n"; 3]);
}
