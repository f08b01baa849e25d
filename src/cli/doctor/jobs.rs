//! Checks that entries get finished.

use super::Check;
use crate::cache::Cache;
use crate::cli::catalogue::jobs::Jobs;

const NAME: &str = "jobs";

/// One check for the jobs that are pending, and one for each that has failed.
pub(super) fn examine(cache: &Cache) -> Vec<Check> {
    let Some(root) = cache.root() else { return Vec::new() };
    let Jobs { pending, unattended, failed } = Jobs::read(root);
    let mut checks = vec![match unattended {
        0 => Check::ok(NAME, format!("{pending} pending")),
        _ => Check::warning(
            NAME,
            format!("{pending} pending, and no worker is at work on {unattended} of them"),
            "start the application again, or run `clstash cache warm --recorded`",
        ),
    }];
    let remedy = "`clstash cache warm --recorded` tries again, and shows what the compiler said";
    checks.extend(failed.iter().map(|job| Check::warning("failed job", job, remedy)));
    checks
}
