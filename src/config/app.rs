//! The name that an application's profile is kept under.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::Config;

/// As the name of an application, this turns profiles off.
const NONE: &str = "none";

/// Executables that run many applications, without any version at the end of their names.
const INTERPRETERS: &[&str] = &[
    "python", "pythonw", "pypy", "julia", "java", "dotnet", "mono", "node", "ruby", "perl", "lua",
    "luajit",
];

/// What shows an argument to be a script, even once the process has left its directory.
const SCRIPTS: &[&str] =
    &["py", "pyw", "pyz", "jl", "jar", "dll", "exe", "js", "mjs", "rb", "pl", "lua"];

impl Config {
    /// The name of this process's application, unless it is to have no profile.
    pub(crate) fn app_name(&self) -> Option<String> {
        match &self.app {
            Some(name) => (name != NONE).then(|| name.clone()),
            None => name_in(&Vec::from_iter(env::args_os())),
        }
    }
}

/// The name of the executable in this command line, or of the script that it runs.
fn name_in(command: &[OsString]) -> Option<String> {
    let (executable, arguments) = command.split_first()?;
    let executable = file_name(executable.as_ref())?;
    let executable = executable.strip_suffix(env::consts::EXE_SUFFIX).unwrap_or(&executable);
    let family = executable.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    if INTERPRETERS.contains(&family) {
        return script_in(arguments).or_else(|| Some(family.to_owned()));
    }
    Some(executable.to_owned())
}

/// Profiles are shared, so no argument is taken for a name unless it is a file's or a module's.
fn script_in(arguments: &[OsString]) -> Option<String> {
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match &*argument.to_string_lossy() {
            "-m" => return file_name(arguments.next()?.as_ref()),
            "-c" | "-e" | "-" => return None,
            "-cp" | "-classpath" | "--class-path" => drop(arguments.next()),
            option if option.starts_with('-') => {}
            _ if is_script(argument.as_ref()) => return file_name(argument.as_ref()),
            _ => {}
        }
    }
    None
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|it| SCRIPTS.iter().any(|known| it == *known)) || path.is_file()
}

fn file_name(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_application_is_named_after_its_executable_or_its_script() {
        let dir = tempfile::tempdir().unwrap();
        let tool = dir.path().join("outil é");
        std::fs::write(&tool, "").unwrap();
        for (command, name) in [
            (&["/usr/bin/darktable", "photo.py"][..], "darktable"),
            (&["./x264"], "x264"),
            (&["python3.11", "-u", "-W", "ignore", "jobs/train.py", "other.py"], "train.py"),
            (&["/usr/bin/python3", tool.to_str().unwrap()], "outil é"),
            (&["python", "-m", "pytest", "test_a.py"], "pytest"),
            (&["python3", "-c", "print('secret.py')", "a.py"], "python"),
            (&["java", "-jar", "/opt/tool.jar"], "tool.jar"),
            (&["java", "-cp", "library.jar", "Main", "secret"], "java"),
        ] {
            let command = Vec::from_iter(command.iter().map(OsString::from));
            assert_eq!(name_in(&command).as_deref(), Some(name));
        }
        assert_eq!(name_in(&[]), None);
    }

    #[test]
    fn the_setting_names_an_application_or_turns_profiles_off() {
        let name = |app: &str| Config { app: Some(app.into()), ..Config::default() }.app_name();
        assert_eq!(name("render farm").as_deref(), Some("render farm"));
        assert_eq!(name("none"), None);
    }
}
