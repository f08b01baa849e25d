//! Proxies. The remote's name means loopback, by a hosts file that only the client sees.

use std::process::Command;

use super::mock::{Mock, reply};
use super::objects::entry;
use super::remotes::of;
use super::servers::{Server, certificates};
use crate::common::fake::unshare_flags;
use crate::common::{Run, Sandbox, assert_has};

pub const HOST: &str = "cache.fleet.test";

/// `inner`, in a mount namespace where [`HOST`] is this machine.
pub fn knowing_the_host(sandbox: &Sandbox, inner: &Command) -> Command {
    sandbox.write("hosts", format!("127.0.0.1 {HOST}\n"));
    let script = r#"mount --bind hosts /etc/hosts && exec "$@""#;
    sandbox.through(&["unshare", unshare_flags(), "sh", "-c", script, "sh"], inner)
}

#[test]
fn the_variables_choose_the_proxy_that_curl_chooses() {
    let sandbox = Sandbox::new();
    let servers = [(); 3].map(|()| Mock::answering(|_| reply("403 Forbidden", "")));
    let [direct, a, b] = [0, 1, 2];
    // The mock speaks no TLS, so each https:// case goes through a proxy.
    let cases = [
        ("http", "http_proxy=A", a),
        ("http", "https_proxy=A", direct),
        ("http", "https_proxy=A http_proxy=B", b),
        ("https", "https_proxy=A http_proxy=B", a),
        ("https", "HTTPS_PROXY=A https_proxy=B", b),
        ("https", "HTTPS_PROXY=A all_proxy=B", a),
        ("https", "ALL_PROXY=A http_proxy=B", a),
        ("http", "ALL_PROXY=A all_proxy=B http_proxy=", b),
        ("http", "HTTP_PROXY=A REQUEST_METHOD=GET", direct),
        ("http", "http_proxy=A no_proxy=*", direct),
        ("http", "http_proxy=A no_proxy=other.test,fleet.test", direct),
        ("http", "http_proxy=A NO_PROXY=.FLEET.test", direct),
        ("http", "http_proxy=A no_proxy=cache.fleet.test.", direct),
        ("http", "http_proxy=A no_proxy=leet.test,cache,127.0.0.0/8", a),
        ("http", "http_proxy=A no_proxy=other.test NO_PROXY=fleet.test", a),
    ];
    let reached = |mut command: Command, variables: &str| {
        for (name, value) in variables.split(' ').map(|pair| pair.split_once('=').unwrap()) {
            match value {
                "A" => command.env(name, &servers[a].url),
                "B" => command.env(name, servers[b].url.trim_start_matches("http://")),
                _ => command.env(name, value),
            };
        }
        let before = servers.each_ref().map(Mock::count);
        knowing_the_host(&sandbox, &command).output().unwrap();
        Vec::from_iter((0..3).filter(|&at| servers[at].count() > before[at]))
    };
    let url =
        |scheme| servers[direct].url.replace("http://127.0.0.1", &format!("{scheme}://{HOST}"));
    let pull = |scheme| of(sandbox.node("node"), &url(scheme)).clstash("cache pull --device all");
    for (scheme, variables, expected) in cases {
        let mut curl = sandbox.command("curl");
        curl.args(["--max-time", "60", &url(scheme)]);
        assert_eq!(reached(curl, variables), [expected], "curl with {variables}");
        assert_eq!(reached(pull(scheme), variables), [expected], "{variables}");
    }

    // Where clstash differs from curl.
    assert_eq!(reached(pull("http"), "HTTP_PROXY=A"), [a]);
    assert_eq!(reached(pull("http"), "all_proxy=socks5://127.0.0.1:0"), [0; 0]);
    let on_loopback = of(sandbox.node("node"), &servers[direct].url);
    assert_eq!(reached(on_loopback.clstash("cache pull --device all"), "http_proxy=A"), [direct]);
}

#[test]
fn a_remote_is_reached_through_a_proxy_with_a_password() {
    let sandbox = Sandbox::new();
    certificates(&sandbox);
    let served = sandbox.node("served");
    let service = Server::clstash(&served, "--tls-cert cert.pem --tls-key key.pem");
    let proxy = Server::tinyproxy(&sandbox, "BasicAuth ci pass-w0rd");
    let ci = of(sandbox.node("ci"), &service.url.replace("127.0.0.1", HOST));
    ci.put([&entry("a", 200_000)]);
    let push = |password| {
        let ci = ci.env("https_proxy", format!("http://ci:{password}@{}", proxy.address()));
        knowing_the_host(
            &sandbox,
            &ci.env("CLSTASH_CA_FILE", "ca.pem").clstash("cache push --json"),
        )
    };
    let refused = push("wr0ng").exits(1).stderr;
    assert_has(&refused, "through the proxy 127.0.0.1");
    assert!(!refused.contains("wr0ng"), "{refused}");
    assert_eq!(push("pass%2Dw0rd").ok().moved(), [1, 0, 0, 0]);
}

#[test]
fn plain_http_passes_a_proxy_that_tunnels_only_to_port_443() {
    let sandbox = Sandbox::new();
    let service = Server::clstash(&sandbox.node("served"), "");
    let proxy = Server::tinyproxy(&sandbox, "BasicAuth ci pass-w0rd\nConnectPort 443");
    let node = |name| of(sandbox.node(name), &service.url.replace("127.0.0.1", HOST));
    let through = |password, mut command: Command| {
        command.env("http_proxy", format!("ci:{password}@{}", proxy.address()));
        knowing_the_host(&sandbox, &command)
    };
    let objects = [entry("large", 200_000), entry("small", 10)];
    node("ci").put(&objects);
    let push = || node("ci").clstash("cache push --json");
    assert_has(&through("wr0ng", push()).exits(1).stderr, "it answered 40");
    assert_eq!(through("pass%2Dw0rd", push()).ok().moved(), [2, 0, 0, 0]);
    through("pass%2Dw0rd", node("new").clstash("cache pull --device all")).ok();
    assert!(objects.iter().all(|object| node("new").has(object)));
}
