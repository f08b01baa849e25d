//! Where temporary keys come from. No error quotes an answer, which may hold them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};

use rusty_s3::Credentials as Keys;
use serde::Deserialize;
use url::Url;

use super::profile::{Profile, variable};
use super::{element, error_code, public_endpoint};
use crate::base::text::without_bom;
use crate::store::remote::Pace;
use crate::store::remote::client::{Client, Method, Request};
use crate::store::remote::proxy::is_loopback;

/// For a token's file, and for what a process prints.
const MAX_SIZE: u64 = 1 << 20;

const INSTANCE_METADATA: &str = "http://169.254.169.254";
const ECS_AGENT: &str = "http://169.254.170.2";

/// The agents of ECS and of EKS Pod Identity.
const AGENT_HOSTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];

#[derive(Clone)]
pub(super) struct Issued {
    pub keys: Keys,
    pub expires: Option<SystemTime>,
}

pub(super) enum Source {
    WebIdentity(WebIdentity),
    /// A command line that prints keys.
    Process(String),
    Container(Container),
    /// The instance metadata service at this endpoint.
    Instance(String),
}

impl Source {
    pub fn web_identity(profile: &Profile, region: &str, ca_file: Option<&Path>) -> Option<Self> {
        let token_file = profile.under(&["AWS_WEB_IDENTITY_TOKEN_FILE"], "web_identity_token_file");
        let endpoint = profile.endpoint("sts");
        let session = profile.under(&["AWS_ROLE_SESSION_NAME"], "role_session_name");
        Some(Self::WebIdentity(WebIdentity {
            token_file: token_file?.into(),
            role: profile.under(&["AWS_ROLE_ARN"], "role_arn"),
            session: session.unwrap_or_else(|| "clstash".to_owned()),
            endpoint: endpoint.unwrap_or_else(|| public_endpoint("sts", region)),
            ca_file: ca_file.map(Path::to_owned),
        }))
    }

    pub fn process(profile: &Profile) -> Option<Self> {
        Some(Self::Process(profile.get("credential_process")?.to_owned()))
    }

    pub fn container() -> Option<Self> {
        let url = match variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
            Some(path) => format!("{ECS_AGENT}{path}"),
            None => variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?,
        };
        Some(Self::Container(Container {
            url,
            token_file: variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(PathBuf::from),
            token: variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
        }))
    }

    /// Only where it is asked for: off AWS, its address hangs or is someone else's.
    pub fn instance(profile: &Profile) -> Option<Self> {
        let is_asked_for = match variable("AWS_EC2_METADATA_DISABLED") {
            Some(disabled) => disabled.eq_ignore_ascii_case("false"),
            None => profile.get("credential_source") == Some("Ec2InstanceMetadata"),
        };
        let endpoint =
            profile.under(&["AWS_EC2_METADATA_SERVICE_ENDPOINT"], "ec2_metadata_service_endpoint");
        is_asked_for.then(|| Self::Instance(endpoint.unwrap_or(INSTANCE_METADATA.to_owned())))
    }

    pub fn fetch(&self, pace: Pace) -> Result<Issued, String> {
        let (name, issued) = match self {
            Self::WebIdentity(identity) => ("web identity", identity.fetch(pace)),
            Self::Process(line) => ("`credential_process`", from_process(line, pace)),
            Self::Container(agent) => ("the container's agent", agent.fetch(pace)),
            Self::Instance(url) => ("the instance metadata service", from_instance(url, pace)),
        };
        issued.map_err(|why| format!("no credentials from {name}: {why}"))
    }
}

/// A token from the cluster, which STS exchanges for keys.
pub(super) struct WebIdentity {
    token_file: PathBuf,
    role: Option<String>,
    session: String,
    endpoint: String,
    ca_file: Option<PathBuf>,
}

