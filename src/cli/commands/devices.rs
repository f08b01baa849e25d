//! `clstash devices`.

use std::process::ExitCode;

use serde_json::json;

use super::settings::Settings;
use super::{output, table};
use crate::base::error::Result;
use crate::opencl::Selector;

/// List this machine's OpenCL devices
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash devices\n  clstash devices --device gpu --json")]
pub struct Args {
    /// List only these: cpu, gpu, an index, part of a name, or platform=TEXT,name=TEXT
    #[arg(long, value_name = "SELECTOR")]
    device: Vec<Selector>,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let devices = Selector::any_of(&self.device)?;
        if settings.json {
            let config = settings.config()?;
            let mut rows = Vec::new();
            for it in &devices {
                let identity = crate::drivers::identify_with(it, &config)?;
                rows.push(json!({
                    "index": it.index,
                    "name": it.name,
                    "type": it.device_type.to_string(),
                    "platform": it.platform,
                    "driver": it.driver,
                    "identity": identity.digest().to_string(),
                    "facts": identity.facts,
                }));
            }
            output::json_list("devices", &rows);
        } else {
            let rows = devices.into_iter().map(|it| {
                [it.index.to_string(), it.device_type.to_string(), it.name, it.platform, it.driver]
            });
            table::print(["INDEX", "TYPE", "NAME", "PLATFORM", "DRIVER"], rows);
        }
        Ok(ExitCode::SUCCESS)
    }
}
