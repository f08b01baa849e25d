//! Any S3-compatible object store.

use std::sync::Mutex;
use std::time::Duration;

use http::StatusCode;
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, S3Action, UrlStyle};
use url::Url;

use super::aws::{self, Credentials, error_code};
use super::client::{HttpRequest, HttpResponse, Method};
use super::connection::header;
use super::{Dialect, Pace, Page, Resource};
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::sync::locked;
use crate::object::Kind;

/// How long a request's signature holds. It allows for a clock that is somewhat behind.
const VALID_FOR: Duration = Duration::from_secs(900);

/// rusty-s3 reads listings in the first of these XML namespaces only.
const AWS_NAMESPACE: &str = "http://s3.amazonaws.com/doc/2006-03-01/";
const GOOGLE_NAMESPACE: &str = "http://doc.s3.amazonaws.com/2006-03-01";

pub(super) struct S3 {
    address: BucketAddress,
    /// Replaced if the server says that it is in another region.
    bucket: Mutex<Bucket>,
    /// Ends in `v1/`.
    prefix: String,
    credentials: Credentials,
}

/// All that says where a bucket is, but for its region.
struct BucketAddress {
    name: String,
    endpoint: Option<String>,
    style: UrlStyle,
}

impl BucketAddress {
    fn bucket_in(&self, region: &str) -> Option<Bucket> {
        let endpoint = self.endpoint.clone().unwrap_or_else(|| aws::public_endpoint("s3", region));
        Bucket::new(endpoint.parse().ok()?, self.style, self.name.clone(), region.to_owned()).ok()
    }
}

impl S3 {
    pub fn new(url: &Url, aws: aws::AwsSettings) -> Result<Self> {
        let name = url.host_str().unwrap_or_default().to_owned();
        if !url.username().is_empty() || url.port().is_some() || url.query().is_some() {
            let problem = "an s3:// URL has a bucket and a prefix only; the rest goes in \
                           AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            return Err(Error::invalid("CLSTASH_REMOTE", problem));
        }
        // A name with dots doesn't match AWS's wildcard certificate.
        let by_path = aws.endpoint.is_some() || name.contains('.');
        let style = match aws.virtual_hosts.unwrap_or(!by_path) {
            true => UrlStyle::VirtualHost,
            false => UrlStyle::Path,
        };
        let address = BucketAddress { name, endpoint: aws.endpoint, style };
        let bucket = address.bucket_in(&aws.region).ok_or_else(|| {
            let problem = "with the region and the bucket, it makes no http(s):// URL";
            Error::invalid("AWS_ENDPOINT_URL", problem)
        })?;
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        let prefix = format!("{}/v1/", path.trim_matches('/')).trim_start_matches('/').to_owned();
        Ok(Self { address, bucket: Mutex::new(bucket), prefix, credentials: aws.credentials })
    }

    fn bucket(&self) -> Bucket {
        locked(&self.bucket).clone()
    }

    fn directory(&self, kind: Kind) -> String {
        format!("{}{}/", self.prefix, kind.directory())
    }
}

/// Whether `response` is how S3 hides from those who may not list a bucket that a key is not there.
pub(super) fn is_access_denied(response: &HttpResponse) -> bool {
    response.status() == StatusCode::FORBIDDEN
        && error_code(response.body()) == Some("AccessDenied")
}

/// The bucket's region, if `response` turns a request away for being meant for another.
fn right_region(response: &HttpResponse) -> Option<&str> {
    const CODES: [&str; 3] = [
        "AuthorizationHeaderMalformed",
        "AuthorizationQueryParametersError",
        "IllegalLocationConstraintException",
    ];
    let has_code = error_code(response.body()).is_some_and(|code| CODES.contains(&code));
    if !has_code && !response.status().is_redirection() {
        return None;
    }
    let named =
        header(response, "x-amz-bucket-region").or_else(|| aws::element(response.body(), "Region"));
    // It becomes part of a host's name.
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    named.filter(|region| (1..40).contains(&region.len()) && region.bytes().all(is_plain))
}

impl Dialect for S3 {
    fn server(&self) -> Url {
        self.bucket().base_url().clone()
    }

    fn request(&self, resource: Resource, pace: Pace) -> Result<HttpRequest, String> {
        let keys = self.credentials.keys(pace)?;
        let bucket = self.bucket();
        let list = |prefix: String, from: Option<&str>| {
            let mut action = bucket.list_objects_v2(keys.as_ref());
            action.with_prefix(prefix);
            if let Some(from) = from {
                action.with_continuation_token(from.to_owned());
            }
            HttpRequest::new(Method::Document, action.sign(VALID_FOR))
        };
        Ok(match resource {
            Resource::Object(method, id) => {
                let name = format!("{}{id}", self.prefix);
                let url = match method {
                    Method::Put => bucket.put_object(keys.as_ref(), &name).sign(VALID_FOR),
                    _ => bucket.get_object(keys.as_ref(), &name).sign(VALID_FOR),
                };
                HttpRequest::new(method, url)
            }
            Resource::Page(kind, from) => list(self.directory(kind), from),
            Resource::ListingOf(id) => list(format!("{}{id}", self.prefix), None),
        })
    }

    fn parse_page(&self, kind: Kind, body: &str) -> Option<Page> {
        let body = body.replacen(GOOGLE_NAMESPACE, AWS_NAMESPACE, 1);
        let page = ListObjectsV2::parse_response(&body).ok()?;
        let directory = self.directory(kind);
        let objects = page.contents.iter().filter_map(|object| {
            Some((object.key.strip_prefix(&directory)?.parse().ok()?, object.size.unwrap_or(0)))
        });
        Some(Page { objects: objects.collect(), next: page.next_continuation_token })
    }

    fn is_absent(&self, response: &HttpResponse) -> bool {
        response.status() == StatusCode::NOT_FOUND
            && error_code(response.body()) != Some("NoSuchBucket")
    }

    fn has_to_fetch_keys(&self) -> bool {
        self.credentials.are_to_be_fetched()
    }

    fn adapt_to(&self, response: &HttpResponse) -> bool {
        if error_code(response.body()) == Some("ExpiredToken") {
            return self.credentials.discard();
        }
        let Some(bucket) = right_region(response).and_then(|it| self.address.bucket_in(it)) else {
            return false;
        };
        let region = bucket.region();
        log::info(format_args!("the bucket is in {region}; AWS_REGION={region} saves a request"));
        *locked(&self.bucket) = bucket;
        true
    }

    fn explain(&self, response: &HttpResponse) -> Option<String> {
        if let Some(region) = right_region(response) {
            return Some(format!(
                "the bucket is in {region}; set AWS_REGION to that, and AWS_ENDPOINT_URL, if it is \
                 set, to that region's"
            ));
        }
        let code = error_code(response.body())?;
        let advice = match (code, &self.credentials) {
            ("AccessDenied", Credentials::Anonymous(why)) => why,
            ("AccessDenied", _) => {
                "reading needs s3:GetObject, listing s3:ListBucket, and writing both and s3:PutObject"
            }
            ("PermanentRedirect" | "AuthorizationQueryParametersError", _) => {
                "set AWS_REGION to the bucket's region"
            }
            _ => return Some(code.to_owned()),
        };
        Some(format!("{code}; {advice}"))
    }
}
