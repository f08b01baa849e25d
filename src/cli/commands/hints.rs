//! Turns the mistakes that other tools' habits lead to into pointers.

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Other caches' names for the subcommands of `cache`.
const SYNONYMS: [(&str, &str); 4] =
    [("clean", "clear"), ("ls", "list"), ("rm", "remove"), ("info", "show")];

/// Puts a better tip in a usage `error` of `cli`, where there is one.
pub fn improve(mut error: clap::Error, cli: &clap::Command) -> clap::Error {
    let text = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let tip = match error.kind() {
        ErrorKind::InvalidSubcommand => cache_command(&text(ContextKind::InvalidSubcommand), cli),
        ErrorKind::UnknownArgument => compiler_option(&text(ContextKind::InvalidArg), cli),
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn cache_command(given: &str, cli: &clap::Command) -> Option<String> {
    let name = SYNONYMS.iter().find(|(other, _)| *other == given).map_or(given, |(_, own)| own);
    cli.find_subcommand("cache")?.find_subcommand(name)?;
    Some(format!("the command is `clstash cache {name}`"))
}

/// `given` is a flag as the parser saw it: `-D` for `-DN=4`, and `-c` for `-cl-std=CL2.0`.
fn compiler_option(given: &str, cli: &clap::Command) -> Option<String> {
    let mut command = cli;
    for word in std::env::args_os() {
        command = command.find_subcommand(word).unwrap_or(command);
    }
    let takes_options = command.get_arguments().any(|it| it.get_long() == Some("options"));
    let is_compilers = ["-D", "-I", "-U", "-W", "-c", "-g", "-w"].contains(&given);
    let tip = "compiler options go in --options, such as --options '-D N=4 -I include'";
    (takes_options && is_compilers).then(|| tip.to_owned())
}
