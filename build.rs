//! Builds the loader layer for the executable to carry, since `cargo install` installs no library.
//!
//! The layer is this same package with other features, so Cargo runs again, in a target directory
//! of its own. `CLSTASH_LAYER_FILE` names a layer that is built already, or is `none` where nothing
//! will be run, as for lints and documentation.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_LAYER").is_some() && !is_for_windows() {
        // Khronos's loader unloads layers at exit, while other threads may still be inside.
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
        // By this name, copies of the layer know each other.
        println!("cargo::rustc-link-arg=-Wl,-soname,libclstash_layer.so");
    }
    if env::var_os("CARGO_FEATURE_CLI").is_none() {
        return;
    }
    println!("cargo::rerun-if-env-changed=CLSTASH_LAYER_FILE");
    let out = PathBuf::from(variable("OUT_DIR"));
    let carried = out.join("layer.so");
    let layer = match env::var_os("CLSTASH_LAYER_FILE").filter(|path| !path.is_empty()) {
        Some(path) if path == "none" => {
            return fs::write(carried, []).expect("OUT_DIR can be written");
        }
        Some(path) => {
            println!("cargo::rerun-if-changed={}", path.display());
            path.into()
        }
        None => build(&out),
    };
    if let Err(error) = fs::read(&layer).and_then(|bytes| fs::write(carried, bytes)) {
        println!("cargo::error=can't copy the layer from {}: {error}", layer.display());
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("Cargo sets {name}: {error}"))
}

fn is_for_windows() -> bool {
    env::var_os("CARGO_CFG_WINDOWS").is_some()
}

fn build(out: &Path) -> PathBuf {
    for input in ["src", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    // Beside `build/`, every set of features shares it, and `cargo clean` removes it.
    let shared = out.ancestors().take(4).find(|dir| dir.ends_with("build")).and_then(Path::parent);
    let dir = shared.unwrap_or(out).join("clstash-layer");
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));

    let cargo = |offline: bool| {
        let mut cargo = Command::new(variable("CARGO"));
        cargo.args(["rustc", "--lib", "--crate-type=cdylib", "--locked", "--no-default-features"]);
        cargo.args(["--features=layer", "--target", &target, "--target-dir"]).arg(&dir);
        cargo.args((profile == "release").then_some("--release"));
        cargo.args(offline.then_some("--offline")).args(["--", "-Cstrip=symbols"]);
        // This script would inherit the outer build's features, and start a third.
        let inherited = env::vars_os().map(|(name, _)| name);
        for name in inherited.filter(|name| name.to_string_lossy().starts_with("CARGO_FEATURE_")) {
            cargo.env_remove(name);
        }
        cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_BUILD_BUILD_DIR", &dir);
        cargo.stdout(std::io::stderr()).status().is_ok_and(|status| status.success())
    };
    // The outer build has fetched every crate, unless it chose other versions than the locked ones.
    if !cargo(true) && !cargo(false) {
        eprintln!("The loader layer did not build. CLSTASH_LAYER_FILE can name one that is built.");
        std::process::exit(1);
    }
    dir.join(target).join(profile).join(if is_for_windows() {
        "clstash.dll"
    } else {
        "libclstash.so"
    })
}
