//! The `AWS_*` variables and profile files, as AWS's own tools read them.

mod credentials;
mod profile;
mod sources;

use std::path::PathBuf;

pub(super) use credentials::Credentials;
use profile::AwsProfile;

use crate::base::error::{Error, Result};

pub(super) struct AwsSettings {
    pub credentials: Credentials,
    pub region: String,
    pub endpoint: Option<String>,
    /// Whether the bucket goes in the host's name, if the profile says.
    pub virtual_hosts: Option<bool>,
    pub ca_file: Option<PathBuf>,
}

impl AwsSettings {
    /// `ca_file`, if there is one, overrides AWS's setting.
    pub fn from_env(ca_file: Option<PathBuf>) -> Result<Self> {
        if crate::sys::is_elevated() {
            let problem = "an elevated process can't trust AWS's variables and files; use https://";
            return Err(Error::invalid("CLSTASH_REMOTE", problem));
        }
        let profile = AwsProfile::chosen()?;
        let region = profile.under(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region");
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        let ca_bundle = profile.under(&["AWS_CA_BUNDLE"], "ca_bundle").map(PathBuf::from);
        let ca_file = ca_file.or(ca_bundle);
        let style = profile.get("s3.addressing_style").or(profile.get("addressing_style"));
        Ok(Self {
            credentials: Credentials::chosen(&profile, &region, ca_file.as_deref())?,
            region,
            endpoint: profile.endpoint("s3"),
            virtual_hosts: match style {
                Some("virtual") => Some(true),
                Some("path") => Some(false),
                _ => None,
            },
            ca_file,
        })
    }
}

/// Where AWS itself offers `service` in `region`.
pub(super) fn public_endpoint(service: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    format!("https://{service}.{region}.{domain}")
}

/// The text of the first element called `name`, for values that XML never has to escape.
pub(super) fn element<'a>(xml: &'a [u8], name: &str) -> Option<&'a str> {
    let (_, rest) = str::from_utf8(xml).ok()?.split_once(&format!("<{name}>"))?;
    Some(rest.split_once(&format!("</{name}>"))?.0.trim())
}

/// An error document's code. The rest of it can quote the access key and the session token.
pub(super) fn error_code(xml: &[u8]) -> Option<&str> {
    let code = element(xml, "Code")?;
    (code.len() < 60 && code.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(code)
}
