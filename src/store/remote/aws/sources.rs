//! Where temporary keys come from. No error quotes an answer, which may hold them.

use std::path::Path;
use std::process::Command;
use std::time::{Instant, SystemTime};

use rusty_s3::Credentials as Keys;
use serde::Deserialize;
use url::Url;

use super::profile::{AwsProfile, variable};
use super::{element, error_code, public_endpoint};
use crate::base::text::without_bom;
use crate::store::remote::Pace;
use crate::store::remote::client::{Client, HttpRequest, Method};
use crate::store::remote::proxy::is_loopback;

const MAX_TOKEN_SIZE: u64 = 1 << 20;

const INSTANCE_METADATA: &str = "http://169.254.169.254";
const ECS_AGENT: &str = "http://169.254.170.2";

/// The agents of ECS and of EKS Pod Identity.
const AGENT_HOSTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];

const NO_KEYS: &str = "its answer holds no AccessKeyId and SecretAccessKey";

#[derive(Clone)]
pub(in crate::store::remote) struct Issued {
    pub keys: Keys,
    pub expires: Option<SystemTime>,
}

/// Fetches keys, and keeps to a pace while it does.
pub(super) type KeySource = Box<dyn Fn(Pace) -> Result<Issued, String> + Send + Sync>;

fn named(
    name: &'static str,
    fetch: impl Fn(Pace) -> Result<Issued, String> + Send + Sync + 'static,
) -> KeySource {
    Box::new(move |pace| fetch(pace).map_err(|why| format!("no credentials from {name}: {why}")))
}

/// A token from the cluster, which STS exchanges for keys.
pub(super) fn web_identity(
    profile: &AwsProfile,
    region: &str,
    ca_file: Option<&Path>,
) -> Option<KeySource> {
    let token_file = profile.under(&["AWS_WEB_IDENTITY_TOKEN_FILE"], "web_identity_token_file")?;
    let role = profile.under(&["AWS_ROLE_ARN"], "role_arn");
    let session = profile.under(&["AWS_ROLE_SESSION_NAME"], "role_session_name");
    let endpoint = profile.endpoint("sts").unwrap_or_else(|| public_endpoint("sts", region));
    let ca_file = ca_file.map(Path::to_owned);
    Some(named("web identity", move |pace| {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", "AssumeRoleWithWebIdentity")
            .append_pair("Version", "2011-06-15")
            .append_pair("RoleSessionName", session.as_deref().unwrap_or("clstash"))
            .append_pair("WebIdentityToken", &read_token(&token_file)?)
            .extend_pairs(role.as_ref().map(|role| ("RoleArn", role)))
            .finish();
        let request = HttpRequest::new(Method::Post, parse_url(&endpoint)?)
            .header("content-type", "application/x-www-form-urlencoded");
        let client =
            Client::new(&request.url, ca_file.as_deref()).map_err(|why| why.to_string())?;
        from_xml(&ask(&client, &request, form.as_bytes(), pace)?)
    }))
}

/// A command line that prints keys.
pub(super) fn process(profile: &AwsProfile) -> Option<KeySource> {
    let line = crate::sys::for_shell_reading(profile.get("credential_process")?.as_bytes());
    let words = shlex::split(&String::from_utf8_lossy(&line)).unwrap_or_default();
    Some(named("`credential_process`", move |pace| {
        let (program, arguments) = words.split_first().ok_or("its quotes don't match")?;
        let printed = crate::sys::output_within(Command::new(program).args(arguments), pace.wait);
        from_json(&printed.map_err(|why| format!("{program}: {why}"))?)
    }))
}

/// The agent beside an ECS task or an EKS pod.
pub(super) fn container() -> Option<KeySource> {
    let url = match variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
        Some(path) => format!("{ECS_AGENT}{path}"),
        None => variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?,
    };
    let token_file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    let token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    Some(named("the container's agent", move |pace| {
        let mut request = HttpRequest::new(Method::Document, parse_url(&url)?);
        if !keeps_secrets(&request.url) {
            return Err("its URL must be https://, or loopback, or AWS's own agent's".to_owned());
        }
        let from_file = token_file.as_deref().map(read_token).transpose()?;
        if let Some(token) = from_file.or_else(|| token.clone()) {
            request = request.header("authorization", token);
        }
        from_json(&ask(&Client::direct(), &request, &[], pace)?)
    }))
}

/// Whether what passes to and from `url` is encrypted, or stays on this machine.
fn keeps_secrets(url: &Url) -> bool {
    let is_agent = url.host_str().is_some_and(|host| AGENT_HOSTS.contains(&host));
    url.scheme() == "https" || is_loopback(url) || is_agent
}

