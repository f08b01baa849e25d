//! `clstash serve`.

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use crate::base::error::Result;
use crate::base::units::{Size, parse_duration};
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::service;
use crate::cli::service::ServiceOptions;
use crate::config::{Config, Secret, StoreKind};

const EXAMPLES: &str = "\
Examples:
  clstash serve --dir /var/lib/clstash
  CLSTASH_TOKEN=... CLSTASH_READ_TOKEN=... clstash serve --listen 0.0.0.0:7878 \\
      --tls-cert cert.pem --tls-key key.pem

The store is sled unless `dir` is chosen. CLSTASH_TOKEN may read and write; CLSTASH_READ_TOKEN may
only read. With neither, it makes a token and prints it.";

/// Serve a cache over HTTP, as a remote for other machines
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// HOST:PORT, or a port on loopback
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7878")]
    listen: String,
    /// Speak TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The largest upload
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    max_body: Size,
    /// How many connections may be open at once
    #[arg(long, value_name = "N", default_value = "512")]
    max_connections: NonZero<u16>,
    /// How long a client may idle, or take over a request's head or each 64 KiB of a body
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    timeout: Duration,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let defaults = Config { store: StoreKind::Sled, ..Config::default() };
        let mut config = settings.config_over(defaults)?;
        let mut made = None;
        if config.token.is_none() && config.read_token.is_none() {
            made = Some(service::new_token()?);
            config.token.clone_from(&made);
        }
        let options = ServiceOptions {
            listen: self.listen,
            tls: self.tls_cert.zip(self.tls_key),
            max_body: self.max_body,
            max_connections: self.max_connections,
            timeout: self.timeout,
        };
        service::run(&config, &options, |url, dir| {
            let (store, dir) = (config.store.to_string(), dir.to_string_lossy());
            // One line, so that a script can read it while the service runs on.
            let token = made.as_ref().map(Secret::expose);
            if settings.json {
                out!("{}", json!({ "url": url, "token": token, "store": store, "dir": dir }));
            } else {
                let token = token.map(|it| format!(" with CLSTASH_TOKEN={it}")).unwrap_or_default();
                out!("serving the {store} store in {dir} on {url}{token}");
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
