//! Handles that stay open between an application's calls.

use std::io;

/// A socket, a pipe or a file. Windows programs don't close handles that they never opened.
#[derive(Debug)]
pub struct Retained<T>(T);

impl<T> Retained<T> {
    /// Never fails.
    pub fn new(open: T) -> io::Result<Self> {
        Ok(Self(open))
    }

    /// Never fails.
    pub fn get(&self) -> io::Result<&T> {
        Ok(&self.0)
    }
}
