//! What a driver's compiler brings to every build, beside the caller's source and options.

use std::collections::BTreeSet;
use std::path::Path;

use super::flags::Flags;
use super::own_cache::BlindSpot;
use crate::base::outcome::BypassReason;
use crate::recipe::Options;
use crate::sys::headers;

/// One driver's compiler. The default adds no options, and looks only where it is told to.
#[derive(Clone, Debug, Default)]
pub struct Compiler {
    /// Options that the driver adds from its environment variables.
    pub options: Options,
    /// How it finds headers unasked.
    pub search: Search,
}

/// How a compiler finds headers when no option tells it to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Search {
    /// The directories that it tries last. A relative one starts from the working directory.
    pub directories: &'static [&'static str],
    /// Headers that come with it, and so have its identity to stand for them.
    pub own_headers: &'static [&'static str],
    /// Own headers that it includes in every program, but seeks among the program's files first.
    pub preincluded: &'static [&'static str],
    /// The headers whose edits the driver's own cache overlooks.
    pub blind_spot: Option<BlindSpot>,
    /// Nobody has traced it. It may look anywhere, and define any macro.
    pub is_unknown: bool,
}

impl Search {
    /// That of Clang, where a driver leaves it as it is.
    pub const CLANG: Self = Self {
        directories: &["/usr/local/include", "include", "/usr/include"],
        own_headers: &[
            "opencl-c.h",
            "opencl-c-base.h",
            "float.h",
            "iso646.h",
            "limits.h",
            "stdalign.h",
            "stdarg.h",
            "stdbool.h",
            "stddef.h",
            "stdint.h",
        ],
        preincluded: &[],
        blind_spot: None,
        is_unknown: false,
    };

    /// That of a driver which nobody has traced.
    pub const UNKNOWN: Self = Self { own_headers: &[], is_unknown: true, ..Self::CLANG };

    /// A compiler that includes a header of its own by name may find one of the program's instead.
    pub(super) fn refuse_replaced_own_headers(
        &self,
        readings: &[Flags],
        working: Option<&Path>,
    ) -> Result<(), BypassReason> {
        let working = working.unwrap_or(Path::new(""));
        for name in self.preincluded {
            let named = readings.iter().flat_map(|flags| &flags.search);
            let mut directories: BTreeSet<_> = named.map(|it| headers::path(it)).collect();
            directories.insert(Path::new(""));
            // A driver that has the header as a file finds that before it comes to these.
            if !self.carries(name.as_bytes()) {
                directories.extend(self.directories.iter().map(Path::new));
            }
            let mut paths = directories.iter().map(|directory| working.join(directory).join(name));
            if let Some(path) = paths.find(|path| !matches!(headers::open(path), Ok(None))) {
                let why = format!("the driver may read {} for a header of its own", path.display());
                return Err(BypassReason::UncertainInclude(why));
            }
        }
        Ok(())
    }

    pub(super) fn carries(&self, name: &[u8]) -> bool {
        self.own_headers.iter().any(|own| own.as_bytes() == name)
    }
}
