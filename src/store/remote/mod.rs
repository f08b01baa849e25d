//! The `http(s)://` and `s3://` stores. Each holds `v1/entries/KEY`, and so for every kind.

mod aws;
mod client;
mod connection;
mod pace;
mod paced;
mod proxy;
mod s3;
mod socket;
mod tls;
mod web;

use std::fmt;
use std::time::Duration;

pub use pace::Pace;
pub use paced::Paced;
pub use tls::cryptography;
use url::Url;
pub use web::is_token;

use self::client::{Client, HttpRequest, HttpResponse, Method};
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::config::Config;
use crate::object::{Kind, ObjectId};

/// One page of a listing.
#[derive(Default)]
struct Page {
    /// Keys, and sizes or 0 where the server gives none.
    objects: Vec<(Key, u64)>,
    /// What asks for the next page, if there is one.
    next: Option<String>,
}

/// What a request is for.
#[derive(Clone, Copy)]
enum Resource<'a> {
    Object(Method, ObjectId),
    /// A listing's first page, or the one that [`Page::next`] names.
    Page(Kind, Option<&'a str>),
    /// A listing that has no object but this one.
    ListingOf(ObjectId),
}

/// How one kind of server is asked.
trait Dialect: Send + Sync {
    /// Where requests go.
    fn server(&self) -> Url;

    /// Signing a request may mean fetching keys, which keeps to `pace`.
    fn request(&self, resource: Resource, pace: Pace) -> Result<HttpRequest, String>;

    fn parse_page(&self, kind: Kind, body: &str) -> Option<Page>;

    /// Whether `response` says that what was asked for is not there, in a store that is.
    fn is_absent(&self, response: &HttpResponse) -> bool;

    /// Whether the next request would first fetch keys to sign with.
    fn has_to_fetch_keys(&self) -> bool {
        false
    }

    /// Learns what it can from a refusal. Says whether the request may succeed if it is made anew.
    fn adapt_to(&self, _: &HttpResponse) -> bool {
        false
    }

    /// What `response` gives as its reason, and what to do about it. Never a secret.
    fn explain(&self, response: &HttpResponse) -> Option<String>;
}

/// A store on another machine. Nothing is sent until it is used.
pub struct Remote {
    /// The URL, without credentials.
    name: String,
    dialect: Box<dyn Dialect>,
    client: Client,
}

impl Remote {
    /// The remote that `config` names, if any.
    pub fn new(config: &Config) -> Result<Option<Self>> {
        let Some(text) = &config.remote else { return Ok(None) };
        // The text may hold a password, so no error quotes it.
        let invalid = |problem: &dyn fmt::Display| {
            let forms = "write it like https://HOST/PATH or s3://BUCKET/PREFIX";
            Error::invalid("CLSTASH_REMOTE", format!("{problem}; {forms}"))
        };
        let url = Url::parse(text.expose()).map_err(|why| invalid(&why))?;
        let mut ca_file = config.ca_file.clone();
        let dialect: Box<dyn Dialect> = match url.scheme() {
            "http" | "https" => Box::new(web::WebServer::new(&url, config.token.as_ref())?),
            "s3" if url.has_host() => {
                let aws = aws::AwsSettings::from_env(ca_file)?;
                ca_file = aws.ca_file.clone();
                Box::new(s3::S3::new(&url, aws)?)
            }
            _ => return Err(invalid(&"it is not the URL of a store")),
        };
        let client = Client::new(&dialect.server(), ca_file.as_deref())?;
        let host = &url[url::Position::BeforeHost..url::Position::AfterPath];
        let name = format!("{}://{}", url.scheme(), host.trim_end_matches('/'));
        Ok(Some(Self { name, dialect, client }))
    }

    /// Whether the next request would first fetch keys to sign with. Several at once would each do so.
    pub fn has_to_fetch_keys(&self) -> bool {
        self.dialect.has_to_fetch_keys()
    }

    /// As [`Paced::check`], with the time that a build gives it.
    pub fn check(&self, timeout: Duration) -> Result<Option<String>> {
        self.at(Pace::fixed(timeout)).check()
    }

    /// The store, with each exchange held to `pace`.
    pub fn at(&self, pace: Pace) -> Paced<'_> {
        Paced::new(self, pace)
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
