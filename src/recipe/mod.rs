//! Everything needed to build a program on any device.

pub mod explain;
pub mod identity;
pub mod includes;
mod launch;
mod name;
pub mod nesting;
mod options;
mod pyopencl;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

pub use launch::Launch;
pub(crate) use launch::Shape;
pub use options::Options;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use self::includes::{Compiler, EmbeddedHeader, Headers, Unit};
use crate::base::error::{Error, IoContext};
use crate::base::key::{FieldHasher, Key};
use crate::base::outcome::{BypassReason, Outcome};
use crate::base::text::without_bom;
use crate::base::units::Size;

/// The most that clstash reads for one program: an IL module, or all of its source files together.
pub const MAX_FILE_SIZE: u64 = 256 << 20;

/// What a program is made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Code {
    /// OpenCL C, with all its strings joined.
    Source(#[serde(with = "serde_bytes")] Vec<u8>),
    /// SPIR-V.
    Il {
        /// The module.
        #[serde(with = "serde_bytes")]
        module: Vec<u8>,
        /// The values of specialisation constants, by id.
        constants: BTreeMap<u32, ByteBuf>,
    },
    /// Objects and libraries to link, as they were when built.
    Link(#[serde(deserialize_with = "nesting::shallow")] Vec<Recipe>),
}

/// What is to be made of the code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// `clBuildProgram`, or `clLinkProgram` for [`Code::Link`].
    Build,
    /// `clCompileProgram`, with these headers.
    Compile(Vec<EmbeddedHeader>),
}

/// One value feeds both the key and the compiler, so nothing reaches the compiler unkeyed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    /// What people call the program. Not in the key.
    pub name: String,
    /// What it is made from.
    pub code: Code,
    /// What is made of it.
    pub step: Step,
    /// The caller's options.
    pub options: Options,
    /// How its kernels are launched. Not in the key.
    pub launches: BTreeSet<Launch>,
    /// Absent until the includes have been followed, and wherever they can't be.
    headers: Option<Headers>,
    /// For a recorded recipe, the same program as it can be compiled now, and in which directory.
    #[serde(skip)]
    staged: Option<Box<(Recipe, PathBuf)>>,
    /// For an object to link, why its own build bypassed the cache, if it did.
    #[serde(skip)]
    bypass: Option<BypassReason>,
}

impl Recipe {
    /// A recipe whose includes are yet to be followed.
    pub fn new(code: Code, step: Step, options: Options) -> Self {
        let (name, launches) = Default::default();
        Self { name, code, step, options, launches, headers: None, staged: None, bypass: None }
    }

    /// Follows the includes, as `compiler` might, and gives the key.
    ///
    /// A program that needs a header which is not found has no key: if it builds, the driver has
    /// found a file that clstash has not.
    pub fn resolve(&mut self, compiler: &Compiler) -> Result<Key, BypassReason> {
        if let Code::Link(objects) = &self.code
            && let Some(unkeyed) = objects.iter().find(|object| object.headers.is_none())
        {
            return Err(unkeyed.bypass.clone().unwrap_or(BypassReason::CallerBinaries));
        }
        if self.headers.is_none() {
            let directory = std::env::current_dir().ok();
            self.headers = Some(Headers::scan(self.unit(compiler), directory.as_deref())?);
        }
        match self.find_in_headers(|headers| headers.missing().map(str::to_owned)) {
            Some(name) => Err(BypassReason::UncertainInclude(format!(
                "{name} is not found; if the driver does find it, name its directory with -I"
            ))),
            None => Ok(self.key()),
        }
    }

    /// This recipe as it is stored and sent: without the text of any header that can't be reached.
    pub fn for_record(&self) -> Self {
        let mut recipe = self.clone();
        if let Code::Link(objects) = &self.code {
            recipe.code = Code::Link(objects.iter().map(Self::for_record).collect());
        }
        if let Some(headers) = &self.headers
            && let Some(compiler) = headers.compiler()
        {
            recipe.headers = Some(headers.for_record(self.unit(compiler)));
        }
        recipe
    }

    /// Drops what is known of the headers, so that nothing linked from this program is cached.
    pub fn forget_headers(&mut self) {
        self.headers = None;
    }

