//! `clstash doctor`.

use std::process::ExitCode;

use serde_json::json;

use crate::base::error::Result;
use crate::cli::commands::output::{self, out};
use crate::cli::commands::settings::Settings;
use crate::cli::doctor::{self, Check, Status};

/// Check the loader, layer, devices and directories, and make a round trip on each device
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash doctor\n  clstash doctor --dir /opt/cache --json")]
pub struct Args {}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let mut checks = Vec::new();
        let mut report = |check: Check| {
            if !settings.json {
                show(&check);
            }
            checks.push(check);
        };
        doctor::examine(settings.cache(), settings.layer, &mut report);

        let passed = checks.iter().all(|check| check.status != Status::Failed);
        if settings.json {
            output::json(&json!({ "passed": passed, "checks": checks }));
        }
        Ok(output::status(passed))
    }
}

fn show(check: &Check) {
    let status = match check.status {
        Status::Ok => "ok",
        Status::Warning => "warning",
        Status::Failed => "FAILED",
    };
    out!("{status:8} {}: {}", check.name, check.detail);
    if let Some(remedy) = &check.remedy {
        out!("{:8} To mend it: {remedy}", "");
    }
}
