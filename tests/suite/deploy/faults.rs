//! Remotes that are dead, slow or lying. What they cost is counted in requests, not in seconds.

use std::io::{self, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clstash::testing::store::Store;
use clstash::testing::store::remote::{Pace, Remote};
use clstash::{Cache, MissReason, Outcome, Tier};

use super::mock::{Mock, reply};
use super::objects::entry;
use crate::common::app::{context, launch, source};
use crate::common::fake::Fake;
use crate::common::{Run, Sandbox, assert_has, wait_until};

const TOKEN: &str = "hunter2";
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";

fn mock(behave: impl Fn(&mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Mock {
    Mock::new(move |_, stream| behave(stream))
}

fn hang(stream: &mut TcpStream) -> io::Result<()> {
    io::copy(stream, &mut io::sink()).map(drop)
}

fn for_ever(stream: &mut TcpStream, first: &[u8], then: &[u8], pause: u64) -> io::Result<()> {
    stream.write_all(first)?;
    loop {
        stream.write_all(then)?;
        sleep(Duration::from_millis(pause));
    }
}

/// How many pauses can have ended since `started`, with a timeout of 300 ms.
fn pauses_since(started: Instant) -> usize {
    (started.elapsed().as_millis() / (15 * 300)) as usize
}

/// The head of a response, and the start of an object that claims to be 500 MiB long.
fn plausible() -> Vec<u8> {
    [OK, b"clstash\0\x01\0", &(500_u64 << 20).to_le_bytes()].concat()
}

#[test]
fn a_faulty_remote_is_left_alone_by_the_whole_process() {
    type Behaviour = fn(&mut TcpStream) -> io::Result<()>;
    let faults: [(&str, usize, Behaviour); 7] = [
        ("timed out", 1, hang),
        ("timed out", 1, |it| for_ever(it, b"HTTP/1.1 200 OK\r\nX: ", b"x", 20)),
        ("timed out", 1, |it| for_ever(it, &plausible(), b"x", 20)),
        ("timed out", 1, |it| for_ever(it, &plausible(), &[0; 64 << 10], 10)),
        ("", 3, |it| for_ever(it, OK, &[7; 4096], 0)),
        ("", 3, |it| {
            it.write_all(
                format!("HTTP/1.1 500 {TOKEN}\r\nServer: clstash\r\n\r\n{TOKEN}").as_bytes(),
            )
        }),
        ("", 3, |it| it.write_all(format!("{TOKEN}\r\n\r\n").as_bytes())),
    ];
    let sandbox = Sandbox::new().env("CLSTASH_TOKEN", TOKEN);
    sandbox.process(|| {
        let (context, text) = (context(), source("", "2"));
        for (number, (said, most, behave)) in faults.into_iter().enumerate() {
            let server = mock(behave);
            let started = Instant::now();
            let mut config = clstash::Config::from_env().unwrap();
            config.remote = Some(server.url.as_str().into());
            config.remote_timeout = Duration::from_millis(300);
            config.mode = clstash::Mode::ReadOnly;
            let build = || {
                let built = Cache::new(config.clone())
                    .unwrap()
                    .program(&context)
                    .source(&text)
                    .build()
                    .unwrap();
                assert_eq!(
                    launch(&context, context.default_device(), &built.kernel("k").unwrap()),
                    2
                );
                built.outcome().clone()
            };
            let outcomes = [(); 5].map(|()| build());
            // Each cache asks for the profile beside its first entry.
            assert!(server.count() <= 2 * (most + pauses_since(started)), "fault {number}");
            assert!(
                matches!(outcomes[4], Outcome::Miss(MissReason::Unavailable(_))),
                "{outcomes:?}"
            );
            assert_has(&outcomes[4].to_string(), said);
            assert!(!format!("{outcomes:?}").contains(TOKEN));
        }
    });
}

/// A cache that only asks `server`. The fake driver makes its builds take no time.
fn asking(server: &Mock, timeout: Duration) -> Cache {
    let mut config = clstash::Config::default();
    config.dir = None;
    config.mode = clstash::Mode::ReadOnly;
    config.remote = Some(server.url.as_str().into());
    config.remote_timeout = timeout;
    Cache::new(config).unwrap()
}

#[test]
fn a_failed_remote_is_asked_again_after_a_pause() {
    let server = Mock::answering(|asked| match asked.number {
        0..3 => reply("503 Restarting", ""),
        _ => reply("404 Not Found", ""),
    });
    let cache = asking(&server, Duration::from_millis(300));
    let started = Instant::now();
    wait_until("the remote answers", || {
        Fake::padded(0).build(&cache, "k") == Outcome::Miss(MissReason::Absent)
    });
    assert!(pauses_since(started) >= 1);
}

#[test]
fn a_distant_remote_is_asked_however_long_its_answers_take_in_all() {
    let server = Mock::answering(|_| {
        sleep(Duration::from_secs(1));
        reply("404 Not Found", "")
    });
    let cache = asking(&server, Duration::from_secs(3));
    for _ in 0..6 {
        assert_eq!(Fake::padded(0).build(&cache, "k"), Outcome::Miss(MissReason::Absent));
    }
    assert_eq!(server.count(), 6);
}

#[test]
fn the_workers_of_warm_do_not_each_wait_for_a_dead_remote() {
    let sandbox = Sandbox::new();
    let server = mock(hang);
    (0..3).for_each(|number| {
        drop(sandbox.write(format!("k/{number}.cl"), source("", &number.to_string())))
    });
    let node = sandbox
        .node("node")
        .env("CLSTASH_REMOTE", &server.url)
        .env("CLSTASH_REMOTE_TIMEOUT", "300ms");
    let ran = node.clstash("cache warm k --jobs 1 --json").ok();
    assert_eq!((ran.counts(), server.count()), ([0, 3, 0, 0], 1));
    assert_eq!(ran.stderr.matches("timed out").count(), 1, "{ran:?}");
}

#[test]
fn a_large_entry_may_take_longer_than_the_timeout_while_it_flows() {
    let sandbox = Sandbox::new();
    let text = source("", "8");
    sandbox.node("ci").app(&text).ok();
    let small = sandbox.node("ci").objects().into_values().next().unwrap();
    let small = clstash::testing::object::entry::Entry::open(small.id.key, small.bytes).unwrap();
    let mut artifact = small.artifact().unwrap();
    artifact.fallback = vec![0; 32 << 20];
    let large = clstash::testing::object::entry::Entry::new(small.meta(), &artifact).unwrap();
    let server = mock(move |stream| {
        stream.write_all(OK)?;
        large.bytes().chunks(1 << 20).try_for_each(|chunk| {
            sleep(Duration::from_millis(120));
            stream.write_all(chunk)
        })
    });
    let node =
        sandbox.node("node").env("CLSTASH_REMOTE", server.url).env("CLSTASH_REMOTE_TIMEOUT", "3s");
    assert_eq!(node.app(&text).ok().reply().outcome, Outcome::Hit(Tier::Remote));
}

#[test]
fn asking_a_remote_leaves_no_thread() {
    let sandbox = Sandbox::new();
    let server = mock(|it| it.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n"));
    let sandbox = sandbox.env("CLSTASH_REMOTE", server.url.replace("127.0.0.1", "localhost"));
    sandbox.process(|| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let remote = Remote::new(&clstash::Config::from_env().unwrap());
        let wait = Duration::from_secs(60);
        let pace = Pace { wait, bytes_per_second: 1, at_most: wait };
        let remote = remote.unwrap().unwrap();
        assert_eq!(remote.at(pace).get(entry("a", 1).id).unwrap(), None);
        wait_until("the lookup's thread has left the table", || threads() == before);
    });
}

#[test]
fn a_listing_without_end_is_an_error() {
    let sandbox = Sandbox::new();
    let server = mock(|it| it.write_all(&[OK, br#"{"objects": [], "next": "again"}"#].concat()));
    let ran = sandbox.node("node").env("CLSTASH_REMOTE", server.url).clstash("cache pull").exits(1);
    assert_has(&ran.stderr, "its listing has no end");
}

#[test]
fn an_answer_is_read_however_it_is_framed() {
    let sandbox = Sandbox::new();
    let object = entry("a", 100_000);
    let (first, rest) = object.bytes.split_at(70_000);
    let chunk =
        |bytes: &[u8]| [format!("{:x};n=1\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat();
    let chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n";
    let sized = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", object.bytes.len());
    let hints = b"HTTP/1.1 103 Early Hints\r\n\r\n";
    let cases = [
        ([chunked, &chunk(first)[..], &chunk(rest), b"0\r\nTrailer: 1\r\n\r\n"].concat(), None),
        ([hints, sized.as_bytes(), &object.bytes].concat(), None),
        ([b"HTTP/1.0 200 OK\r\n\r\n", &object.bytes[..]].concat(), None),
        ([sized.as_bytes(), first].concat(), Some("its answer broke off")),
        ([chunked, &chunk(first)[..]].concat(), Some("it closed the connection")),
        ([chunked, &b"zz\r\n"[..]].concat(), Some("not valid HTTP")),
        (hints.repeat(100), Some("not valid HTTP")),
    ];
    for (answer, problem) in cases {
        // It hangs up without saying so, which makes each second read begin on a dead connection.
        let server = Mock::answering(move |_| answer.clone());
        let mut config = sandbox.cache().config().clone();
        config.remote = Some(server.url.as_str().into());
        let remote = Remote::new(&config).unwrap().unwrap();
        let wait = Duration::from_secs(60);
        let store = remote.at(Pace { wait, bytes_per_second: 1, at_most: wait });
        for _ in 0..2 {
            match problem {
                None => assert!(store.get(object.id).unwrap().unwrap() == object.bytes),
                Some(problem) => {
                    assert_has(&store.get(object.id).unwrap_err().to_string(), problem)
                }
            }
        }
    }
}
