//! Any S3-compatible object store.

use std::time::Duration;

use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::StatusCode;
use url::Url;

use super::client::{Method, Reply, Request};
use super::{Dialect, Page, aws};
use crate::base::error::{Error, Result};
use crate::object::{Kind, ObjectId};

/// How long a request's signature holds. It allows for a clock that is somewhat behind.
const VALID_FOR: Duration = Duration::from_secs(900);

pub(super) struct S3 {
    bucket: Bucket,
    /// Ends in `v1/`.
    prefix: String,
    /// With none, requests are anonymous.
    credentials: Option<Credentials>,
}

impl S3 {
    pub fn new(url: &Url, aws: aws::Settings) -> Result<Self> {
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
        let domain =
            if aws.region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint =
            aws.endpoint.unwrap_or_else(|| format!("https://s3.{}.{domain}", aws.region));
        let bucket = Url::parse(&endpoint).ok();
        let bucket =
            bucket.and_then(|endpoint| Bucket::new(endpoint, style, name, aws.region).ok());
        let bucket = bucket.ok_or_else(|| {
            let problem = "with the region and the bucket, it makes no http(s):// URL";
            Error::invalid("AWS_ENDPOINT_URL", problem)
        })?;
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        let prefix = format!("{}/v1/", path.trim_matches('/')).trim_start_matches('/').to_owned();
        Ok(Self { bucket, prefix, credentials: aws.credentials })
    }

    fn directory(&self, kind: Kind) -> String {
        format!("{}{}/", self.prefix, kind.directory())
    }
}

/// The rest of an error document can quote the access key and the session token.
fn error_code(reply: &Reply) -> Option<&str> {
    let (_, rest) = str::from_utf8(&reply.body).ok()?.split_once("<Code>")?;
    let (code, _) = rest.split_once("</Code>")?;
    (code.len() < 60 && code.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(code)
}

impl Dialect for S3 {
    fn object(&self, method: Method, id: ObjectId) -> Request {
        let (name, credentials) = (format!("{}{id}", self.prefix), self.credentials.as_ref());
        let url = match method {
            Method::Put => self.bucket.put_object(credentials, &name).sign(VALID_FOR),
            _ => self.bucket.get_object(credentials, &name).sign(VALID_FOR),
        };
        Request { method, url, authorization: None }
    }

    fn page(&self, kind: Kind, from: Option<&str>) -> Request {
        let mut action = self.bucket.list_objects_v2(self.credentials.as_ref());
        action.with_prefix(self.directory(kind));
        if let Some(from) = from {
            action.with_continuation_token(from);
        }
        Request { method: Method::List, url: action.sign(VALID_FOR), authorization: None }
    }

    fn parse_page(&self, kind: Kind, body: &str) -> Option<Page> {
        let (page, directory) = (ListObjectsV2::parse_response(body).ok()?, self.directory(kind));
        let objects = page.contents.iter().filter_map(|it| {
            Some((it.key.strip_prefix(&directory)?.parse().ok()?, it.size.unwrap_or(0)))
        });
        Some(Page { objects: objects.collect(), next: page.next_continuation_token })
    }

    fn is_absent(&self, reply: &Reply) -> bool {
        reply.status == StatusCode::NOT_FOUND && error_code(reply) != Some("NoSuchBucket")
    }

    fn explain(&self, reply: &Reply) -> Option<String> {
        let code = error_code(reply)?;
        let advice = match code {
            "AccessDenied" if self.credentials.is_none() => {
                "; no credentials were found in the AWS_* variables or the profile"
            }
            "AccessDenied" => {
                "; reading needs s3:GetObject and s3:ListBucket, writing s3:PutObject"
            }
            "PermanentRedirect" | "AuthorizationQueryParametersError" => "; check AWS_REGION",
            _ => "",
        };
        Some(format!("{code}{advice}"))
    }
}
