//! What `/metrics` reports, in Prometheus's text format.

use std::collections::BTreeMap;

use hyper::{Method, StatusCode};

use crate::base::units::Size;
use crate::object::Kind;
use crate::store::StoreUsage;

#[derive(Default)]
pub(super) struct Metrics {
    requests: BTreeMap<(&'static str, u16), u64>,
    pub hits: u64,
    pub misses: u64,
    pub sent: u64,
    pub received: u64,
    pub connections: u64,
    pub refused_connections: u64,
}

impl Metrics {
    pub fn count_request(&mut self, method: &Method, status: StatusCode) {
        // A client must not be able to make up labels.
        let method = ["GET", "HEAD", "PUT"].into_iter().find(|it| method == it).unwrap_or("other");
        *self.requests.entry((method, status.as_u16())).or_default() += 1;
    }

    pub fn render(&self, usage: &StoreUsage, limit: Size) -> String {
        let mut text = heading("requests_total", "Requests answered.");
        for ((method, code), count) in &self.requests {
            text +=
                &format!("clstash_requests_total{{method=\"{method}\",code=\"{code}\"}} {count}\n");
        }
        text += &heading("objects", "Objects in the store.");
        for kind in Kind::ALL {
            let count = usage.objects.get(&kind).unwrap_or(&0);
            text += &format!("clstash_objects{{kind=\"{}\"}} {count}\n", kind.directory());
        }
        for (name, help, value) in [
            ("hits_total", "Reads of an object that was there.", self.hits),
            ("misses_total", "Reads of an object that was not.", self.misses),
            ("sent_bytes_total", "Bytes of objects served.", self.sent),
            ("received_bytes_total", "Bytes of objects stored.", self.received),
            ("connections", "Open connections.", self.connections),
            ("refused_connections_total", "Connections past the limit.", self.refused_connections),
            ("stored_bytes", "Bytes of objects in the store.", usage.bytes),
            ("max_size_bytes", "The store's size limit.", limit.0),
        ] {
            text += &heading(name, help);
            text += &format!("clstash_{name} {value}\n");
        }
        text
    }
}

fn heading(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP clstash_{name} {help}\n# TYPE clstash_{name} {kind}\n")
}
