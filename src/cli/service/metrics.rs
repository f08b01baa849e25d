//! What `/metrics` reports, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hyper::{Method, StatusCode};

use crate::base::sync::locked;
use crate::base::units::Size;
use crate::object::Kind;
use crate::store::Totals;

#[derive(Default)]
pub(super) struct Count(AtomicU64);

impl Count {
    pub fn add(&self, number: usize) {
        self.0.fetch_add(number as u64, Relaxed);
    }

    pub fn subtract(&self, number: usize) {
        self.0.fetch_sub(number as u64, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Metrics {
    requests: Mutex<BTreeMap<(&'static str, u16), u64>>,
    pub hits: Count,
    pub misses: Count,
    pub sent: Count,
    pub received: Count,
    pub connections: Count,
    pub refused_connections: Count,
}

impl Metrics {
    pub fn request(&self, method: &Method, status: StatusCode) {
        // A client must not be able to make up labels.
        let method = ["GET", "HEAD", "PUT"].into_iter().find(|it| method == it).unwrap_or("other");
        let mut requests = locked(&self.requests);
        *requests.entry((method, status.as_u16())).or_default() += 1;
    }

    pub fn render(&self, totals: &Totals, limit: Size) -> String {
        let mut text = String::new();
        let mut family = |name: &str, help: &str, samples: Vec<(String, u64)>| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(text, "# HELP clstash_{name} {help}\n# TYPE clstash_{name} {kind}");
            for (labels, value) in samples {
                let _ = writeln!(text, "clstash_{name}{labels} {value}");
            }
        };
        let requests = locked(&self.requests).clone();
        let requests = requests.into_iter().map(|((method, code), count)| {
            (format!("{{method=\"{method}\",code=\"{code}\"}}"), count)
        });
        family("requests_total", "Requests answered.", requests.collect());
        let kinds = Kind::ALL.map(|kind| {
            let count = totals.objects.get(&kind).copied().unwrap_or(0);
            (format!("{{kind=\"{}\"}}", kind.directory()), count)
        });
        family("objects", "Objects in the store.", kinds.into());
        let now = |count: &Count| count.0.load(Relaxed);
        for (name, help, value) in [
            ("hits_total", "Reads of an object that was there.", now(&self.hits)),
            ("misses_total", "Reads of an object that was not.", now(&self.misses)),
            ("sent_bytes_total", "Bytes of objects served.", now(&self.sent)),
            ("received_bytes_total", "Bytes of objects stored.", now(&self.received)),
            ("connections", "Open connections.", now(&self.connections)),
            (
                "refused_connections_total",
                "Connections past the limit.",
                now(&self.refused_connections),
            ),
            ("stored_bytes", "Bytes of objects in the store.", totals.bytes),
            ("max_size_bytes", "The store's size limit.", limit.0),
        ] {
            family(name, help, vec![(String::new(), value)]);
        }
        text
    }
}
