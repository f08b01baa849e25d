//! Temporary AWS keys. Every endpoint is given, and is on loopback.

use std::fs;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use clstash::testing::store::Store;
use clstash::testing::store::remote::{Pace, Remote};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::mock::{Mock, reply, s3_error};
use super::objects::{Node, entry};
use super::remotes::of;
use super::servers::Server;
use crate::common::{Run, Sandbox, assert_has, wait_until};

const CLIENT: &str = "sts.test";

/// A cluster's identity provider, which signs its pods' tokens.
struct Issuer<'a> {
    sandbox: &'a Sandbox,
    server: Mock,
}

impl<'a> Issuer<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        let openssl = |line: &str| sandbox.command("openssl").args(line.split(' ')).ok().stdout;
        openssl("genrsa -out issuer.key 2048");
        let modulus = openssl("rsa -in issuer.key -noout -modulus");
        let modulus = BASE64.encode(hex::decode(modulus.trim().replace("Modulus=", "")).unwrap());
        let server = Mock::answering(move |asked| {
            let url = format!("http://{}", asked.header("host").unwrap());
            let key = json!({"kty": "RSA", "kid": "1", "alg": "RS256", "n": modulus, "e": "AQAB"});
            let both = json!({"issuer": url, "jwks_uri": format!("{url}/keys"), "keys": [key]});
            reply("200 OK", both.to_string())
        });
        Self { sandbox, server }
    }

    fn token(&self, audience: &str) -> String {
        let expires = Timestamp::now().as_second() + 3600;
        let claims = json!({"iss": self.server.url, "sub": "pod", "aud": audience, "exp": expires});
        let parts = [json!({"alg": "RS256", "kid": "1"}), claims];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        self.sandbox.write("claims", &signed);
        let sign = "dgst -sha256 -sign issuer.key -out signature claims";
        self.sandbox.command("openssl").args(sign.split(' ')).ok();
        format!("{signed}.{}", BASE64.encode(fs::read(self.sandbox.path("signature")).unwrap()))
    }

    /// A MinIO that trusts it, and the role that its tokens may assume.
    fn minio(&self) -> (Server, String) {
        let discovery = format!("{}/.well-known/openid-configuration", self.server.url);
        let settings = [
            ("MINIO_IDENTITY_OPENID_CONFIG_URL", discovery.as_str()),
            ("MINIO_IDENTITY_OPENID_CLIENT_ID", CLIENT),
            ("MINIO_IDENTITY_OPENID_ROLE_POLICY", "readwrite"),
        ];
        let server = Server::minio_with(self.sandbox, "fleet", &settings);
        let mut role = None;
        wait_until("MinIO names the role", || {
            let log = fs::read_to_string(self.sandbox.path("minio.log")).unwrap();
            role = log.split_whitespace().find(|it| it.starts_with("arn:")).map(str::to_owned);
            role.is_some()
        });
        (server, role.unwrap())
    }
}

/// Keys that MinIO issues for `token`, in the form that agents hand them on.
fn keys_for(minio: &Server, role: &str, token: &str) -> Value {
    let action = "Action=AssumeRoleWithWebIdentity&Version=2011-06-15";
    let path = format!("/?{action}&RoleArn={role}&WebIdentityToken={token}");
    let xml = String::from_utf8(minio.ask("POST", &path, "", &[]).1).unwrap();
    let field = |name| xml.split(&format!("{name}>")).nth(1).expect(&xml).trim_end_matches("</");
    json!({
        "AccessKeyId": field("AccessKeyId"),
        "SecretAccessKey": field("SecretAccessKey"),
        "Token": field("SessionToken"),
        "Expiration": field("Expiration"),
    })
}

/// The instance metadata service, which answers only within a session.
fn instance_metadata(keys: String) -> Mock {
    Mock::answering(move |asked| {
        let roles = "GET /latest/meta-data/iam/security-credentials/";
        let has_lifetime = asked.header("x-aws-ec2-metadata-token-ttl-seconds").is_some();
        match (asked.line.strip_prefix(roles), asked.header("x-aws-ec2-metadata-token")) {
            _ if asked.line == "PUT /latest/api/token" && has_lifetime => {
                reply("200 OK", "session")
            }
            (Some(""), Some("session")) => reply("200 OK", "node-role\n"),
            (Some("node-role"), Some("session")) => reply("200 OK", &keys),
            _ => reply("401 Unauthorized", ""),
        }
    })
}

