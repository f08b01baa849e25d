//! The servers that are measured.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use clstash::testing::object::ObjectId;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use ureq::Agent;

use crate::{AUTHORIZATION, Fallible, clstash, output};

pub struct Server {
    pub name: String,
    pub url: String,
    child: Child,
    client: Agent,
}

impl Drop for Server {
    fn drop(&mut self) {
        // Killing nginx outright would leave its workers.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let _ = self.child.wait();
    }
}

impl Server {
    /// Starts the service with `flags`.
    pub fn start(clstash: &mut Command, flags: &[&str]) -> Fallible<Self> {
        clstash.args(["serve", "--listen", "0", "--json", "--max-connections=10000"]).args(flags);
        let mut server = Self::new("", String::new(), clstash.stdout(Stdio::piped()).spawn()?);
        let mut line = String::new();
        BufReader::new(server.child.stdout.as_mut().ok_or("no stdout")?).read_line(&mut line)?;
        let said: Value = serde_json::from_str(&line)?;
        server.name = format!("clstash serve, {}", said["store"].as_str().ok_or("no store")?);
        said["url"].as_str().ok_or("no URL")?.clone_into(&mut server.url);
        Ok(server)
    }

    fn new(name: &str, url: String, child: Child) -> Self {
        let client = Agent::config_builder().proxy(None).build().into();
        Self { name: name.to_owned(), url, child, client }
    }

    /// The service, with a new `store` in `dir`, filled by a push from the cache `from`.
    pub fn clstash(store: &str, from: &Path, dir: &Path) -> Fallible<Self> {
        let server = Self::start(&mut clstash(dir), &["--store", store])?;
        output(clstash(from).args(["cache", "push", "--remote", &server.url]))?;
        Ok(server)
    }

    /// nginx, tuned as distributions tune it, on the files of the `dir` cache `from`.
    pub fn nginx(from: &Path, dir: &Path) -> Fallible<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path tmp;"))
            .concat();
        // The cache is private, and root's workers would otherwise run as nobody.
        let user = if rustix::process::geteuid().is_root() { "user root;" } else { "" };
        let config = format!(
            "{user} daemon off; worker_processes auto; pid nginx.pid; events {{}}
             http {{ {temporary} access_log off; sendfile on; tcp_nopush on;
             keepalive_requests 1000000000; dav_methods PUT; client_max_body_size 0;
             server {{ listen {address}; root {from:?}; }} }}"
        );
        std::fs::create_dir_all(dir)?;
        std::fs::write(dir.join("nginx.conf"), config)?;
        let mut nginx = Command::new("/usr/sbin/nginx");
        let child = nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir).spawn()?;
        let mut server = Self::new("nginx", format!("http://{address}"), child);
        while !dir.join("nginx.pid").exists() {
            if let Some(status) = server.child.try_wait()? {
                return Err(format!("nginx ended: {status}").into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    pub fn put(&self, id: ObjectId, bytes: &[u8]) -> Fallible<()> {
        let request = self.client.put(format!("{}/v1/{id}", self.url));
        request.header("authorization", AUTHORIZATION).send(bytes)?.body_mut().read_to_vec()?;
        Ok(())
    }

    /// The entries that the service lists.
    pub fn entries(&self) -> Fallible<Vec<ObjectId>> {
        let mut ids = Vec::new();
        let mut query = Some(String::new());
        while let Some(after) = query {
            let url = format!("{}/v1/entries/?limit=10000{after}", self.url);
            let request = self.client.get(url).header("authorization", AUTHORIZATION);
            let body = request.call()?.body_mut().read_to_vec()?;
            let page: Value = serde_json::from_slice(&body)?;
            for object in page["objects"].as_array().ok_or("no listing")? {
                ids.push(ObjectId::entry(object["key"].as_str().ok_or("no key")?.parse()?));
            }
            query = page["next"].as_str().map(|key| format!("&after={key}"));
        }
        Ok(ids)
    }

    /// The most resident memory that its first process has had, in MiB.
    pub fn peak_memory(&self) -> Fallible<f64> {
        peak_memory(&self.child)
    }

    /// The processor time that it and its workers have had.
    pub fn processor_time(&self) -> Fallible<Duration> {
        let first = self.child.id().to_string();
        let mut ticks = 0;
        for process in std::fs::read_dir("/proc")?.flatten() {
            let stat = std::fs::read_to_string(process.path().join("stat")).unwrap_or_default();
            let Some((_, fields)) = stat.rsplit_once(") ") else { continue };
            // The parent, then user and system time, as proc(5) counts from the state.
            let fields = Vec::from_iter(fields.split(' '));
            if process.file_name() == *first || fields[1] == first {
                ticks += fields[11].parse::<u64>()? + fields[12].parse::<u64>()?;
            }
        }
        Ok(Duration::from_millis(ticks * 10))
    }
}

fn peak_memory(process: &Child) -> Fallible<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("it has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

/// Runs `command`, and gives the most resident memory that it was seen to have had, in MiB.
pub fn peak_memory_of(command: &mut Command) -> Fallible<f64> {
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let mut peak = 0.0;
    while let Ok(so_far) = peak_memory(&child) {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(5));
    }
    if child.wait()?.success() { Ok(peak) } else { Err(format!("{command:?} failed").into()) }
}
