//! Launch sizes, for drivers that generate code for each.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The most launches that are kept with a work-group size, and the most without. Each kind has a
/// limit of its own, so that any number of global sizes leave room for the other.
const MAX_LAUNCHES: usize = 4096;

/// One way that a kernel is launched.
///
/// PoCL generates a kernel's code when it is first launched, for that work-group size. Finishing an
/// entry puts the code for its recipe's launches into it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Launch {
    pub(crate) kernel: String,
    pub(crate) shape: Shape,
    pub(crate) offset: bool,
}

/// As much of a launch's sizes as can change the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// The caller gives the work-group size.
    Local { size: [u64; 3], wide: bool },
    /// The driver derives the work-group size from this global size.
    Global([u64; 3]),
}

impl Shape {
    /// Grids that are this wide in any dimension need code with wider indices.
    pub(crate) fn is_wide(global: [u64; 3]) -> bool {
        global.iter().any(|size| *size >= 65_535)
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = &self.kernel;
        match self.shape {
            Shape::Global([x, y, z]) => write!(f, "{kernel} over {x}x{y}x{z}")?,
            Shape::Local { size: [x, y, z], wide } => {
                let grid = if wide { " of a wide grid" } else { "" };
                write!(f, "{kernel} in groups of {x}x{y}x{z}{grid}")?;
            }
        }
        f.write_str(if self.offset { ", with an offset" } else { "" })
    }
}

impl Launch {
    /// A launch of `kernel` over one to three dimensions. With no `local`, the driver chooses.
    pub fn new(kernel: impl Into<String>, global: &[usize], local: Option<&[usize]>) -> Self {
        let padded = |sizes: &[usize]| [0, 1, 2].map(|i| sizes.get(i).map_or(1, |it| *it as u64));
        let global = padded(global);
        let shape = match local {
            Some(local) => Shape::Local { size: padded(local), wide: Shape::is_wide(global) },
            None => Shape::Global(global),
        };
        Self { kernel: kernel.into(), shape, offset: false }
    }

    /// The same launch with this global offset.
    #[must_use]
    pub fn with_offset(self, offset: &[usize]) -> Self {
        Self { offset: offset.iter().any(|it| *it != 0), ..self }
    }

    /// The work-group size, unless the driver chooses it.
    pub fn local(&self) -> Option<[usize; 3]> {
        match self.shape {
            Shape::Local { size, .. } => Some(size.map(|side| side as usize)),
            Shape::Global(_) => None,
        }
    }

    /// Whether `known` lacks it, and has room for it.
    pub(crate) fn is_new_to(&self, known: &BTreeSet<Self>) -> bool {
        let alike = || known.iter().filter(|it| it.local().is_some() == self.local().is_some());
        !known.contains(self) && (known.len() < MAX_LAUNCHES || alike().count() < MAX_LAUNCHES)
    }

    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }
}
