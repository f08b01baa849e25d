//! `clstash keygen`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use crate::base::error::Result;
use crate::cli::commands::settings::Settings;
use crate::object::signing::SecretKey;

const EXAMPLES: &str = "\
Examples:
  clstash keygen ci.key
  CLSTASH_SIGNING_KEY=ci.key clstash cache push        Where entries are made
  CLSTASH_TRUSTED_KEYS=ci.key.pub clstash cache pull   Where they are used";

/// Make an Ed25519 key to sign entries with
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where the secret key goes. The public key goes to FILE.pub
    file: PathBuf,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let mut public = self.file.clone().into_os_string();
        public.push(".pub");
        let key = SecretKey::generate(&self.file, public.as_ref())?.public();
        let (secret, public) = (self.file.to_string_lossy(), public.to_string_lossy());
        let key = key.to_string();
        Ok(settings.report(
            json!({ "secret_file": secret, "public_file": public, "public_key": key }),
            format!("wrote the secret key to {secret}, and the public key {key:.16} to {public}"),
        ))
    }
}
