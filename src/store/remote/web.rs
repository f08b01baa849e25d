//! `clstash serve`, or any server that takes GET and PUT.

use http::StatusCode;
use serde::Deserialize;
use url::Url;

use super::client::{HttpRequest, HttpResponse, Method, basic_credentials};
use super::connection::header;
use super::{Dialect, Pace, Page, Resource};
use crate::base::error::{Error, Result};
use crate::config::Secret;
use crate::object::Kind;

pub(super) struct WebServer {
    /// Without credentials, but with any query, which is sent with each request.
    base: Url,
    authorization: Option<Secret>,
}

/// The service's listing, or nginx's with `autoindex_format json`.
#[derive(Deserialize)]
#[serde(untagged)]
enum Listing {
    Nginx(Vec<ListingRow>),
    Service { objects: Vec<ListingRow>, next: Option<String> },
}

#[derive(Deserialize)]
struct ListingRow {
    #[serde(alias = "name")]
    key: String,
    #[serde(default)]
    size: u64,
}

/// Whether a header can carry `text` as a bearer token.
pub fn is_token(text: &str) -> bool {
    !text.trim().is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

impl WebServer {
    pub fn new(base: &Url, token: Option<&Secret>) -> Result<Self> {
        if token.is_some_and(|it| !is_token(it.expose())) {
            return Err(Error::invalid(
                "CLSTASH_TOKEN",
                "it must be printable ASCII, and not blank",
            ));
        }
        let bearer = token.map(|token| format!("Bearer {}", token.expose()));
        let authorization = basic_credentials(base).or(bearer);
        let mut base = base.clone();
        base.set_fragment(None);
        let _ = base.set_password(None).and(base.set_username(""));
        Ok(Self { base, authorization: authorization.map(Secret::from) })
    }
}

impl Dialect for WebServer {
    fn server(&self) -> Url {
        self.base.clone()
    }

    fn request(&self, resource: Resource, _: Pace) -> Result<HttpRequest, String> {
        let (method, path) = match resource {
            Resource::Object(method, id) => (method, id.to_string()),
            Resource::Page(kind, _) => (Method::Document, format!("{}/", kind.directory())),
            Resource::ListingOf(_) => return Err("only S3 can list one object".to_owned()),
        };
        let mut url = self.base.clone();
        url.set_path(&format!("{}/v1/{path}", self.base.path().trim_end_matches('/')));
        if let Resource::Page(_, Some(after)) = resource {
            url.query_pairs_mut().append_pair("after", after);
        }
        let request = HttpRequest::new(method, url);
        Ok(match &self.authorization {
            Some(value) => request.header("authorization", value.clone()),
            None => request,
        })
    }

    fn parse_page(&self, _: Kind, body: &str) -> Option<Page> {
        let (lines, next) = match serde_json::from_str(body) {
            Ok(Listing::Service { objects, next }) => (objects, next),
            Ok(Listing::Nginx(lines)) => (lines, None),
            Err(_) => return parse_index(body),
        };
        let objects = lines.iter().filter_map(|line| Some((line.key.parse().ok()?, line.size)));
        Some(Page { objects: objects.collect(), next })
    }

    fn is_absent(&self, response: &HttpResponse) -> bool {
        response.status() == StatusCode::NOT_FOUND
    }

    fn explain(&self, response: &HttpResponse) -> Option<String> {
        // Other servers' error pages may quote the request, credentials and all.
        let own = header(response, "server") == Some("clstash");
        let text = String::from_utf8_lossy(response.body());
        let credentials = self.authorization.as_ref().and_then(|it| it.expose().split_once(' '));
        let secrets = [credentials.map(|(_scheme, secret)| secret), self.base.query()];
        if own && !secrets.iter().flatten().any(|secret| text.contains(secret)) {
            return Some(text.chars().filter(|it| !it.is_control()).take(300).collect());
        }
        let advice = match response.status().as_u16() {
            300..=399 => "redirects are not followed; give the final URL",
            401 => "check CLSTASH_TOKEN, or the URL's password",
            403 => "check CLSTASH_TOKEN; to be listed, nginx needs `autoindex on`",
            405 => "to be written to, nginx needs `dav_methods PUT`",
            413 => "raise the server's limit; in nginx, `client_max_body_size`",
            _ => return None,
        };
        Some(advice.to_owned())
    }
}

/// The keys that a stock server's HTML directory page links to.
fn parse_index(html: &str) -> Option<Page> {
    let links = html.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next());
    let keys = links.filter_map(|link| link.rsplit('/').next()?.parse().ok());
    let objects: Vec<_> = keys.map(|key| (key, 0)).collect();
    let is_index = ["Index of", "Directory listing"].iter().any(|title| html.contains(title));
    (is_index || !objects.is_empty()).then_some(Page { objects, next: None })
}
