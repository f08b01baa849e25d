//! What options tell the preprocessor, however a driver reads them.

use std::path::Path;

use super::tokens::contains;
use super::{Unit, limits, lossy};
use crate::base::outcome::BypassReason;
use crate::recipe::options::{Flag, Options, Reading};
use crate::sys::{self, headers};

/// Beginnings of options that read files, write files, change how headers are found, or pass on
/// options that might.
const UNFOLLOWED: &[&str] = &[
    "@",
    "--",
    "-B",
    "-F",
    "-M",
    "-Wa,",
    "-Wb,",
    "-Wf,",
    "-Wl,",
    "-Wp,",
    "-X",
    "-add-plugin",
    "-chain-include",
    "-config",
    "-cxx-isystem",
    "-dependency-",
    "-dump",
    "-fauto-profile",
    "-fcoverage",
    "-fembed-offload",
    "-fmodule",
    "-fms-",
    "-fpass-plugin",
    "-fplugin",
    "-fprebuilt-",
    "-fprofile",
    "-fsanitize",
    "-fsave-",
    "-ftime-trace",
    "-fxray",
    "-i",
    "-l",
    "-mlink-",
    "-mllvm",
    "-plugin",
    "-remap",
    "-resource-dir",
    "-save-",
    "-traditional",
    "-vfsoverlay",
    "-working-directory",
];

/// Parts of the names of options, other than `-g...`, that put paths in the binary.
const DEBUG_INFO: &[&str] = &["debug", "line-info", "lineinfo", "profiling"];

/// One reading of some options.
#[derive(Default)]
pub struct Flags {
    pub search: Vec<Vec<u8>>,
    pub forced: Vec<Vec<u8>>,
    /// Each `-D` and `-U`, as the directive that it stands for.
    pub macros: Vec<Vec<u8>>,
    /// The options that are none of the above.
    others: Vec<Vec<u8>>,
}

impl Flags {
    /// The caller's options in each way of [`Reading::ALL`], and then the driver's.
    pub fn of(unit: Unit<'_>, working: Option<&Path>) -> Result<Vec<Self>, BypassReason> {
        let mut readings = Vec::new();
        for options in [unit.options, &unit.compiler.options] {
            limits::OPTION_BYTES.check(options.as_bytes().len())?;
            for reading in Reading::ALL {
                let flags = Self::parse(reading, options.as_bytes());
                flags.check()?;
                readings.push(flags);
            }
            refuse_unknown_paths(options, working)?;
        }
        Self::refuse_run_on_definitions(&readings)?;
        Ok(readings)
    }

    /// Whether some reading has an option that puts paths in the binary.
    pub fn debug_info(readings: &[Self]) -> bool {
        readings.iter().flat_map(|flags| &flags.others).any(|word| {
            let holds = |part: &&str| contains(word, part.as_bytes());
            (word.starts_with(b"-g") && word != b"-g0")
                || word == b"-G"
                || DEBUG_INFO.iter().any(holds)
        })
    }

    /// Whether quoting in a path makes some driver see other options than those in the key.
    pub fn paths_spill(readings: &[Self], options: &Options) -> bool {
        if !options.paths().any(|(_, path)| path.iter().any(|byte| b"\"'\\".contains(byte))) {
            return false;
        }
        let mut keyed = options.words();
        keyed.retain(|word| word != Flag::Force.text());
        let keyed = keyed.join(&b' ');
        readings.iter().zip(Reading::ALL).any(|(flags, reading)| {
            let keyed = Self::parse(reading, &keyed);
            (&keyed.macros, &keyed.others) != (&flags.macros, &flags.others)
        })
    }

    /// A compiler joins the `-D` into one text, where a comment or a continued line may run on from
    /// one into the next.
    fn refuse_run_on_definitions(readings: &[Self]) -> Result<(), BypassReason> {
        let lines = || readings.iter().flat_map(|flags| &flags.macros);
        let any_closes = lines().any(|line| contains(line, b"*/"));
        let leaves_open = |line: &[u8]| {
            memchr::memmem::rfind(line, b"/*").is_some_and(|at| !contains(&line[at + 2..], b"*/"))
        };
        match lines().find(|line| (any_closes && leaves_open(line)) || line.ends_with(b"??/")) {
            Some(line) => {
                Err(BypassReason::UncertainOption(format!("that makes `{}`", lossy(line))))
            }
            None => Ok(()),
        }
    }

