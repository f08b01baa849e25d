//! One device's binary for one key, with what loading it would lose.
//!
//! An entry's [envelope](super::envelope) has five sections: [`Meta`] and [`Answers`] in bincode,
//! then the build log, the binary, and the binary to fall back on. A sixth follows only if the entry
//! has shaders.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::base::key::Key;
use crate::config::Config;
use crate::object::envelope::{Envelope, Rejection};
use crate::object::{ObjectId, envelope, pocl};
use crate::recipe::Launch;
use crate::recipe::explain::Description;

/// What an entry is for, and how far it has been taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Meta {
    /// The program and the device.
    pub description: Description,
    /// What the source build took.
    pub build_time: Duration,
    /// What kind of binary it holds.
    pub state: State,
    /// The launches that the binary holds code for.
    pub launches: BTreeSet<Launch>,
}

/// What kind of binary an entry holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// The driver's own, as it was after the build.
    Plain,
    /// One that leaves the driver nothing to compile, for the launches that the entry lists.
    Finished,
    /// The driver's own, because finishing it failed for this reason.
    Kept(String),
    /// None: the driver can't load what it makes of this program, for this reason.
    Unloadable(String),
}

/// A question that a source build was asked, by its OpenCL parameter name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Query {
    /// `clGetProgramInfo`.
    Program(u32),
    /// `clGetProgramBuildInfo`.
    Build(u32),
    /// `clGetKernelInfo`.
    Kernel(u32),
    /// `clGetKernelArgInfo`, for the argument with the first number as its index.
    Argument(u32, u32),
    /// `clGetKernelWorkGroupInfo`, before any argument is set.
    WorkGroup(u32),
}

/// The bytes that a query gave, or its error code.
pub type Answer = Result<ByteBuf, i32>;

/// What a source build answered about itself and its kernels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answers {
    /// About the program.
    pub program: BTreeMap<Query, Answer>,
    /// About each kernel, by name.
    pub kernels: BTreeMap<String, BTreeMap<Query, Answer>>,
}

/// What is taken from a built program for one device.
#[derive(Clone, Debug, Default)]
pub struct Artifact {
    /// What `clCreateProgramWithBinary` is given.
    pub binary: Vec<u8>,
    /// The driver's own binary, where `binary` is another. Otherwise empty.
    pub fallback: Vec<u8>,
    /// Code that the driver takes from its own cache, and not from a binary. Usually empty.
    pub shaders: Vec<u8>,
    /// The build log.
    pub log: Vec<u8>,
    /// The kernel metadata.
    pub answers: Answers,
}

/// A binary that is known to be whole. Drivers crash on any other, so they are given nothing else.
#[derive(Clone)]
pub struct Verified<'a>(Cow<'a, [u8]>);

impl<'a> Verified<'a> {
    /// # Safety
    /// `bytes` are a binary as a driver made it, or with only changes that the driver allows.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn new(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self(bytes.into())
    }

    /// The binary.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// A verified entry. Only its [`Meta`] is decoded until more is asked for.
pub struct Entry {
    key: Key,
    meta: Meta,
    bytes: Vec<u8>,
    answers: Range<usize>,
    log: Range<usize>,
    binary: Range<usize>,
    fallback: Range<usize>,
    shaders: Range<usize>,
}

impl Entry {
    /// Makes the entry for the program and device that `meta` describes.
    pub fn new(meta: &Meta, artifact: &Artifact) -> Result<Self, Rejection> {
        let key = meta.description.key();
        let (meta, answers) = (envelope::encode(meta), envelope::encode(&artifact.answers));
        let Artifact { log, binary, fallback, shaders, .. } = artifact;
        let mut sections: Vec<&[u8]> = vec![&meta, &answers, log, binary, fallback];
        if !shaders.is_empty() {
            sections.push(shaders);
        }
        Self::open(key, envelope::seal(ObjectId::entry(key), &sections))
    }

    /// Verifies what was stored under `key`.
    pub fn open(key: Key, bytes: Vec<u8>) -> Result<Self, Rejection> {
        let envelope = Envelope::open(ObjectId::entry(key), &bytes)?;
        let [meta, answers, log, binary, fallback, shaders] = match envelope.sections() {
            Ok([meta, answers, log, binary, fallback]) => {
                [meta, answers, log, binary, fallback, 0..0]
            }
            Err(_) => envelope.sections()?,
        };
        let meta: Meta = envelope::decode(&bytes[meta])?;
        if meta.description.key() != key {
            return Err(Rejection::WrongKey);
        }
        if let Some(damage) = pocl::Binary::parse(&bytes[binary.clone()]).and_then(|it| it.damage())
        {
            return Err(Rejection::Malformed(damage));
        }
        Ok(Self { key, meta, bytes, answers, log, binary, fallback, shaders })
    }

    /// The key that it is stored under.
    pub fn key(&self) -> Key {
        self.key
    }

    /// What it is for.
    pub fn meta(&self) -> &Meta {
        &self.meta
    }

    /// The whole envelope.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The source build's log.
    pub fn log(&self) -> &[u8] {
        &self.bytes[self.log.clone()]
    }

    /// The binary to load.
    pub fn binary(&self) -> &[u8] {
        &self.bytes[self.binary.clone()]
    }

    /// The driver's own binary, where [`Entry::binary`] is another.
    pub fn fallback(&self) -> Option<&[u8]> {
        Some(&self.bytes[self.fallback.clone()]).filter(|bytes| !bytes.is_empty())
    }

    /// Code for the driver's own cache. Usually empty.
    pub fn shaders(&self) -> &[u8] {
        &self.bytes[self.shaders.clone()]
    }

    /// The binaries to load, in the order to try them.
    pub fn binaries(&self, config: &Config) -> Vec<Verified<'_>> {
        let binaries = match self.fallback() {
            None => vec![self.binary()],
            Some(fallback) if config.machine_code => vec![self.binary(), fallback],
            Some(fallback) => vec![fallback],
        };
        binaries.into_iter().map(|bytes| Verified(bytes.into())).collect()
    }

    /// The source build's kernel metadata.
    pub fn answers(&self) -> Result<Answers, Rejection> {
        envelope::decode(&self.bytes[self.answers.clone()])
    }

    /// A copy of the contents, to make another entry from.
    pub fn artifact(&self) -> Result<Artifact, Rejection> {
        Ok(Artifact {
            binary: self.binary().to_vec(),
            fallback: self.fallback().unwrap_or_default().to_vec(),
            shaders: self.shaders().to_vec(),
            log: self.log().to_vec(),
            answers: self.answers()?,
        })
    }
}

/// Verifies `bytes` as the object `id`, contents and all.
pub fn verify(id: ObjectId, bytes: &[u8]) -> Result<(), Rejection> {
    match id.kind {
        crate::object::Kind::Entry => Entry::open(id.key, bytes.to_vec())?.answers().map(drop),
        crate::object::Kind::Recipe => crate::recipe::Recipe::open(id.key, bytes).map(drop),
        crate::object::Kind::Profile => super::profile::Profile::open(id, bytes).map(drop),
        crate::object::Kind::Startup => super::startup::Startup::open(id, bytes).map(drop),
    }
}
