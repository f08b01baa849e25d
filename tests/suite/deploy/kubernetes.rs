//! Runs the commands of the manifests in `deploy/kubernetes`, with no Kubernetes. Each container is
//! a process with the manifest's variables, and each volume a directory.

use std::fs;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::images::as_root;
use super::pages::install_application;
use super::relay::Relay;
use super::servers::Server;
use crate::common::app::source;
use crate::common::fake::Running;
use crate::common::{Run, Sandbox, assert_has, counts, executable, repository, wait_until};

/// One of those that OpenShift picks.
const USER: &str = "1000660000";

/// The pod templates in a manifest.
fn pods(file: &str) -> Vec<Value> {
    let text = fs::read_to_string(repository().join("deploy/kubernetes").join(file)).unwrap();
    let documents = serde_yaml_ng::Deserializer::from_str(&text);
    let mut pods = Vec::new();
    for spec in documents.map(|it| Value::deserialize(it).unwrap()["spec"].take()) {
        if let Some(completions) = spec["completions"].as_u64() {
            let variables = &spec["template"]["spec"]["containers"][0]["env"];
            let told = list(variables).iter().find(|it| it["name"] == "JOB_COMPLETIONS");
            assert_eq!(told.unwrap()["value"], completions.to_string());
        }
        pods.extend(spec["template"].get("spec").cloned());
    }
    pods
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

struct Cluster {
    sandbox: Sandbox,
    /// Stands for the service's name.
    relay: Relay,
}

impl Cluster {
    /// With the secrets and the map that the deployment page has the user make.
    fn new() -> Self {
        let sandbox = Sandbox::new();
        install_application(&sandbox);
        sandbox.write("objects/clstash-write/token", "may-write");
        sandbox.write("objects/clstash-read/token", "may-read");
        sandbox.clstash(["keygen", "objects/clstash-write/ci.key"]).ok();
        let public = fs::read(sandbox.path("objects/clstash-write/ci.key.pub")).unwrap();
        sandbox.write("objects/clstash-trusted/ci.key.pub", public);
        Self { sandbox, relay: Relay::new() }
    }

    /// The directory for the volume `name` of the pod called `id`, as after a mount with `fsGroup`.
    fn mount(&self, id: &str, pod: &Value, name: &Value) -> String {
        let volume = list(&pod["volumes"]).iter().find(|it| it["name"] == *name);
        let object =
            volume.and_then(|it| it["secret"].get("secretName").or(it["configMap"].get("name")));
        let dir = match object {
            Some(object) => self.sandbox.path("objects").join(text(object)),
            None => self.sandbox.path(format!("pods/{id}/{}", text(name))),
        };
        fs::create_dir_all(&dir).unwrap();
        self.sandbox.command("chmod").args(["-R", "g+rwX"]).arg(&dir).ok();
        dir.display().to_string()
    }

    /// What `action` runs in `container`, as a user who is in group 0 and has no name.
    fn exec(&self, id: &str, pod: &Value, container: &Value, action: &Value) -> Command {
        let mounts = list(&container["volumeMounts"]).iter();
        let mounts = Vec::from_iter(
            mounts.map(|it| (text(&it["mountPath"]), self.mount(id, pod, &it["name"]))),
        );
        let here = |value: &Value| match text(value) {
            "0.0.0.0:7878" => "127.0.0.1:0".to_owned(),
            "http://clstash:7878" => self.relay.url.clone(),
            "gpu" => "cpu".to_owned(),
            value => {
                let mounted =
                    |(at, dir): &(&str, String)| Some(format!("{dir}{}", value.strip_prefix(at)?));
                mounts.iter().find_map(mounted).unwrap_or(value.to_owned())
            }
        };
        let mut command = self.sandbox.command("unshare");
        command.args([&format!("--map-user={USER}"), "--map-group=0"]);
        command.args(list(&action["command"]).iter().chain(list(&action["args"])).map(here));
        command.current_dir(self.sandbox.path("app"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.sandbox.path("bin").display()));
        command.env("HOME", "/proc").env_remove("CLSTASH_DIR").env_remove("POCL_CACHE_DIR");
        command.env("CLSTASH_REMOTE_TIMEOUT", "60s");
        for variable in list(&container["env"]) {
            let value = match variable["valueFrom"].get("secretKeyRef") {
                Some(secret) => {
                    let file =
                        format!("objects/{}/{}", text(&secret["name"]), text(&secret["key"]));
                    fs::read_to_string(self.sandbox.path(file)).unwrap()
                }
                None => here(&variable["value"]),
            };
            command.env(text(&variable["name"]), value);
        }
        command
    }

    fn start(&self, id: &str, pod: &Value) -> Command {
        let container = &pod["containers"][0];
        self.exec(id, pod, container, container)
    }

    fn start_service(&self) -> Server {
        let pod = &pods("service.yaml")[0];
        let server = Server::start(self.start("service", pod).arg("--json"));
        for probe in ["startupProbe", "livenessProbe"] {
            server.text(text(&pod["containers"][0][probe]["httpGet"]["path"]));
        }
        self.relay.lead_to(Some(&server));
        server
    }

    /// Starts the application's pod, which must hit. Gives what its init container printed.
    fn start_application(&self, id: &str) -> String {
        let pod = &pods("application.yaml")[0];
        let init = &pod["initContainers"][0];
        let container = &mut pod["containers"][0].clone();
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            assert!(container[probe].is_null(), "a bypass would fail the {probe} for ever");
        }
        let printed = self.exec(id, pod, init, init).ok().stdout;
        container["command"].as_array_mut().unwrap().insert(2, "--report=report".into());
        self.exec(id, pod, container, container).ok();
        let report = fs::read(self.sandbox.path("app/report")).unwrap();
        assert_eq!(counts(&serde_json::from_slice(&report).unwrap()), [1, 0, 0, 0]);
        printed
    }
}

