//! All that can be known of a family of drivers.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use opencl3::context::Context;

use super::driver::Driver;
use super::real::ClDriver;
use super::variables::Variables;
use crate::base::error::Result;
use crate::config::Config;
use crate::object::entry::{Artifact, Entry, State, Verified};
use crate::opencl::handle::{RawDevice, RawProgram};
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;
use crate::recipe::includes::Search;

/// The plain facts about a family of drivers.
pub struct Facts {
    /// What people call it.
    pub name: &'static str,
    /// Whether the platform with this name is of the family.
    pub has_platform: fn(&str) -> bool,
    /// How the names start of its compiler's libraries, where it opens them rather than links them.
    pub opened_libraries: &'static [&'static str],
    /// The white space that it takes to separate two options. It may take any other as text.
    pub option_separators: &'static [u8],
    /// Whether `clCompileProgram` takes a program that has more than one reference.
    pub compiles_retained_programs: bool,
    /// Whether an application gains if workers compile its next programs.
    pub compiles_ahead: bool,
    /// How many workers it serves best, if more are slower.
    pub most_workers: Option<NonZero<usize>>,
    /// Where it keeps a cache of its own.
    pub cache: Option<DriverCache>,
}

impl Facts {
    /// What is safe to assume of any driver.
    pub const UNKNOWN: Self = Self {
        name: "an unknown driver",
        has_platform: |_| true,
        opened_libraries: &[],
        option_separators: b" ",
        compiles_retained_programs: true,
        compiles_ahead: false,
        most_workers: None,
        cache: None,
    };
}

/// One family of drivers. The defaults are right for a driver that follows the specification.
pub trait Vendor: Sync {
    /// What is so of it in every process, and on every device.
    fn facts(&self) -> Facts;

    /// The variables that can change what its compiler makes.
    fn variables(&self) -> Variables {
        Variables::default()
    }

    /// How its compiler finds headers unasked. `tests/suite/includes/traced.rs` shows that.
    fn search(&self) -> Search {
        Search::UNKNOWN
    }

    /// The files that it takes settings from, if its own library is at `library`.
    fn configuration_files(&self, _library: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Adds what tells its devices apart, and leaves out what separates those that get the same code.
    fn refine(&self, _device: RawDevice, _identity: &mut Identity) {}

    /// Why none of its binaries can stand for a source build of `recipe`, if none can.
    fn unsupported(&self, _recipe: &Recipe, _identity: &Identity) -> Option<String> {
        None
    }

    /// Where its first context leaves files that make later contexts quicker, if it does.
    fn startup_dir(&self) -> Option<PathBuf> {
        None
    }

    /// Those files, which [`Vendor::startup_dir`] holds among other programs'.
    fn startup_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Where its source builds answer otherwise than the specification says.
    fn quirks(&self, _identity: &Identity) -> Quirks {
        Quirks::default()
    }

    /// Puts an entry's shaders where the driver will find them, or says why it will compile them again.
    fn restore_shaders(&self, _shaders: &[u8]) -> Result<(), String> {
        Ok(())
    }

    /// Does what must precede the load of a binary. An error means a source build, this time.
    fn before_load<'a>(&self, binary: Verified<'a>, _config: &Config) -> Result<Verified<'a>> {
        Ok(binary)
    }

    /// Checks what the driver did with the binary that [`Vendor::before_load`] gave.
    fn after_load(&self, _binary: &Verified, _config: &Config) -> Result<()> {
        Ok(())
    }

    /// Whether it may crash when `program`, which was built from `recipe`, is asked for its kernels.
    fn may_crash_on_kernels(&self, _program: &RawProgram, _recipe: &Recipe) -> bool {
        false
    }

    /// Gives `artifact` the binary of `program`, as finished as can be had without compiling.
    fn extract(
        &self,
        _target: &Target,
        program: &RawProgram,
        artifact: Artifact,
    ) -> Result<(State, Artifact)> {
        Ok((State::Plain, Artifact { binary: program.binary()?, ..artifact }))
    }

    /// Whether its own binaries for this device leave work that [`Vendor::finish`] can do ahead.
    fn finishes(&self, _identity: &Identity, _config: &Config) -> bool {
        false
    }

    /// Why no entry for this device can spare the driver all compiling, if none can.
    fn why_never_finished(&self, _identity: &Identity) -> Option<&'static str> {
        None
    }

    /// Whether it generates code for each way that a kernel is launched on this device.
    fn uses_launches(&self, _identity: &Identity) -> bool {
        false
    }

    /// Called in a worker once it has its context, and before its first build.
    fn start_worker(&self, _identity: &Identity) {}

    /// Makes a binary that leaves the driver nothing to compile. Runs only in a worker. An error is a
    /// fault that may pass, and leaves the entry as it is.
    fn finish(&self, _job: &Unfinished) -> Result<Finishing> {
        Ok(Finishing::NotNeeded)
    }

    /// Whether a job has left this process unfit to finish another program.
    fn needs_new_process(&self, _identity: &Identity) -> bool {
        false
    }
}

/// A driver's own cache directory.
pub struct DriverCache {
    /// The variable that sets it.
    pub variable: &'static str,
    /// Where it is when the variable isn't set.
    pub default: fn() -> Option<PathBuf>,
    /// The variables under which it keeps all that a worker needs from it, whatever the user has set.
    pub worker_variables: &'static [(&'static str, &'static str)],
    /// Whether the driver runs code from it, and so can't work unless it is writable and executable.
    pub runs_code: bool,
}

impl DriverCache {
    /// Where it is in this process's environment.
    pub fn dir(&self) -> Option<PathBuf> {
        std::env::var_os(self.variable).map(PathBuf::from).or_else(self.default)
    }
}

/// What the layer has to know of a driver's source builds, to answer as they do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// A program has one status, type and set of options, even for devices left unbuilt.
    pub has_one_status: bool,
    /// Binaries are listed for the built devices alone.
    pub lists_only_built_binaries: bool,
    /// Null options give argument info and empty ones withhold it, though they share an entry.
    pub null_options_give_argument_info: bool,
}

/// One program on one device.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// The driver for the device's context.
    pub driver: ClDriver<'a>,
    /// The device.
    pub device: RawDevice,
    /// The program's recipe, ready to compile.
    pub recipe: &'a Recipe,
    /// The device's identity.
    pub identity: &'a Identity,
    /// The settings in force.
    pub config: &'a Config,
}

impl Target<'_> {
    /// Builds the program from `binary`.
    pub fn load(&self, binary: Verified) -> Result<RawProgram> {
        self.driver.load(self.recipe, &[(self.device, binary)], self.config)
    }
}

/// An entry to finish, in a process that does nothing else and has driver caches of its own.
pub struct Unfinished<'a> {
    /// Its program, with every launch that is known, and its device.
    pub target: Target<'a>,
    /// A context for that device alone.
    pub context: &'a Context,
    /// The entry as it is.
    pub entry: &'a Entry,
    /// Its contents.
    pub artifact: &'a Artifact,
}

/// What came of finishing an entry.
pub enum Finishing {
    /// Its binary is as finished as it can be.
    NotNeeded,
    /// This is to replace it.
    Done(Artifact),
    /// It stays as it is, for this reason.
    Kept(String),
}
