//! The `clstash` executable.

/// The loader layer's shared library, which `build.rs` makes.
static LAYER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.so"));

fn main() -> std::process::ExitCode {
    clstash::cli_main(LAYER)
}