#[test]
fn the_manifests_keep_an_application_warm() {
    let cluster = Cluster::new();
    cluster.sandbox.write("app/kernels/other.cl", source("", "2"));
    let service = cluster.start_service();
    for index in ["0", "1"] {
        let mut pod = cluster.start(index, &pods("warm-job.yaml")[0]);
        assert_has(&pod.env("JOB_COMPLETION_INDEX", index).ok().stdout, "0 hit, 1 missed");
    }

    // Its volume is mounted again, and so opened to the group.
    assert!(service.stop().success());
    let service = cluster.start_service();
    assert_has(&cluster.start_application("first"), "2 hit, 0 missed");

    // Each watcher stands for another kind of node, by a variable that is part of the key.
    for (number, pod) in pods("watchers.yaml").iter().enumerate() {
        let mut command = cluster.start(&format!("watcher{number}"), pod);
        let _watcher =
            Running::start(command.env("POCL_EXTRA_BUILD_FLAGS", format!("-DN={number}")));
        let expected = format!("objects{{kind=\"entries\"}} {}", 4 + 2 * number);
        wait_until("it pushes both programs", || service.text("/metrics").contains(&expected));
    }

    // With no service, a pod compiles for itself.
    cluster.relay.lead_to(None);
    assert_has(&cluster.start_application("second"), "0 hit, 2 missed");
}

#[test]
fn doctor_explains_fs_group_and_arbitrary_users() {
    let sandbox = Sandbox::new().env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    fs::copy(executable(), sandbox.path("clstash")).unwrap();
    let prepare = "chmod a+rx . && mkdir -m 2775 volume && chgrp 2000 volume && \
                   mkdir -m 775 image && mkdir -m 1777 home no-drivers";
    as_root(&sandbox.command("sh"), &["sh", "-c", prepare]).ok();
    let advice = |variables: &str| {
        let user = ["setpriv", "--reuid", USER, "--regid=0", "--groups=2000", "env"];
        let mut doctor = as_root(&sandbox.command("env"), &user);
        doctor.args(["OCL_ICD_VENDORS=no-drivers", "HOME=home", "CLSTASH_DIR=home/cache"]);
        doctor.args(variables.split_whitespace()).args(["./clstash", "doctor", "--json"]);
        let report = doctor.exits(1).json();
        let checks = list(&report["checks"]).iter().filter(|it| it["name"] == "container");
        String::from_iter(checks.map(|it| format!("{} {}", it["detail"], it["remedy"])))
    };
    assert_eq!(advice(""), "");
    assert_has(&advice("HOME=/"), "set HOME to a volume");
    assert_has(&advice("CLSTASH_DIR=volume/new/cache"), "written by group 2000. A pod's fsGroup");
    assert_has(&advice("CLSTASH_READ_DIRS=image"), "leave it out of `chmod g=u`");
    assert_eq!(advice("CLSTASH_DIR=volume/cache CLSTASH_READ_DIRS=image CLSTASH_SHARED=1"), "");
}