#[test]
fn minio_takes_temporary_keys_from_every_source() {
    let sandbox = Sandbox::new();
    let issuer = Issuer::new(&sandbox);
    let (minio, role) = issuer.minio();
    let token = issuer.token(CLIENT);
    let keys = keys_for(&minio, &role, &token).to_string();
    let metadata = instance_metadata(keys.clone());
    let node = of(sandbox.node("node"), "s3://fleet")
        .env("AWS_ENDPOINT_URL", &minio.url)
        .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &metadata.url)
        .env("AWS_CONFIG_FILE", "config");
    let pushes = |node: Node, name| {
        let moved = node.put([&entry(name, 10)]).clstash("cache push --json").ok().moved();
        assert_eq!(moved[0], 1, "{name}");
    };
    let fails = |node: Node, why| {
        let said = node.clstash("cache pull --device all").exits(1).stderr;
        assert_has(&said, why);
        assert!(!said.contains("eyJ"), "a token is quoted: {said}");
    };

    let pod = node.env("AWS_WEB_IDENTITY_TOKEN_FILE", "a tökén").env("AWS_ROLE_ARN", &role);
    fails(pod.clone(), "can't read a tökén");
    sandbox.write("a tökén", issuer.token("someone else"));
    fails(pod.clone(), "no credentials from web identity: it answered 400");
    sandbox.write("a tökén", format!("{token}\r\n"));
    pushes(pod, "web identity");

    sandbox.write("our keys.json", keys.replace("\"Token\"", "\"Version\":1,\"SessionToken\""));
    let agent = Mock::answering(move |asked| match asked.header("authorization") {
        Some("pod-token") if asked.line == "GET /v1/credentials" => reply("200 OK", &keys),
        _ => reply("401 Unauthorized", ""),
    });
    let task =
        node.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url.clone() + "/v1/credentials");
    pushes(task.env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pod-token"), "task");
    sandbox.write("pod-token", "pod-token\n");
    pushes(task.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "pod-token"), "pod identity");
    assert_eq!(agent.count(), 2, "a process fetches its keys once");
    fails(task.clone(), "the container's agent: it answered 401");

    sandbox.write(
        "config",
        format!(
            "[profile pod]\nweb_identity_token_file = a tökén\nrole_arn = {role}\n\
             [profile tool]\ncredential_process = cat \"our keys.json\"\n\
             [profile broken]\ncredential_process = sh -c 'cat our*.json; exit 3'\n\
             [profile other]\nrole_arn = {role}\ncredential_source = Ec2InstanceMetadata\n\
             [profile node]\ncredential_source = Ec2InstanceMetadata\n"
        ),
    );
    pushes(node.env("AWS_PROFILE", "pod"), "web identity in a profile");
    pushes(node.env("AWS_PROFILE", "tool"), "process");
    fails(node.env("AWS_PROFILE", "broken"), "exit status: 3");
    fails(node.env("AWS_PROFILE", "other"), "the profile assumes a role");

    fails(node.clone(), "set AWS_EC2_METADATA_DISABLED=false");
    let instance = node.env("AWS_PROFILE", "node");
    fails(instance.env("AWS_EC2_METADATA_DISABLED", "true"), "no credentials were found");
    assert_eq!(metadata.count(), 0, "nothing has asked for the instance's role yet");
    pushes(instance, "instance by profile");
    pushes(node.env("AWS_EC2_METADATA_DISABLED", "false"), "instance by variable");
}

/// Runs `reads` in a process whose agent issues `key0`, `key1` and so on, each for `lifetime`.
/// `reads` gets a function that asks the bucket once, and says which key signed the last request.
fn with_agent(lifetime: SignedDuration, bucket: Mock, reads: impl FnOnce(&dyn Fn() -> String)) {
    let agent = Mock::answering(move |asked| {
        let key = format!("key{}", asked.number);
        let expires = (Timestamp::now() + lifetime).to_string();
        let keys = json!({"AccessKeyId": key, "SecretAccessKey": "s", "Expiration": expires});
        reply("200 OK", keys.to_string())
    });
    let sandbox = Sandbox::new()
        .env("CLSTASH_REMOTE", "s3://fleet")
        .env("AWS_ENDPOINT_URL", &bucket.url)
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &agent.url);
    sandbox.process(|| {
        let remote = Remote::new(&clstash::Config::from_env().unwrap()).unwrap().unwrap();
        let wait = Duration::from_secs(60);
        let store = remote.at(Pace { wait, bytes_per_second: 1, at_most: wait });
        reads(&|| String::from_utf8(store.get(entry("a", 1).id).unwrap().unwrap()).unwrap());
    });
}