    fn parse(reading: Reading, text: &[u8]) -> Self {
        let mut flags = Self::default();
        let text =
            if reading == Reading::Shell { sys::for_shell_reading(text) } else { text.into() };
        let mut words = reading.words(&text).into_iter();
        while let Some(word) = words.next() {
            let Some(flag) = Flag::starting(&word) else {
                if matches!(word[..], [b'-', _, ..] | [b'@', ..]) {
                    flags.others.push(word);
                }
                continue;
            };
            let value = match &word[flag.text().len()..] {
                [] => words.next().unwrap_or_default(),
                joined => joined.to_vec(),
            };
            match flag {
                Flag::Search => flags.search.push(value),
                Flag::Force => flags.forced.push(value),
                Flag::Define => flags.macros.push(definition(first_line(&value))),
                Flag::Undefine => flags.macros.push([b"#undef ", first_line(&value)].concat()),
            }
        }
        flags
    }

    fn check(&self) -> Result<(), BypassReason> {
        limits::SEARCH_PATHS.check(self.search.len())?;
        let unfollowed = |word: &&Vec<u8>| {
            *word == b"-o" || UNFOLLOWED.iter().any(|start| word.starts_with(start.as_bytes()))
        };
        if let Some(word) = self.others.iter().find(unfollowed) {
            return Err(BypassReason::UncertainOption(lossy(word)));
        }
        // `-I-` splits the search path, and `-I=dir` starts from the system root.
        match self.search.iter().find(|path| matches!(path[..], [b'-' | b'=', ..])) {
            Some(path) => Err(BypassReason::UncertainOption(format!("-I{}", lossy(path)))),
            None => Ok(()),
        }
    }
}

/// Vendors add options of their own, so the list above is never complete. Any other option that is
/// given a path may read it, or, as Intel's `-s` does, seek headers beside it.
fn refuse_unknown_paths(options: &Options, working: Option<&Path>) -> Result<(), BypassReason> {
    let mut previous = Vec::new();
    for written in options.others() {
        let word = Reading::QuotesDropped.words(written).concat();
        let word = word.strip_prefix(b"'").unwrap_or(&word);
        if Flag::starting(word).is_some() {
            previous.clear();
            continue;
        }
        let is_option = word.starts_with(b"-");
        let value = match memchr::memchr(b'=', word) {
            _ if !is_option => word,
            Some(at) if !word.starts_with(b"-cl-std=") => &word[at + 1..],
            _ => &[],
        };
        if is_option {
            previous.clear();
        }
        previous.push(lossy(written));
        if word.iter().any(|byte| b"/\\".contains(byte)) || names_a_file(value, working) {
            return Err(BypassReason::UncertainOption(previous.join(" ")));
        }
    }
    Ok(())
}

/// Whether a word with no slash has a file's extension, or is the name of a file that exists.
fn names_a_file(word: &[u8], working: Option<&Path>) -> bool {
    let has_extension =
        word.windows(2).any(|pair| pair[0] == b'.' && pair[1].is_ascii_alphabetic());
    // A file that happens to be called `1` is no reason to bypass `-maxrregcount=1`.
    let is_name = word.iter().any(|byte| !byte.is_ascii_digit());
    has_extension || (is_name && working.is_some_and(|it| it.join(headers::path(word)).exists()))
}

/// Compilers cut a definition short at a line break.
fn first_line(value: &[u8]) -> &[u8] {
    &value[..memchr::memchr2(b'\n', b'\r', value).unwrap_or(value.len())]
}

fn definition(value: &[u8]) -> Vec<u8> {
    match memchr::memchr(b'=', value) {
        Some(at) => [b"#define ", &value[..at], b" ", &value[at + 1..]].concat(),
        None => [b"#define ", value, b" 1"].concat(),
    }
}