/// The instance metadata service, but only where it is asked for: off AWS, its address hangs or is
/// someone else's.
pub(super) fn instance(profile: &AwsProfile) -> Option<KeySource> {
    let is_asked_for = match variable("AWS_EC2_METADATA_DISABLED") {
        Some(disabled) => disabled.eq_ignore_ascii_case("false"),
        None => profile.get("credential_source") == Some("Ec2InstanceMetadata"),
    };
    let endpoint =
        profile.under(&["AWS_EC2_METADATA_SERVICE_ENDPOINT"], "ec2_metadata_service_endpoint");
    let fetch = move |pace| from_instance(endpoint.as_deref().unwrap_or(INSTANCE_METADATA), pace);
    is_asked_for.then(|| named("the instance metadata service", fetch))
}

/// Version 2 of the protocol: a session's token, the role's name, and then its keys.
fn from_instance(endpoint: &str, pace: Pace) -> Result<Issued, String> {
    let started = Instant::now();
    let url = |path: &str| parse_url(&format!("{}/latest/{path}", endpoint.trim_end_matches('/')));
    let session = HttpRequest::new(Method::Put, url("api/token")?)
        .header("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let client = Client::direct();
    let token = text_of(&ask(&client, &session, &[], pace)?);
    let read = |role: &str| {
        let url = url(&format!("meta-data/iam/security-credentials/{role}"))?;
        let request =
            HttpRequest::new(Method::Document, url).header("x-aws-ec2-metadata-token", &token);
        ask(&client, &request, &[], pace.left_since(started))
    };
    let roles = text_of(&read("")?);
    from_json(&read(roles.lines().next().ok_or("the instance has no role")?)?)
}

fn ask(client: &Client, request: &HttpRequest, body: &[u8], pace: Pace) -> Result<Vec<u8>, String> {
    let (head, body) = client.send(request, body, pace)?.into_parts();
    match error_code(&body) {
        _ if head.status.is_success() => Ok(body),
        Some(code) => Err(format!("it answered {} ({code})", head.status)),
        None => Err(format!("it answered {}", head.status)),
    }
}

fn parse_url(text: &str) -> Result<Url, String> {
    Url::parse(text).map_err(|why| format!("its endpoint is not a URL: {why}"))
}

/// Read for each fetch, because the cluster replaces it.
fn read_token(path: &str) -> Result<String, String> {
    match crate::sys::read_regular(Path::new(path), MAX_TOKEN_SIZE) {
        Ok((bytes, _)) => Ok(text_of(&bytes)),
        Err(why) => Err(format!("can't read {path}: {why}")),
    }
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(without_bom(bytes)).trim().to_owned()
}

/// Keys as every source writes them.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct KeyDocument {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<String>,
}

fn from_json(bytes: &[u8]) -> Result<Issued, String> {
    serde_json::from_slice::<KeyDocument>(without_bom(bytes)).map_err(|_| NO_KEYS)?.issued()
}

fn from_xml(xml: &[u8]) -> Result<Issued, String> {
    let field = |name| element(xml, name).map(str::to_owned);
    let document = KeyDocument {
        access_key_id: field("AccessKeyId").ok_or(NO_KEYS)?,
        secret_access_key: field("SecretAccessKey").ok_or(NO_KEYS)?,
        session_token: field("SessionToken"),
        expiration: field("Expiration"),
    };
    document.issued()
}

impl KeyDocument {
    fn issued(self) -> Result<Issued, String> {
        let parse = |text: String| {
            let time = text.parse::<jiff::Timestamp>().and_then(SystemTime::try_from);
            time.map_err(|_| "its Expiration is not a time like 2030-01-31T12:00:00Z")
        };
        let expires = self.expiration.map(parse).transpose()?;
        let keys = match self.session_token {
            Some(token) if !token.is_empty() => {
                Keys::new_with_token(self.access_key_id, self.secret_access_key, token)
            }
            _ => Keys::new(self.access_key_id, self.secret_access_key),
        };
        Ok(Issued { keys, expires })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_token_does_not_cross_a_network_in_the_clear() {
        let keeps = |url| keeps_secrets(&Url::parse(url).unwrap());
        assert!(keeps("https://agent.test/keys") && keeps("http://[::1]:1/keys"));
        assert!(!keeps("http://agent.test/keys") && !keeps("http://localhost@agent.test/keys"));
    }
}