/// A bucket whose every object is the name of the key that asked, unless that is `expired`.
fn echoing_bucket(expired: &'static str) -> Mock {
    Mock::answering(move |asked| {
        let key = &asked.line.split_once("X-Amz-Credential=").unwrap().1[..4];
        if key == expired { s3_error("400 Bad", "ExpiredToken") } else { reply("200 OK", key) }
    })
}

#[test]
fn a_long_lived_process_renews_its_keys() {
    with_agent(SignedDuration::from_secs(1), echoing_bucket(""), |read| {
        assert_eq!(read(), "key0");
        wait_until("the keys are renewed", || read() != "key0");
    });
}

#[test]
fn keys_that_the_server_calls_expired_are_replaced_at_once() {
    with_agent(SignedDuration::from_hours(1), echoing_bucket("key0"), |read| {
        assert_eq!([read(), read()], ["key1", "key1"]);
    });
}

#[test]
fn a_credential_process_that_hangs_is_a_miss_and_is_ended() {
    let sandbox = Sandbox::new();
    let text = crate::common::app::source("", "4");
    let bucket = Mock::answering(|_| reply("404 Not Found", ""));
    sandbox.write("config", "[default]\ncredential_process = flock running sleep 600\n");
    let node = of(sandbox.node("node"), "s3://fleet")
        .env("AWS_ENDPOINT_URL", &bucket.url)
        .env("AWS_CONFIG_FILE", "config")
        .env("CLSTASH_REMOTE_TIMEOUT", "500ms");
    let reply = node.app(&text).ok().reply();
    assert_eq!((reply.value, bucket.count()), (4, 0));
    assert_has(&reply.outcome.to_string(), "`credential_process`: flock: timed out");
    sandbox.command("flock").args(["--timeout", "120", "running", "true"]).ok();
}

#[test]
fn a_profile_gives_the_identity_and_the_servers_that_aws_tools_take() {
    let sandbox = Sandbox::new();
    let keys = "<AccessKeyId>role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>";
    let sts = Mock::answering(move |_| reply("200 OK", keys));
    let unused = Mock::answering(|_| reply("404 Not Found", ""));
    // Its refusal names the key that signed.
    let bucket = Mock::answering(|asked| {
        let key = asked.line.split_once("X-Amz-Credential=").map_or("none", |it| &it.1[..4]);
        s3_error("403 Forbidden", &format!("Signed{key}"))
    });
    let fixed = |key| format!("aws_access_key_id = {key}\naws_secret_access_key = s\n");
    sandbox.write("token", "identity");
    sandbox.write("keys.json", r#"{"AccessKeyId": "tool", "SecretAccessKey": "s"}"#);
    let process = "credential_process = cat keys.json\n";
    let web_identity = "web_identity_token_file = token\nrole_arn = r\n";
    let node = of(sandbox.node("node"), "s3://fleet")
        .env("AWS_CONFIG_FILE", "config")
        .env("AWS_SHARED_CREDENTIALS_FILE", "credentials");
    for (config, credentials, signer) in [
        (web_identity.to_owned(), fixed("file"), "role"),
        (process.to_owned(), fixed("file"), "file"),
        (format!("{process}{}", fixed("conf")), String::new(), "tool"),
        (fixed("conf"), String::new(), "conf"),
        ("role_arn = r\nsource_profile = default\n".to_owned(), fixed("file"), "none"),
    ] {
        let [sts, unused, bucket] = [&sts, &unused, &bucket].map(|mock| &mock.url);
        let servers = format!(
            "endpoint_url = {unused}\ns3 =\n  endpoint_url = {unused}\nservices = own\n\
             [services own]\nsts =\n  endpoint_url = {sts}\ns3 =\n  endpoint_url = {bucket}\n"
        );
        sandbox.write("config", format!("[default]\n{config}{servers}"));
        sandbox.write("credentials", format!("[default]\n{credentials}"));
        let said = node.clstash("cache pull --device all").exits(1).stderr;
        assert_has(&said, &format!("Signed{signer}"));
    }
    assert_eq!([sts.count(), unused.count()], [1, 0]);
}
