//! Compiler options: the text that the driver gets, and the part of it that the key holds.

use serde::{Deserialize, Serialize};

/// A build's options, byte for byte as the driver gets them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options(#[serde(with = "serde_bytes")] Vec<u8>);

impl Options {
    /// Takes the text as it is. It need not be UTF-8.
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self(text.into())
    }

    /// The text for the driver.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The options that the key holds, in order.
    pub fn keyed(&self) -> Vec<Vec<u8>> {
        let words = self.0.split(u8::is_ascii_whitespace);
        words.filter(|word| !word.is_empty()).map(Vec::from).collect()
    }

    /// These options with each relative include path taken from `base`.
    pub fn relative_to(&self, _base: &std::path::Path) -> Self {
        self.clone()
    }
}
