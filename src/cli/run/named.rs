//! Finds the loaders that a command will bring, in the files that it names.
//!
//! Those are the words of its line, the paths in any script among them, and the Python packages
//! that these import. Preloading a loader displaces every other, so it is done only on such evidence.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::sys::loaders::{self, kind_of, linked_with};
use crate::sys::{self, LibraryKind};

const LARGEST_SCRIPT: u64 = 256 << 10;
/// A line may name thousands of files, as data.
const MOST_WORDS: usize = 256;
const MOST_FILES: usize = 32;
/// How far below a Python package its libraries are looked for, as in `lightgbm/lib/FILE`.
const PACKAGE_DEPTH: usize = 2;

/// The loaders that the files which `line` names are linked with, or have linked in.
pub fn loaders(line: &[OsString]) -> BTreeSet<PathBuf> {
    if !loaders::CAN_REPLACE {
        return BTreeSet::new();
    }
    let mut texts: Vec<_> = line.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut files = Vec::new();
    let parts = texts.iter().flat_map(|text| words(text)).map(Path::new);
    for word in line.iter().map(Path::new).chain(parts).take(MOST_WORDS) {
        add(&mut files, word);
    }
    for script in files.clone().iter().filter_map(|file| script(file)) {
        let is_file = |word: &&str| word.contains('/') || word.contains(".so") || is_python(word);
        words(&script).filter(is_file).for_each(|word| add(&mut files, word.as_ref()));
        texts.push(script);
    }
    // The interpreter is asked a question, so a file that is merely mentioned must be a trusted one.
    let is_trusted = |file: &Path| {
        file.ends_with(&line[0])
            || file.metadata().is_ok_and(|it| sys::other_writer(file, &it).is_none())
    };
    let python = files.iter().find(|file| {
        is_python(&file.file_name().unwrap_or_default().to_string_lossy()) && is_trusted(file)
    });
    let imported = python.map(|python| libraries_of(&imports(&texts), python)).unwrap_or_default();

    let callers = imported.into_iter().filter(|library| kind_of(library).is_some());
    let linked = files.into_iter().chain(callers).flat_map(|file| linked_with(&file));
    let linked: BTreeSet<_> = linked.filter_map(|library| library.canonicalize().ok()).collect();
    linked.into_iter().filter(|library| kind_of(library) == Some(LibraryKind::Loader)).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| it.is_whitespace() || "\"'`;,()|&<>=!".contains(it))
        .filter(|word| !word.is_empty())
}

fn is_python(name: &str) -> bool {
    name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') == "python"
}

/// Adds the file that `word` names, in the working directory or in `PATH`.
fn add(files: &mut Vec<PathBuf>, word: &Path) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).filter(|_| word.components().count() == 1);
    let here = (!is_python(&word.to_string_lossy())).then(|| ".".into());
    let found = dirs.chain(here).map(|dir| dir.join(word)).find(|file| file.is_file());
    if let Some(file) = found.filter(|file| files.len() < MOST_FILES && !files.contains(file)) {
        files.push(file);
    }
}

fn script(file: &Path) -> Option<String> {
    let (bytes, _) = sys::read_regular(file, LARGEST_SCRIPT).ok()?;
    let has_extension = file.extension().is_some_and(|it| it == "py" || it == "sh");
    (has_extension || bytes.starts_with(b"#!")).then(|| String::from_utf8_lossy(&bytes).into())
}

/// The words that may be the names of imported packages.
fn imports(texts: &[String]) -> BTreeSet<&str> {
    let statements = texts.iter().flat_map(|text| text.split(['\n', ';', '"', '\'']));
    let importing = statements.filter(|it| matches!(words(it).next(), Some("import" | "from")));
    let modules = texts.windows(2).filter(|pair| pair[0] == "-m").map(|pair| &*pair[1]);
    let names = importing.flat_map(words).chain(modules).filter_map(|it| it.split('.').next());
    names.filter(|name| !name.is_empty() && !name.contains('/')).collect()
}

/// The shared libraries of those `packages` that the interpreter `python` has.
fn libraries_of(packages: &BTreeSet<&str>, python: &Path) -> Vec<PathBuf> {
    if packages.is_empty() {
        return Vec::new();
    }
    let mut ask = Command::new(python);
    ask.args(["-c", "import sys; print(*sys.path, sep='\\n')"]);
    let search_path = sys::output_within(&mut ask, Duration::from_secs(10)).unwrap_or_default();
    let search_path = String::from_utf8_lossy(&search_path);
    let dirs = packages.iter().filter_map(|package| {
        search_path.lines().map(|dir| Path::new(dir).join(package)).find(|dir| dir.is_dir())
    });
    let files = dirs.flat_map(|dir| walkdir::WalkDir::new(dir).max_depth(PACKAGE_DEPTH)).flatten();
    let paths = files.map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.extension().is_some_and(|it| it == "so")).collect()
}
