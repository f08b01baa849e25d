//! The flags that every command takes, which win over variables and the configuration file.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output;
use crate::base::error::{Error, Result};
use crate::base::log::LogLevel;
use crate::cache::Cache;
use crate::config::{Config, StoreKind};
use crate::recipe::Options;
use crate::store::{LocalStore, Root};

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Settings {
    /// The cache directory [variable: CLSTASH_DIR]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// How the directory holds binaries [variable: CLSTASH_STORE]
    #[arg(long, global = true, value_parser = store_kinds())]
    store: Option<StoreKind>,
    /// An http(s):// or s3:// store [variable: CLSTASH_REMOTE]
    #[arg(long, global = true, value_name = "URL")]
    remote: Option<String>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The layer's shared library, which the executable carries.
    #[arg(skip)]
    pub layer: &'static [u8],
}

fn store_kinds() -> impl TypedValueParser<Value = StoreKind> {
    let kind = |word: String| if word == "sled" { StoreKind::Sled } else { StoreKind::Dir };
    PossibleValuesParser::new(["dir", "sled"]).map(kind)
}

impl Settings {
    pub fn config(&self) -> Result<Config> {
        self.config_over(Config::default())
    }

    /// As [`Settings::config`], for a command that has defaults of its own.
    pub fn config_over(&self, defaults: Config) -> Result<Config> {
        let mut config = Config::from_env_over(defaults)?;
        if let Some(dir) = &self.dir {
            config.dir =
                Some(std::path::absolute(dir).map_err(|why| Error::invalid("--dir", why))?);
        }
        config.store = self.store.unwrap_or(config.store);
        if let Some(remote) = &self.remote {
            config.replace_remote(remote.into());
        }
        config.log.get_or_insert(LogLevel::Warn);
        Ok(config)
    }

    /// Whether a flag has given the setting `name`.
    pub fn has_flag(&self, name: &str) -> bool {
        match name {
            "dir" => self.dir.is_some(),
            "store" => self.store.is_some(),
            "remote" => self.remote.is_some(),
            _ => false,
        }
    }

    pub fn cache(&self) -> Result<Cache> {
        Cache::new(self.config()?)
    }

    /// Prints the results of a command that has succeeded, in the form that was asked for.
    pub fn report(&self, json: serde_json::Value, text: String) -> ExitCode {
        if self.json {
            output::json(&json);
        } else {
            output::out!("{text}");
        }
        ExitCode::SUCCESS
    }
}

/// Every `--options`, joined.
pub fn options(given: &[OsString]) -> Options {
    let texts: Vec<_> = given.iter().map(|it| crate::sys::bytes_of(it)).collect();
    Options::new(texts.join(&b' '))
}

/// The cache directory and its store, for a command that is about them.
pub fn local(cache: &Cache) -> Result<(&Arc<Root>, &dyn LocalStore)> {
    let problem = "there is no home directory to keep the cache in; set this, or give --dir";
    cache
        .tiers()
        .root()
        .zip(cache.tiers().local())
        .ok_or_else(|| Error::invalid("CLSTASH_DIR", problem))
}

/// As [`local`], for a command that changes them.
pub fn writable(cache: &Cache) -> Result<(&Arc<Root>, &dyn LocalStore)> {
    let mode = cache.config().mode;
    if !mode.writes() {
        return Err(Error::invalid(
            "CLSTASH_MODE",
            format!("it is {mode}, and this command writes"),
        ));
    }
    local(cache)
}
