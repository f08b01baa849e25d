//! Explains what Kubernetes and OpenShift do to a cache, where the usual remedies would not last.

use std::env;
use std::path::Path;

use super::Check;
use crate::config::Config;
use crate::sys;

const NAME: &str = "container";

pub(super) fn examine(config: &Config) -> Vec<Check> {
    let mut checks = Vec::from_iter(home());
    if !config.shared {
        checks.extend(config.dir.as_deref().and_then(volume));
        checks.extend(config.read_dirs.iter().filter_map(|dir| image(dir)));
    }
    checks
}

fn home() -> Option<Check> {
    let home = env::var_os("HOME").unwrap_or_default();
    if !sys::is_arbitrary_user() || sys::is_writable(home.as_ref()) {
        return None;
    }
    Some(Check::warning(
        NAME,
        "this is an arbitrary user in group 0, as on OpenShift, with no home that it can write",
        "set HOME to a volume or to /tmp: clstash and the drivers keep their caches below it",
    ))
}

/// A cache that is made in such a volume is private at first, and works until the next mount.
fn volume(dir: &Path) -> Option<Check> {
    env::var_os("KUBERNETES_SERVICE_HOST")?;
    let mut opened = dir.ancestors().filter_map(|path| Some((path, sys::writing_group(path)?)));
    let Some((path, group)) = opened.find(|(_, group)| *group != 0) else { return image(dir) };
    Some(Check::warning(
        NAME,
        format!(
            "{} can be written by group {group}. A pod's fsGroup does that to the whole volume at \
             each mount, and a cache that a group can write is not used",
            path.display()
        ),
        "set CLSTASH_SHARED=1, if only pods that you trust mount the volume; chmod would not last",
    ))
}

fn image(dir: &Path) -> Option<Check> {
    if sys::writing_group(dir)? != 0 {
        return None;
    }
    Some(Check::warning(
        NAME,
        format!("{} can be written by group 0, as is usual in images for OpenShift", dir.display()),
        "in the image, give it to root and leave it out of `chmod g=u`; or set CLSTASH_SHARED=1",
    ))
}
