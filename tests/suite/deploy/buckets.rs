//! What object stores do beyond storing: regions, throttling, and ways of saying no.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use clstash::testing::object::signing::Trust;
use clstash::{Cache, Config, MissReason, Outcome};
use serde_json::Value;

use super::mock::{Mock, reply, s3_error};
use super::objects::{Node, Object, entry};
use super::remotes::{in_bucket, of};
use super::servers::Server;
use crate::common::app::source;
use crate::common::fake::Fake;
use crate::common::{Run, Sandbox, assert_has};

const PULL: &str = "cache pull --device all --binaries-only --json";

fn client<'a>(sandbox: &'a Sandbox, bucket: &Mock) -> Node<'a> {
    let node = of(sandbox.node("node"), "s3://fleet").env("AWS_ENDPOINT_URL", &bucket.url);
    node.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret")
}

/// One page in the form of Google Cloud Storage's XML interface.
fn google_listing(object: Option<&Object>, next: Option<&str>) -> Vec<u8> {
    let more = match next {
        Some(token) => format!(
            "<NextContinuationToken>{token}</NextContinuationToken><IsTruncated>true</IsTruncated>"
        ),
        None => "<IsTruncated>false</IsTruncated>".to_owned(),
    };
    let contents = object.map_or(String::new(), |object| {
        format!(
            "<Contents><Key>v1/{}</Key>\
             <Generation>1700000000000000</Generation><MetaGeneration>1</MetaGeneration>\
             <LastModified>2024-01-02T03:04:05.678Z</LastModified><ETag>\"00\"</ETag>\
             <Size>{}</Size></Contents>",
            object.id,
            object.bytes.len()
        )
    });
    let xml = format!(
        "<?xml version='1.0' encoding='UTF-8'?>\
         <ListBucketResult xmlns='http://doc.s3.amazonaws.com/2006-03-01'><Name>fleet</Name>\
         <Prefix>v1/entries/</Prefix><KeyCount>1</KeyCount>{more}{contents}</ListBucketResult>"
    );
    reply("200 OK", xml)
}

#[test]
fn googles_listings_are_read_and_a_throttled_page_is_asked_for_again() {
    let sandbox = Sandbox::new();
    let [first, second] = ["first", "second"].map(|name| entry(name, 10));
    let bucket = Mock::answering(move |asked| match asked.number {
        0 => google_listing(Some(&first), Some("page2")),
        1 => s3_error("503 Slow Down\r\nRetry-After: 2", "SlowDown"),
        _ if asked.line.contains("continuation-token=page2") => google_listing(Some(&second), None),
        _ if asked.line.contains("list-type") => google_listing(None, None),
        _ if asked.line.contains(&first.path()) => reply("200 OK", &first.bytes),
        _ => reply("200 OK", &second.bytes),
    });
    let started = Instant::now();
    assert_eq!(client(&sandbox, &bucket).clstash(PULL).ok().moved(), [2, 0, 0, 0]);
    assert!(started.elapsed() >= Duration::from_secs(2), "Retry-After is kept to");
    assert_eq!(bucket.count(), 7, "three for pages of entries, two of extras, two for objects");
}

#[test]
fn only_a_failure_that_may_pass_is_tried_again() {
    let sandbox = Sandbox::new();
    for (status, tries) in [("500 Oops", 3), ("429 Busy\r\nRetry-After: 9999", 1), ("403 No", 1)] {
        let bucket = Mock::answering(move |_| s3_error(status, "Whatever"));
        assert_has(&client(&sandbox, &bucket).clstash(PULL).exits(1).stderr, &status[..3]);
        assert_eq!(bucket.count(), tries, "{status}");
    }
}

#[test]
fn a_denied_key_is_a_miss_unless_it_was_listed() {
    let sandbox = Sandbox::new();
    let text = source("", "3");
    let bucket = Mock::answering(|asked| match asked.line.as_str() {
        line if line.contains("list-type")
            && line.contains(&entry("new", 10).id.key.to_string()) =>
        {
            google_listing(None, None)
        }
        line if line.contains("list-type") => google_listing(Some(&entry("listed", 10)), None),
        line if line.starts_with("PUT") => reply("200 OK", ""),
        _ => s3_error("403 Forbidden", "AccessDenied"),
    });
    let node = client(&sandbox, &bucket);
    // A bucket may also be reached as a plain web server.
    for node in [node.clone(), of(node.clone(), &bucket.url)] {
        let reply = node.env("CLSTASH_MODE", "read-only").app(&text).ok().reply();
        assert_eq!(reply.outcome, Outcome::Miss(MissReason::Absent));
    }
    assert_has(&node.clstash(PULL).exits(1).stderr, "s3:GetObject");
    assert_eq!(doctor(&node)["status"], "failed");
    assert_eq!(node.put([&entry("new", 10)]).clstash("cache push --json").ok().moved()[0], 1);
    // What can't be read may be the better copy.
    let unseen = node.put([&entry("listed", 20)]).clstash("cache push").exits(1);
    assert_has(&unseen.stderr, "s3:GetObject");

    let wrong_keys = Mock::answering(|_| s3_error("403 Forbidden", "SignatureDoesNotMatch"));
    let outcome = client(&sandbox, &wrong_keys).app(&text).ok().reply().outcome;
    assert_has(&outcome.to_string(), "SignatureDoesNotMatch");
}

