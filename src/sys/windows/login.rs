//! Windows lists layers in its registry, so no file has a part in that.

use crate::sys::{Hook, Users};

/// None.
pub fn loaders_hook(_layer: &str) -> Option<Hook> {
    None
}

/// None.
pub fn hooks(_layer: &str, _users: Users, _copy: &str) -> Vec<Hook> {
    Vec::new()
}

/// None.
pub fn unreached_shell() -> Option<String> {
    None
}

/// Does nothing: files inherit their directory's permissions.
pub fn make_readable_files() {}
