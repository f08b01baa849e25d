//! Remotes that are dead, slow or lying. What they cost is counted in requests, not in seconds.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, sleep};
use std::time::Duration;

use clstash::{Cache, MissReason, Outcome, Tier};

use super::objects::entry;
use crate::common::app::{context, launch, source};
use crate::common::{Run, Sandbox, assert_has};

const TOKEN: &str = "hunter2";
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";

/// A server that reads a request's head, counts it, and then does as `behave` does.
fn mock(
    behave: impl Fn(&mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (requests, behave) = (Arc::new(AtomicUsize::new(0)), Arc::new(behave));
    let counter = requests.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            counter.fetch_add(1, SeqCst);
            let behave = behave.clone();
            thread::spawn(move || {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                behave(&mut stream)
            });
        }
    });
    (url, requests)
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

/// The head of a response, and the start of an object that claims to be 500 MiB long.
fn plausible() -> Vec<u8> {
    [OK, b"clstash\0\x01\0", &(500_u64 << 20).to_le_bytes()].concat()
}

#[test]
fn a_faulty_remote_is_given_up_on_by_the_whole_process() {
    type Behaviour = fn(&mut TcpStream) -> io::Result<()>;
    let faults: [(&str, usize, Behaviour); 8] = [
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
        ("", 2, |it| {
            sleep(Duration::from_millis(200));
            it.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n")
        }),
    ];
    let sandbox = Sandbox::new().env("CLSTASH_TOKEN", TOKEN);
    sandbox.process(|| {
        let (context, text) = (context(), source("", "2"));
        for (number, (said, most, behave)) in faults.into_iter().enumerate() {
            let (url, requests) = mock(behave);
            let mut config = clstash::Config::from_env().unwrap();
            (config.remote, config.remote_timeout) = (Some(url.into()), Duration::from_millis(300));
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
            assert!(requests.load(SeqCst) <= most, "fault {number}: {requests:?}");
            assert!(
                matches!(outcomes[4], Outcome::Miss(MissReason::Unavailable(_))),
                "{outcomes:?}"
            );
            assert_has(&outcomes[4].to_string(), said);
            assert!(!format!("{outcomes:?}").contains(TOKEN));
        }
    });
}

#[test]
fn the_workers_of_warm_do_not_each_wait_for_a_dead_remote() {
    let sandbox = Sandbox::new();
    let (url, requests) = mock(hang);
    (0..3).for_each(|number| {
        drop(sandbox.write(format!("k/{number}.cl"), source("", &number.to_string())))
    });
    let node =
        sandbox.node("node").env("CLSTASH_REMOTE", url).env("CLSTASH_REMOTE_TIMEOUT", "300ms");
    let ran = node.clstash("cache warm k --jobs 1 --json").ok();
    assert_eq!((ran.counts(), requests.load(SeqCst)), ([0, 3, 0, 0], 1));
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
    let (url, _) = mock(move |stream| {
        stream.write_all(OK)?;
        large.bytes().chunks(1 << 20).try_for_each(|chunk| {
            sleep(Duration::from_millis(120));
            stream.write_all(chunk)
        })
    });
    let node = sandbox.node("node").env("CLSTASH_REMOTE", url).env("CLSTASH_REMOTE_TIMEOUT", "3s");
    assert_eq!(node.app(&text).ok().reply().outcome, Outcome::Hit(Tier::Remote));
}

#[test]
fn asking_a_remote_leaves_no_thread() {
    let sandbox = Sandbox::new();
    let server = mock(|it| it.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n"));
    let sandbox = sandbox.env("CLSTASH_REMOTE", server.0.replace("127.0.0.1", "localhost"));
    sandbox.process(|| {
        use clstash::testing::store::Store;
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let remote =
            clstash::testing::store::remote::Remote::new(&clstash::Config::from_env().unwrap());
        let wait = Duration::from_secs(60);
        let pace =
            clstash::testing::store::remote::Pace { wait, bytes_per_second: 1, at_most: wait };
        let remote = remote.unwrap().unwrap();
        assert_eq!(remote.at(pace).get(entry("a", 1).id).unwrap(), None);
        crate::common::wait_until("the lookup's thread has left the table", || threads() == before);
    });
}

#[test]
fn a_listing_without_end_is_an_error() {
    let sandbox = Sandbox::new();
    let (url, _) = mock(|it| it.write_all(&[OK, br#"{"objects": [], "next": "again"}"#].concat()));
    let ran = sandbox.node("node").env("CLSTASH_REMOTE", url).clstash("cache pull").exits(1);
    assert_has(&ran.stderr, "its listing has no end");
}