/// What `doctor` says of the remote. It is shown no driver, so that it builds nothing.
fn doctor(node: &Node) -> Value {
    let report = node.env("OCL_ICD_VENDORS", "none").clstash("doctor --json").exits(1).json();
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == "remote").unwrap().clone()
}

#[test]
fn doctor_and_explain_say_when_a_bucket_lets_nothing_be_read() {
    let sandbox = Sandbox::new();
    Fake::default().build(&Cache::open(sandbox.path("node")).unwrap(), "missed");
    for (status, code, verdict) in [
        ("404 Not Found", "NoSuchKey", "ok"),
        ("403 Forbidden", "AccessDenied", "warning"),
        ("400 Bad Request", "ExpiredToken", "failed"),
    ] {
        let bucket = Mock::answering(move |_| s3_error(status, code));
        let node = client(&sandbox, &bucket);
        let check = doctor(&node);
        assert_eq!(check["status"], verdict);
        for said in [check["detail"].to_string(), node.clstash("explain").ok().stdout] {
            assert_eq!(said.contains(code), verdict != "ok", "{said}");
        }
    }
}

#[test]
fn a_read_that_failed_is_not_taken_for_absence_before_a_write() {
    let sandbox = Sandbox::new();
    let object = entry("a", 1000);
    sandbox.clstash(["keygen", "key"]).ok();
    let mut signing = Config::default();
    signing.signing_key = Some(sandbox.path("key"));
    let signed = Trust::new(&signing).unwrap().release(object.id, object.bytes.clone(), false);
    let cut_short = [b"HTTP/1.1 200 OK\r\n\r\n", &signed.unwrap()[..500]].concat();

    for (answer, why) in
        [(s3_error("403 No", "AccessDenied"), "s3:ListBucket"), (cut_short, "stays")]
    {
        let writes = Arc::new(AtomicUsize::new(0));
        let counter = writes.clone();
        let bucket = Mock::answering(move |asked| {
            if !asked.line.starts_with("PUT") {
                return answer.clone();
            }
            counter.fetch_add(1, Ordering::SeqCst);
            reply("200 OK", "")
        });
        let node = client(&sandbox, &bucket);
        for node in [node.clone(), of(node, &bucket.url)] {
            node.put([&object]).clstash("cache push").exits(1);
        }
        assert_has(&client(&sandbox, &bucket).clstash("cache push").exits(1).stderr, why);
        assert_eq!(writes.load(Ordering::SeqCst), 0);
    }
}

#[test]
fn a_wrong_region_is_corrected() {
    let sandbox = Sandbox::new();
    let minio = Server::minio_with(&sandbox, "fleet", &[("MINIO_SITE_REGION", "eu-west-3")]);
    let ci = in_bucket(sandbox.node("ci"), &minio, "s3://fleet").env("CLSTASH_LOG", "info");
    let pushed = ci.put([&entry("a", 10)]).clstash("cache push --json").ok();
    assert_eq!(pushed.moved(), [1, 0, 0, 0]);
    assert_eq!(pushed.stderr.matches("AWS_REGION=eu-west-3").count(), 1, "{pushed:?}");
}

#[test]
fn an_endpoint_in_the_wrong_region_is_named_with_its_remedy() {
    let sandbox = Sandbox::new();
    for (region, remedy) in
        [("eu-west-3", "is in eu-west-3; set"), ("a.b/", "set AWS_REGION to the")]
    {
        let status = format!("301 Moved\r\nx-amz-bucket-region: {region}");
        let bucket = Mock::answering(move |_| s3_error(&status, "PermanentRedirect"));
        assert_has(&client(&sandbox, &bucket).clstash(PULL).exits(1).stderr, remedy);
        assert!(bucket.count() <= 2);
    }
}