impl WebIdentity {
    fn fetch(&self, pace: Pace) -> Result<Issued, String> {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", "AssumeRoleWithWebIdentity")
            .append_pair("Version", "2011-06-15")
            .append_pair("RoleSessionName", &self.session)
            .append_pair("WebIdentityToken", &read_token(&self.token_file)?)
            .extend_pairs(self.role.as_ref().map(|role| ("RoleArn", role)))
            .finish();
        let request = Request::new(Method::Post, parse_url(&self.endpoint)?)
            .header("content-type", "application/x-www-form-urlencoded");
        let client = Client::new(&request.url, self.ca_file.as_deref());
        let xml = ask(&client.map_err(|why| why.to_string())?, &request, form.as_bytes(), pace)?;
        let field = |name| element(&xml, name).map(str::to_owned);
        let answer = Answer {
            access_key_id: field("AccessKeyId").ok_or(NO_KEYS)?,
            secret_access_key: field("SecretAccessKey").ok_or(NO_KEYS)?,
            session_token: field("SessionToken"),
            expiration: field("Expiration"),
        };
        answer.issued()
    }
}

/// The agent beside an ECS task or an EKS pod.
pub(super) struct Container {
    url: String,
    token_file: Option<PathBuf>,
    token: Option<String>,
}

impl Container {
    fn fetch(&self, pace: Pace) -> Result<Issued, String> {
        let mut request = Request::new(Method::Document, parse_url(&self.url)?);
        if !keeps_secrets(&request.url) {
            return Err("its URL must be https://, or loopback, or AWS's own agent's".to_owned());
        }
        let from_file = self.token_file.as_deref().map(read_token).transpose()?;
        if let Some(token) = from_file.or_else(|| self.token.clone()) {
            request = request.header("authorization", token);
        }
        from_json(&ask(&Client::direct(&request.url), &request, &[], pace)?)
    }
}

/// Whether what passes to and from `url` is encrypted, or stays on this machine.
fn keeps_secrets(url: &Url) -> bool {
    let is_agent = url.host_str().is_some_and(|host| AGENT_HOSTS.contains(&host));
    url.scheme() == "https" || is_loopback(url) || is_agent
}

fn from_process(line: &str, pace: Pace) -> Result<Issued, String> {
    let line = crate::sys::for_shell_reading(line.as_bytes());
    let words = shlex::split(&String::from_utf8_lossy(&line)).unwrap_or_default();
    let (program, arguments) = words.split_first().ok_or("its quotes don't match")?;
    let printed = crate::sys::output_within(Command::new(program).args(arguments), pace.wait);
    from_json(&printed.map_err(|why| format!("{program}: {why}"))?)
}

/// Version 2 of the protocol: a session's token, the role's name, and then its keys.
fn from_instance(endpoint: &str, pace: Pace) -> Result<Issued, String> {
    let started = Instant::now();
    let url = |path: &str| parse_url(&format!("{}/latest/{path}", endpoint.trim_end_matches('/')));
    let session = Request::new(Method::Put, url("api/token")?)
        .header("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let client = Client::direct(&session.url);
    let token = text_of(&ask(&client, &session, &[], pace)?);
    let read = |role: &str| {
        let url = url(&format!("meta-data/iam/security-credentials/{role}"))?;
        let request =
            Request::new(Method::Document, url).header("x-aws-ec2-metadata-token", &token);
        ask(&client, &request, &[], pace.left_since(started))
    };
    let roles = text_of(&read("")?);
    from_json(&read(roles.lines().next().ok_or("the instance has no role")?)?)
}

fn ask(client: &Client, request: &Request, body: &[u8], pace: Pace) -> Result<Vec<u8>, String> {
    let reply = client.send(request, body, pace)?;
    if reply.status.is_success() {
        return Ok(reply.body);
    }
    Err(match error_code(&reply.body) {
        Some(code) => format!("it answered {} ({code})", reply.status),
        None => format!("it answered {}", reply.status),
    })
}

fn parse_url(text: &str) -> Result<Url, String> {
    Url::parse(text).map_err(|why| format!("its endpoint is not a URL: {why}"))
}

/// Read for each fetch, because the cluster replaces it.
fn read_token(path: &Path) -> Result<String, String> {
    match crate::sys::read_regular(path, MAX_SIZE) {
        Ok((bytes, _)) => Ok(text_of(&bytes)),
        Err(why) => Err(format!("can't read {}: {why}", path.display())),
    }
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(without_bom(bytes)).trim().to_owned()
}

const NO_KEYS: &str = "its answer holds no AccessKeyId and SecretAccessKey";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<String>,
}

fn from_json(bytes: &[u8]) -> Result<Issued, String> {
    serde_json::from_slice::<Answer>(without_bom(bytes)).map_err(|_| NO_KEYS)?.issued()
}

impl Answer {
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
