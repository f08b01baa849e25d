//! One program to build and launch, in a file that the samplers in every language read.

use serde::{Deserialize, Serialize};

use crate::workloads::Set;

/// A program, and the launch that gives its first result, if it is launched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub set: Set,
    pub name: String,
    pub source: String,
    pub options: String,
    pub launch: Option<JobLaunch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobLaunch {
    pub kernel: String,
    pub global: [usize; 3],
    pub local: [usize; 3],
    /// One letter each: `b` a buffer of floats, `i` the int 64, `f` the float 1.
    pub arguments: String,
}

impl Job {
    /// Its name, as that of a directory.
    pub fn slug(&self) -> String {
        self.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    }
}
