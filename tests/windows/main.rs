//! clstash on Windows, with a real driver. `scripts/test-windows` runs these under Wine.
//!
//! On Windows itself they need an administrator with UAC off, and they register the layer for a moment.
#![cfg(all(windows, feature = "cli"))]
#![allow(unsafe_code)]

mod access;
mod commands;
mod files;
mod headers;
mod layer;
mod processes;
mod sandbox;
