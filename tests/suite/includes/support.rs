//! A program in a temporary directory, and a real preprocessor to compare with.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use clstash::testing::base::key::Digest;
use clstash::testing::base::outcome::BypassReason;
use clstash::testing::recipe::Options;
use clstash::testing::recipe::includes::{Compiler, EmbeddedHeader, Headers, Staged, Unit};
use tempfile::TempDir;

/// In files, sources and options, `$ROOT` stands for the directory.
pub struct Program {
    _guard: TempDir,
    pub root: PathBuf,
    pub source: Vec<u8>,
    pub options: Options,
    pub compiler: Compiler,
    pub embedded: Vec<EmbeddedHeader>,
    pub working: PathBuf,
}

impl Program {
    /// The working directory is `$ROOT/work`.
    pub fn new(source: &str, options: &str, files: &[(&str, &str)]) -> Self {
        let guard = TempDir::new().unwrap();
        let root = guard.path().canonicalize().unwrap().join("tree");
        let working = root.join("work");
        fs::create_dir_all(&working).unwrap();
        let rooted = |text: &str| text.replace("$ROOT", root.to_str().unwrap());
        let (source, options) = (rooted(source).into(), Options::new(rooted(options)));
        let (compiler, embedded) = Default::default();
        let program = Self { _guard: guard, root, source, options, compiler, embedded, working };
        files.iter().for_each(|(name, text)| program.write(name, text));
        program
    }

    pub fn rooted(&self, text: &str) -> String {
        text.replace("$ROOT", self.root.to_str().unwrap())
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, self.rooted(text)).unwrap();
    }

    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.root.join(target), self.root.join(name)).unwrap();
    }

    pub fn embed(&mut self, name: &str, text: &str) {
        self.embedded.push(EmbeddedHeader { name: name.into(), text: self.rooted(text).into() });
    }

    pub fn unit(&self) -> Unit<'_> {
        let Self { source, options, compiler, embedded, .. } = self;
        Unit { source, options, compiler, embedded }
    }

    pub fn scan(&self) -> Result<Headers, BypassReason> {
        Headers::scan(self.unit(), Some(&self.working))
    }

    pub fn fingerprint(&self) -> Digest {
        self.scan().unwrap().fingerprint()
    }

    /// The code of the reason to bypass.
    pub fn bypass(&self) -> Option<&'static str> {
        self.scan().err().map(|reason| reason.code())
    }

    pub fn sought(&self) -> Vec<String> {
        self.scan().unwrap().sought().into_iter().map(|sought| sought.name).collect()
    }

    /// The files found, from the root.
    pub fn found(&self) -> Vec<String> {
        let relative =
            |path: &PathBuf| path.strip_prefix(&self.root).unwrap().display().to_string();
        found(&self.scan().unwrap()).iter().map(relative).collect()
    }

    pub fn preprocess(&self, order: Order) -> Option<Preprocessed> {
        preprocess(&self.source, &self.options, &self.working, order)
    }

    pub fn delete(&self) {
        fs::remove_dir_all(&self.root).unwrap();
    }
}

/// What a lone source seeks.
pub fn sought(source: &str, options: &str) -> Vec<String> {
    Program::new(source, options, &[]).sought()
}

pub fn bypass(source: &str, options: &str) -> Option<&'static str> {
    Program::new(source, options, &[]).bypass()
}

pub fn found(headers: &Headers) -> BTreeSet<PathBuf> {
    let paths = headers.sought().into_iter().flat_map(|sought| sought.found);
    paths.filter_map(|(path, _)| fs::canonicalize(path).ok()).collect()
}

pub fn encode(headers: &Headers) -> Vec<u8> {
    bincode::serde::encode_to_vec(headers, bincode::config::standard()).unwrap()
}

pub fn decode(bytes: &[u8]) -> Option<Headers> {
    let config = bincode::config::standard().with_limit::<{ 16 << 20 }>();
    bincode::serde::decode_from_slice(bytes, config).ok().map(|(headers, _)| headers)
}

/// Where a driver puts the working directory in its search.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    First,
    Last,
    Never,
}

pub const ORDERS: [Order; 3] = [Order::First, Order::Last, Order::Never];

pub struct Preprocessed {
    /// The output's words, since spacing follows the columns of directives.
    pub text: String,
    /// The files that `-M` lists.
    pub read: BTreeSet<PathBuf>,
}

static PREPROCESSOR: LazyLock<(String, &[&str])> = LazyLock::new(|| {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let exists = |name: &String| std::env::split_paths(&path).any(|dir| dir.join(name).is_file());
    let versions = (11..40).rev().map(|version| format!("clang-{version}"));
    match std::iter::once("clang".to_owned()).chain(versions).find(exists) {
        Some(clang) => (clang, &["-x", "cl", "-cl-no-stdinc"]),
        None => ("cpp".into(), &["-x", "c", "-std=c11", "-undef"]),
    }
});

pub fn is_clang() -> bool {
    PREPROCESSOR.0 != "cpp"
}

/// Gives nothing if the preprocessor refuses the program. Options are split at spaces.
pub fn preprocess(
    source: &[u8],
    options: &Options,
    working: &Path,
    order: Order,
) -> Option<Preprocessed> {
    // Like a driver, keep the source in a directory of its own.
    let private = TempDir::new().unwrap();
    let directory = private.path().join("a/b/c");
    let (input, rule) = (directory.join("source.cl"), directory.join("rule"));
    fs::create_dir_all(&directory).unwrap();
    fs::write(&input, source).unwrap();
    let options = std::str::from_utf8(options.as_bytes()).unwrap();
    let options = match order {
        Order::First => format!("-I. {options}"),
        Order::Last => format!("{options} -I."),
        Order::Never => options.to_owned(),
    };
    let (program, language) = &*PREPROCESSOR;
    let output = Command::new(program)
        .args(*language)
        .args(["-E", "-P", "-w", "-nostdinc", "-MD", "-MF"])
        .args([&rule, &input])
        .args(options.split_whitespace())
        // GCC fails on `__has_include_next` unless some directory comes next.
        .args(["-idirafter".as_ref(), directory.as_path()])
        .current_dir(working)
        .stderr(Stdio::null())
        .output()
        .unwrap_or_else(|error| panic!("{program}: {error}; run scripts/test first"));
    output.status.success().then(|| {
        let rule = fs::read_to_string(rule).unwrap();
        let names = rule.split_whitespace().filter(|&word| word != "\\").skip(2);
        let text = String::from_utf8_lossy(&output.stdout);
        Preprocessed {
            text: text.split_whitespace().collect::<Vec<_>>().join(" "),
            read: names.map(|name| working.join(name).canonicalize().unwrap()).collect(),
        }
    })
}

pub fn preprocess_staged(staged: &Staged, order: Order) -> Option<String> {
    preprocess(&staged.source, &staged.options, &staged.directory, order).map(|output| output.text)
}
