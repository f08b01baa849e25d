//! The program builder.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::path::Path;

use opencl3::context::Context;
use opencl3::types::{cl_context, cl_device_id};

use super::built::BuiltProgram;
use super::through::Caching;
use crate::base::error::{Error, Result};
use crate::base::text::without_bom;
use crate::cache::Cache;
use crate::drivers::real::ClDriver;
use crate::opencl::entry_points::Api;
use crate::opencl::handle::{RawContext, RawDevice, c_string};
use crate::opencl::{chosen_from, devices_of, raw_context};
use crate::recipe;
use crate::recipe::includes::EmbeddedHeader;
use crate::recipe::{Code, Launch, Options, Recipe, Step};

type OnComplete<'a> = Box<dyn FnOnce(Result<&BuiltProgram, &Error>) + 'a>;

/// Describes a program, then builds it through the cache. Made by [`Cache::program`].
///
/// A program is made from one of: sources, an IL module, or objects to link. A mistake along the
/// way, such as a file that can't be read, is returned by the final call.
#[must_use = "nothing is built until `build` or `compile` is called"]
pub struct ProgramBuilder<'a> {
    cache: &'a Cache,
    target: AnyContext<'a>,
    name: String,
    source: Option<Vec<u8>>,
    il: Option<Vec<u8>>,
    constants: BTreeMap<u32, serde_bytes::ByteBuf>,
    objects: Vec<&'a BuiltProgram>,
    headers: Vec<EmbeddedHeader>,
    options: String,
    devices: Option<Vec<cl_device_id>>,
    launches: Vec<Launch>,
    caching: Caching,
    callback: Option<OnComplete<'a>>,
    mistake: Option<Error>,
}

/// The context to build in.
enum AnyContext<'a> {
    Opencl3(&'a Context),
    /// Any binding's, which the caller keeps alive.
    Raw(cl_context),
}

impl AnyContext<'_> {
    fn context_and_devices(&self) -> Result<(RawContext, Vec<RawDevice>)> {
        match *self {
            Self::Opencl3(context) => Ok((raw_context(context)?, devices_of(context)?)),
            Self::Raw(id) if id.is_null() => Err(Error::invalid("context", "it is null")),
            Self::Raw(id) => {
                // SAFETY: the caller of `program_raw` vouches for the handle.
                let context = unsafe { RawContext::new(Api::system()?, id) };
                Ok((context, context.devices()?))
            }
        }
    }
}

impl Cache {
    /// Starts describing a program for `context`.
    pub fn program<'a>(&'a self, context: &'a Context) -> ProgramBuilder<'a> {
        self.program_in(AnyContext::Opencl3(context))
    }

    /// As [`Cache::program`], for a context of any binding. [`BuiltProgram::get`] gives the handle
    /// for that binding to wrap.
    ///
    /// # Safety
    /// `context` is a valid context, and it and its devices stay so until the builder is used up or
    /// dropped. A null pointer is allowed, and gives an error.
    pub unsafe fn program_raw(&self, context: cl_context) -> ProgramBuilder<'_> {
        self.program_in(AnyContext::Raw(context))
    }

    fn program_in<'a>(&'a self, target: AnyContext<'a>) -> ProgramBuilder<'a> {
        ProgramBuilder {
            cache: self,
            target,
            name: String::new(),
            source: None,
            il: None,
            constants: BTreeMap::new(),
            objects: Vec::new(),
            headers: Vec::new(),
            options: String::new(),
            devices: None,
            launches: Vec::new(),
            caching: Caching::On,
            callback: None,
            mistake: None,
        }
    }
}

impl<'a> ProgramBuilder<'a> {
    /// Adds OpenCL C, as text or bytes. Sources are joined in order with nothing between them, as
    /// OpenCL joins them. A byte order mark is dropped.
    pub fn source(mut self, source: impl AsRef<[u8]>) -> Self {
        self.source.get_or_insert_default().extend(without_bom(source.as_ref()));
        self
    }

    /// Adds each of `sources`.
    pub fn sources(self, sources: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        sources.into_iter().fold(self, Self::source)
    }

