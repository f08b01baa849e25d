//! What users are told to do, in this system's terms.

/// The variable that names the temporary directory.
pub const TEMP_VARIABLE: &str = "TMPDIR";

/// How to let other users read a directory.
pub const MAKE_READABLE: &str = "have its owner run `chmod -R go+rX` on it";

/// How to get a loader that takes layers.
pub const INSTALL_CAPABLE_LOADER: &str = "install clstash from its wheel, .deb or archive, which \
    carry one; or copy libOpenCL.so.1 from ocl-icd 2.3 or later to lib/clstash, beside clstash's bin";

/// Ways to use `clstash layer install`.
pub const LAYER_EXAMPLES: &str = "\
Examples:
  export OPENCL_LAYERS=\"$(clstash layer install)\"   Cache everything started from this shell
  clstash layer install /usr/local/lib              For a Dockerfile or a service unit

The default directory is ~/.local/lib. Install it again after upgrading clstash.";

/// How to use `clstash env`.
pub const ENV_EXAMPLES: &str = "\
Examples:
  eval \"$(clstash env)\"   Cache everything that is started from this shell";

/// The line that sets a variable in a POSIX shell.
pub fn assignment(name: &str, value: &str) -> String {
    format!("export {name}={}", quoted(value))
}

/// `text` as one word of a POSIX shell's.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
