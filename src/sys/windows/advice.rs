//! What users are told to do, in this system's terms.

/// The variable that names the temporary directory.
pub const TEMP_VARIABLE: &str = "TMP";

/// How to let other users read a directory.
pub const MAKE_READABLE: &str = "have its owner run `icacls DIR /grant Users:(OI)(CI)RX` on it";

/// How to get a loader that takes layers.
pub const INSTALL_CAPABLE_LOADER: &str =
    "install a newer driver, or put Khronos's OpenCL.dll beside the application";

/// Ways to use `clstash layer install`.
pub const LAYER_EXAMPLES: &str = "\
Examples:
  $env:OPENCL_LAYERS = clstash layer install   Cache everything started from this PowerShell
  clstash layer install --register             As administrator: cache every application, even
                                               an elevated one, which ignores OPENCL_LAYERS

The default directory is %LOCALAPPDATA%\\Programs\\clstash, or with --register,
%ProgramFiles%\\clstash. Install it again after upgrading clstash.";

/// How to use `clstash env`.
pub const ENV_EXAMPLES: &str = "\
Examples:
  clstash env | Invoke-Expression   Cache everything that is started from this PowerShell";

/// The line that sets a variable in PowerShell, to which curly single quotes are quotes too.
pub fn assignment(name: &str, value: &str) -> String {
    let doubled = |text: String, quote: char| text.replace(quote, &format!("{quote}{quote}"));
    format!("$env:{name} = '{}'", "'‘’‚‛".chars().fold(value.to_owned(), doubled))
}