    /// Adds a file's contents, exactly as [`source`](Self::source) would. The compiler doesn't learn
    /// the path, so headers beside the file need an `-I`.
    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let before = self.source.as_ref().map_or(0, Vec::len) as u64;
        match recipe::check_joined(before, path).and_then(|_| recipe::read_file(path)) {
            Ok(text) => self.source(text),
            Err(error) => {
                self.mistake.get_or_insert(error);
                self
            }
        }
    }

    /// Makes the program from a SPIR-V module.
    pub fn il(mut self, module: impl Into<Vec<u8>>) -> Self {
        self.il = Some(module.into());
        self
    }

    /// Sets a SPIR-V specialisation constant to these bytes, such as `7_u32.to_ne_bytes()`.
    pub fn specialization_constant(mut self, id: u32, value: impl AsRef<[u8]>) -> Self {
        self.constants.insert(id, value.as_ref().to_vec().into());
        self
    }

    /// Adds a header that the source can include as `name`, for [`compile`](Self::compile).
    pub fn header(mut self, name: impl Into<String>, text: impl AsRef<[u8]>) -> Self {
        let text = without_bom(text.as_ref()).to_vec();
        self.headers.push(EmbeddedHeader { name: name.into().into_bytes(), text });
        self
    }

    /// Adds an object from [`compile`](Self::compile), or a library, for
    /// [`build`](Self::build) to link.
    pub fn link(mut self, object: &'a BuiltProgram) -> Self {
        self.objects.push(object);
        self
    }

    /// Adds compiler options, after any already given.
    pub fn options(mut self, options: impl AsRef<str>) -> Self {
        if !self.options.is_empty() {
            self.options.push(' ');
        }
        self.options.push_str(options.as_ref());
        self
    }

    /// Builds for these of the context's devices, rather than for all.
    pub fn devices(mut self, devices: &[cl_device_id]) -> Self {
        self.devices = Some(devices.to_vec());
        self
    }

    /// Names the program in listings and explanations. By default it has its first kernel's name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// States a launch, so that finishing generates its code even before it has been made.
    pub fn launch(mut self, launch: Launch) -> Self {
        self.launches.push(launch);
        self
    }

    /// With `false`, this build neither reads nor writes the cache.
    pub fn caching(mut self, enabled: bool) -> Self {
        self.caching = if enabled { Caching::On } else { Caching::Off };
        self
    }

    /// Calls `callback` once, on this thread, when the build ends: hit, miss or failure.
    pub fn on_complete(
        mut self,
        callback: impl FnOnce(Result<&BuiltProgram, &Error>) + 'a,
    ) -> Self {
        self.callback = Some(Box::new(callback));
        self
    }

    /// Loads the program from the cache, or else builds it and stores it.
    ///
    /// # Errors
    /// Those of a build without the cache, such as [`Error::Build`] with the compiler's logs.
    pub fn build(mut self) -> Result<BuiltProgram> {
        if !self.headers.is_empty() {
            let problem = "OpenCL takes embedded headers only in `compile`; link its result";
            self.mistake.get_or_insert(Error::invalid("header", problem));
        }
        self.finish(Step::Build)
    }

    /// Like [`build`](Self::build), but makes an object to [`link`](Self::link).
    ///
    /// # Errors
    /// As for [`build`](Self::build).
    pub fn compile(mut self) -> Result<BuiltProgram> {
        let headers = std::mem::take(&mut self.headers);
        self.finish(Step::Compile(headers))
    }

    /// Builds the program and gives its kernel `name`.
    ///
    /// # Errors
    /// As for [`build`](Self::build) and [`BuiltProgram::kernel`].
    pub fn kernel(self, name: &str) -> Result<opencl3::kernel::Kernel> {
        self.build()?.kernel(name)
    }

    /// Builds the program and gives all its kernels, by name.
    ///
    /// # Errors
    /// As for [`build`](Self::build).
    pub fn kernels(self) -> Result<std::collections::HashMap<String, opencl3::kernel::Kernel>> {
        self.build()?.kernels()
    }

    fn finish(mut self, step: Step) -> Result<BuiltProgram> {
        let callback = self.callback.take();
        let result = self.run(step);
        if let Some(callback) = callback {
            callback(result.as_ref());
        }
        result
    }

    fn run(self, step: Step) -> Result<BuiltProgram> {
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        c_string("options", self.options.as_bytes())?;
        let (context, all) = self.target.context_and_devices()?;
        let wanted = self.devices.unwrap_or_else(|| all.iter().map(|it| it.id()).collect());
        let devices = chosen_from(&all, &wanted)?;
        for object in &self.objects {
            object.check_linkable(context, &devices)?;
        }
        let code = match (self.source, self.il, self.objects.is_empty(), &step) {
            (Some(text), None, true, _) if self.constants.is_empty() => Code::Source(text),
            (None, Some(module), true, _) => Code::Il { module, constants: self.constants },
            (None, None, false, Step::Build) => Code::Link(
                self.objects.iter().map(|it| it.recipe().to_object(it.outcomes())).collect(),
            ),
            _ => {
                let problem =
                    "give it exactly one of: sources, IL with any constants, or objects to link";
                return Err(Error::invalid("program", problem));
            }
        };
        let mut recipe = Recipe::new(code, step, Options::new(self.options));
        recipe.name = self.name;
        recipe.add_launches(self.launches);
        let objects: Vec<_> = self.objects.iter().map(|object| object.raw()).collect();
        let driver = ClDriver { objects: &objects, ..ClDriver::new(context) };
        let build = super::through::build(self.cache, &driver, recipe, &devices, self.caching)?;
        Ok(BuiltProgram::new(Some(self.cache.clone()), build, devices))
    }
}
