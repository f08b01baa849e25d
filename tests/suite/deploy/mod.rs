//! Bundles, read-only images, signatures, the service and the remote stores.

mod bundles;
mod faults;
mod images;
mod objects;
mod pages;
mod remotes;
mod servers;
mod service;
mod trust;
