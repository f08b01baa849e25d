//! Bundles, read-only images, signatures, the service and the remote stores.

mod buckets;
mod bundles;
mod compile_ahead;
mod credentials;
mod faults;
mod fetch_ahead;
mod images;
mod kubernetes;
mod leaks;
mod mock;
pub mod objects;
mod pages;
mod profiles;
mod proxies;
mod relay;
mod remotes;
pub mod servers;
mod service;
mod startup;
mod trust;
mod warming;
