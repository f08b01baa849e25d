//! Bundles, read-only images, signatures, the service and the remote stores.

#[path = "../common/mod.rs"]
mod common;

mod bundles;
mod images;
mod objects;
mod trust;
