//! The files through which every application is given a layer.

use std::env;
use std::path::{Path, PathBuf};

use super::dirs;
use crate::sys::{Hook, Users};

/// The file that names `layer` in the directory that newer loaders read.
pub fn loaders_hook(layer: &str) -> Option<Hook> {
    Some(Hook { file: "/etc/OpenCL/layers/clstash.lay".into(), line: layer.to_owned() })
}

/// The lines that put `layer` first in `OPENCL_LAYERS` at each login, and copy that list to the
/// variable `copy`.
pub fn hooks(layer: &str, users: Users, copy: &str) -> Vec<Hook> {
    let (profiles, config_dir) = match users {
        Users::All => (vec!["/etc/profile.d/clstash.sh".into()], Some("/etc".into())),
        Users::ThisOne => (users_profiles(), dirs::user_config_dir()),
    };
    let others = "${OPENCL_LAYERS:+:$OPENCL_LAYERS}";
    let quoted = super::advice::quoted(layer);
    let line = format!(
        "case :${{OPENCL_LAYERS-}}: in *:{quoted}:*) ;; *) OPENCL_LAYERS={quoted}{others}; \
         export OPENCL_LAYERS {copy}=\"$OPENCL_LAYERS\" ;; esac # from `clstash enable`"
    );
    let hook = |file| Hook { file, line: line.clone() };
    let mut hooks: Vec<_> = profiles.into_iter().map(hook).collect();

    // Desktops and users' services get their variables from systemd, which reads these as syntax.
    let is_plain = !layer.contains(['$', '\\', '"', '\'']);
    if let (Some(dir), true) = (config_dir, is_plain) {
        let file = dir.join("environment.d/60-clstash.conf");
        let line = format!("OPENCL_LAYERS={layer}{others}\n{copy}=$OPENCL_LAYERS");
        hooks.push(Hook { file, line });
    }
    hooks
}

/// What the user's login shells read.
fn users_profiles() -> Vec<PathBuf> {
    let Some(home) = env::home_dir() else { return Vec::new() };
    let mut profiles = vec![home.join(".profile")];
    // Either of these keeps bash from reading `.profile`.
    let of_bash = [".bash_profile", ".bash_login"].map(|name| home.join(name));
    profiles.extend(of_bash.into_iter().find(|file| file.exists()));
    if shell().is_some_and(|name| name == "zsh") {
        profiles.push(env::var_os("ZDOTDIR").map_or(home, PathBuf::from).join(".zprofile"));
    }
    profiles
}

fn shell() -> Option<String> {
    Some(Path::new(&env::var_os("SHELL")?).file_name()?.to_str()?.to_owned())
}

/// The user's shell, if it reads none of the [`hooks`].
pub fn unreached_shell() -> Option<String> {
    shell().filter(|name| ["csh", "fish", "nu", "tcsh"].contains(&name.as_str()))
}

/// From now on, this process makes files that every user can read, and no other can write.
pub fn make_readable_files() {
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
}