    /// This recipe as an input to a link, given its own build's outcome on each device.
    pub fn to_object<'a>(&self, outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        let bypass = outcomes.into_iter().find_map(|outcome| match outcome {
            Outcome::Bypass(reason) => Some(reason.clone()),
            _ => None,
        });
        Self { bypass, ..self.clone() }
    }

    /// The headers, once resolved.
    pub fn headers(&self) -> Option<&Headers> {
        self.headers.as_ref()
    }

    /// Its source and headers, or those of the objects that it links, each with a name for people.
    pub fn texts(&self) -> Vec<(String, &[u8])> {
        let mut texts = match &self.code {
            Code::Source(text) => vec![(self.name.clone(), &text[..])],
            Code::Il { .. } => Vec::new(),
            Code::Link(objects) => objects.iter().flat_map(Self::texts).collect(),
        };
        if let Step::Compile(embedded) = &self.step {
            let name = |header: &EmbeddedHeader| String::from_utf8_lossy(&header.name).into_owned();
            texts.extend(embedded.iter().map(|header| (name(header), &header.text[..])));
        }
        texts.extend(self.headers.iter().flat_map(Headers::files));
        texts
    }

    /// The key that covers every input of a resolved recipe.
    pub fn key(&self) -> Key {
        let mut hasher = FieldHasher::new("recipe 1");
        self.hash_code(&mut hasher);
        self.options.keyed().iter().for_each(|option| hasher.field("option", option));
        if let Some(headers) = &self.headers {
            hasher.field("headers", headers.fingerprint().0);
        }
        Key(hasher.finish())
    }

    pub(crate) fn hash_code(&self, hasher: &mut FieldHasher) {
        match &self.code {
            Code::Source(text) => hasher.field("source", pyopencl::without_unique_constant(text)),
            Code::Il { module, constants } => {
                hasher.field("il", module);
                for (id, value) in constants {
                    hasher.field("constant", id.to_le_bytes());
                    hasher.field("value", value);
                }
            }
            Code::Link(objects) => objects.iter().for_each(|it| hasher.field("link", it.key().0.0)),
        }
        if let Step::Compile(embedded) = &self.step {
            hasher.field("step", "compile");
            for header in embedded {
                hasher.field("embedded", &header.name);
                hasher.field("text", &header.text);
            }
        }
    }

    /// Whether the compile that has just succeeded read the headers that the key was made from.
    pub fn check_after_compile(&self) -> Result<(), BypassReason> {
        match self.changed_header() {
            Some(header) => Err(BypassReason::ChangedDuringBuild(header)),
            None => Ok(()),
        }
    }

    /// The first header that is no longer what the key was made from.
    pub fn changed_header(&self) -> Option<String> {
        self.find_in_headers(Headers::changed)
    }

    /// The first answer from the headers that are to be compiled: its own, or its objects'.
    fn find_in_headers(&self, ask: fn(&Headers) -> Option<String>) -> Option<String> {
        match (&self.staged, &self.code) {
            (Some(staged), _) => staged.0.find_in_headers(ask),
            (None, Code::Link(objects)) => objects.iter().find_map(|it| it.find_in_headers(ask)),
            (None, _) => ask(self.headers.as_ref()?),
        }
    }

    /// Whether it can be built from its recorded headers, once those on disk have gone.
    pub fn is_movable(&self) -> bool {
        match &self.code {
            Code::Link(objects) => objects.iter().all(Self::is_movable),
            _ => self.headers.as_ref().is_some_and(Headers::are_movable),
        }
    }

    /// Adds launches, as far as there is room. Says whether any was new.
    pub fn add_launches(&mut self, launches: impl IntoIterator<Item = Launch>) -> bool {
        let before = self.launches.len();
        for launch in launches {
            if launch.is_new_to(&self.launches) {
                self.launches.insert(launch);
            }
        }
        self.launches.len() > before
    }

    /// Makes a recorded recipe ready to compile, writing its headers below `scratch` if their tree
    /// is gone or has changed. Its key stays what it was.
    pub fn stage(&mut self, compiler: &Compiler, scratch: &Path) -> io::Result<()> {
        if let Code::Link(objects) = &mut self.code {
            return objects.iter_mut().enumerate().try_for_each(|(index, object)| {
                object.stage(compiler, &scratch.join(index.to_string()))
            });
        }
        let Some(headers) = &self.headers else { return Ok(()) };
        let staged = headers.stage(self.unit(compiler), scratch)?;
        let code = match &self.code {
            Code::Source(_) => Code::Source(staged.source),
            other => other.clone(),
        };
        let step = match self.step {
            Step::Build => Step::Build,
            Step::Compile(_) => Step::Compile(staged.embedded),
        };
        let mut recipe = Self::new(code, step, staged.options);
        recipe.headers = Some(staged.headers);
        self.staged = Some(Box::new((recipe, staged.directory)));
        Ok(())
    }

    /// What to give the driver. For a staged recipe this changes the process's working directory,
    /// which is why recipes are staged only in processes that do nothing else.
    pub fn for_driver(&self) -> crate::base::error::Result<&Self> {
        let Some((recipe, directory)) = self.staged.as_deref() else { return Ok(self) };
        std::env::set_current_dir(directory).at("enter", directory)?;
        Ok(recipe)
    }

    fn unit<'a>(&'a self, compiler: &'a Compiler) -> Unit<'a> {
        let source: &[u8] = if let Code::Source(text) = &self.code { text } else { &[] };
        let embedded: &[_] = if let Step::Compile(headers) = &self.step { headers } else { &[] };
        Unit { source, options: &self.options, compiler, embedded }
    }
}

/// Reads the files that make up one source, and joins them. Too much is refused before any is read.
pub fn read_joined(paths: &[impl AsRef<Path>]) -> crate::base::error::Result<Vec<u8>> {
    paths.iter().try_fold(0, |before, path| check_joined(before, path.as_ref()))?;
    let mut text = Vec::new();
    for path in paths {
        text.extend(without_bom(&read_file(path.as_ref())?));
    }
    Ok(text)
}

/// The size of a source that has `before` bytes, once the file at `path` is joined to it.
pub fn check_joined(before: u64, path: &Path) -> crate::base::error::Result<u64> {
    let size = before.saturating_add(path.metadata().map_or(0, |it| it.len()));
    // A first file that is too large, like one that is absent, is refused as it is read.
    if size > MAX_FILE_SIZE && before > 0 {
        let limit = Size(MAX_FILE_SIZE);
        let problem =
            format!("with it, the program's sources are past the limit of {limit} in all");
        return Err(Error::invalid(path.display(), problem));
    }
    Ok(size)
}

/// Reads a source file or an IL module.
pub fn read_file(path: &Path) -> crate::base::error::Result<Vec<u8>> {
    let (bytes, _) = crate::sys::read_regular(path, MAX_FILE_SIZE).at("read", path)?;
    if bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF") {
        let problem = "it is UTF-16, which OpenCL compilers don't read; save it as UTF-8";
        return Err(Error::invalid(path.display(), problem));
    }
    Ok(bytes)
}
