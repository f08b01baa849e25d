//! How the executable behaves as a command, whatever it is asked to do.

use std::process::Stdio;

use crate::common::{Ran, Run, Sandbox, assert_has};

/// The commands that `help` lists below `path`, to any depth.
fn commands(sandbox: &Sandbox, path: &[String]) -> Vec<(Vec<String>, String)> {
    let help = sandbox.clstash(path).arg("--help").ok().stdout;
    let Some((_, listed)) = help.split_once("Commands:\n") else {
        return vec![(path.to_vec(), help)];
    };
    let lines = listed.lines().take_while(|line| !line.is_empty());
    let names = lines
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    names
        .filter(|name| *name != "help")
        .flat_map(|name| commands(sandbox, &[path, &[name.into()]].concat()))
        .collect()
}

#[test]
fn every_command_has_an_example_and_a_manual_page() {
    let sandbox = Sandbox::new();
    sandbox.clstash(["man", "man pages"]).ok();
    let commands = commands(&sandbox, &[]);
    assert!(commands.len() > 15, "{commands:?}");
    for (path, help) in commands {
        assert_has(
            help.split_once("Example").unwrap_or_else(|| panic!("{help}")).1,
            &path.join(" "),
        );
        assert!(sandbox.path(format!("man pages/clstash-{}.1", path.join("-"))).exists());
    }
    assert_has(&sandbox.clstash(["man"]).ok().stdout, ".TH clstash 1");
}

#[test]
fn bash_completes_commands_and_flags_but_not_hidden_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("script", sandbox.clstash(["completions", "bash"]).ok().stdout);
    let complete = |words: &[&str]| {
        let script = r#". ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _clstash clstash "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
        sandbox.command("bash").args(["-c", script, "bash", "clstash"]).args(words).ok().stdout
    };
    assert_eq!(complete(&["cache", "wa"]), "warm\n");
    assert_eq!(complete(&["cache", "warm", "--rec"]), "--recorded\n");
    assert_eq!(complete(&["wor"]), "\n");
}

#[test]
fn a_closed_pipe_is_quiet() {
    let sandbox = Sandbox::new();
    for arguments in [
        &["devices"][..],
        &["cache", "stats", "--json"],
        &["completions", "zsh"],
        &["man"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox.clstash(arguments).stdout(writer).stderr(Stdio::piped()).output();
        assert_eq!(Ran::expect(output.unwrap(), 0).stderr, "", "{arguments:?}");
    }
}

#[test]
fn no_color_turns_styles_off_on_a_terminal() {
    let sandbox = Sandbox::new().env("TERM", "xterm").env("CLSTASH", crate::common::executable());
    let is_styled = |no_color: &str| {
        let mut terminal = sandbox.command("script");
        terminal.args(["-qec", "\"$CLSTASH\" --help", "/dev/null"]).env("NO_COLOR", no_color);
        terminal.ok().stdout.contains('\x1b')
    };
    assert_eq!([is_styled(""), is_styled("1")], [true, false]);
}
