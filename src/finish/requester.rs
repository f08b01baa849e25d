//! What `clstash run` must know of an application, to work for it with that one's settings.
//!
//! It passes through a file, so it holds no secret. Where the application's remote and token are the
//! very ones that `run` has, workers get those. Otherwise they get no remote.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::key::{Digest, FieldHasher};
use crate::config::Config;
use crate::drivers::variables::Role;
use crate::drivers::{self, LaunchWatch};
use crate::opencl::entry_points::loader_variable;
use crate::recipe::identity::Identity;
use crate::sys;

/// How the names start of the variables that say which loader and drivers a process gets.
const LOADING: [&str; 3] = ["OCL_ICD_", "OPENCL_VENDOR_PATH", "LD_LIBRARY_PATH"];

/// The process that asks for work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requester {
    /// Its settings, as variables, without the secrets.
    settings: Vec<(String, OsString)>,
    /// Stands for its remote and its token.
    remote: Digest,
    /// The device that it works with.
    identity: Identity,
    /// Those of its variables that decide which devices it sees, and what they compile.
    variables: Vec<(OsString, OsString)>,
    /// Its loader, which may be one of its own that knows other drivers.
    loader: Option<OsString>,
    /// Where its launches leave their code.
    driver_cache: Option<OsString>,
}

impl Requester {
    /// This process, as it works with `config` for a device with `identity`.
    pub fn this(config: &Config, identity: &Identity) -> Self {
        let dir = config.dir.as_ref().and_then(|dir| std::path::absolute(dir).ok());
        let public = Config { dir, remote: None, token: None, read_token: None, ..config.clone() };
        let mut variables = variables_for(identity, &config.key_variables);
        for (name, value) in &mut variables {
            if let Some(whole) = name.to_str().and_then(loader_variable) {
                value.clone_from(whole);
            }
        }
        Self {
            settings: public.variables(),
            remote: digest_of_remote(config),
            identity: identity.clone(),
            variables,
            loader: sys::library::loaded_loader().map(Into::into),
            driver_cache: LaunchWatch::driver_cache().map(Into::into),
        }
    }

    /// Its settings, as far as a process that has the settings `own` can have them.
    pub fn config(&self, own: &Config) -> Result<Config> {
        let mut config = Config::from_variables(&self.settings)?;
        if self.remote == digest_of_remote(own) {
            config.remote.clone_from(&own.remote);
            config.token.clone_from(&own.token);
        }
        Ok(config)
    }

    /// The device that it works with.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Where its launches leave their code.
    pub fn driver_cache(&self) -> Option<PathBuf> {
        self.driver_cache.as_ref().map(Into::into)
    }

    /// Has a worker see the device as the requester does.
    pub(super) fn prepare(&self, worker: &mut Command, config: &Config) {
        for (name, _) in variables_for(&self.identity, &config.key_variables) {
            worker.env_remove(name);
        }
        worker.envs(self.variables.iter().cloned());
        worker.envs(self.loader.iter().map(|loader| ("OPENCL_DYLIB_PATH", loader)));
        // The user's layers are for the application, and may write where it does.
        worker.env_remove(super::spool::LAYERS);
    }
}

/// This process's variables that matter to a device with `identity`, but for any that holds a secret.
fn variables_for(identity: &Identity, key_variables: &[String]) -> Vec<(OsString, OsString)> {
    let of_driver = drivers::of(identity).variables();
    let matters = |name: &str| {
        let is_for_loading = LOADING.iter().any(|start| name.starts_with(start));
        is_for_loading || of_driver.role(name, key_variables) != Role::Foreign
    };
    let is_wanted = |name: &str| matters(name) && !drivers::variables::is_secret(name);
    std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_wanted)).collect()
}

fn digest_of_remote(config: &Config) -> Digest {
    let mut hasher = FieldHasher::new("remote");
    for secret in [&config.remote, &config.token] {
        hasher.field("secret", secret.as_ref().map_or("", |secret| secret.expose()));
    }
    hasher.finish()
}
