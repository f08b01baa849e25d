//! Bundles, read-only images, signatures, the service and the remote stores.

mod buckets;
mod bundles;
mod credentials;
mod faults;
mod images;
mod kubernetes;
mod mock;
mod objects;
mod pages;
mod proxies;
mod relay;
mod remotes;
mod servers;
mod service;
mod trust;
mod warming;
