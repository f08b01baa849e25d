//! The servers that are measured.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::{Fallible, clstash, output};

pub struct Server {
    pub name: String,
    pub url: String,
    child: Child,
}

impl Drop for Server {
    fn drop(&mut self) {
        // Killing nginx outright would leave its workers.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let _ = self.child.wait();
    }
}

impl Server {
    /// The service, with a new `store` in `dir`, filled by a push from the cache `from`.
    pub fn clstash(store: &str, from: &Path, dir: &Path) -> Fallible<Self> {
        let mut serve = clstash(dir);
        serve.args(["serve", "--listen", "0", "--json", "--store", store]);
        let child = serve.stdout(Stdio::piped()).spawn()?;
        let (name, mut line) = (format!("clstash serve, {store}"), String::new());
        let mut server = Self { name, url: String::new(), child };
        BufReader::new(server.child.stdout.as_mut().ok_or("no stdout")?).read_line(&mut line)?;
        let said: serde_json::Value = serde_json::from_str(&line)?;
        said["url"].as_str().ok_or("no URL")?.clone_into(&mut server.url);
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
             keepalive_requests 1000000000; server {{ listen {address}; root {from:?}; }} }}"
        );
        std::fs::create_dir_all(dir)?;
        std::fs::write(dir.join("nginx.conf"), config)?;
        let mut nginx = Command::new("/usr/sbin/nginx");
        let child = nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir).spawn()?;
        let mut server = Self { name: "nginx".to_owned(), url: format!("http://{address}"), child };
        while !dir.join("nginx.pid").exists() {
            if let Some(status) = server.child.try_wait()? {
                return Err(format!("nginx ended: {status}").into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    /// The resident memory of its first process, in MiB.
    pub fn memory(&self) -> Fallible<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}
