//! Checks that entries get finished.

use super::Check;
use crate::cache::Cache;
use crate::cli::catalogue::jobs::Jobs;

const NAME: &str = "jobs";

/// One check for the jobs that are pending, and one for each that has failed.
pub(super) fn examine(cache: &Cache) -> Vec<Check> {
    let Jobs { pending, failed, .. } = Jobs::read(cache);
    let mut checks = vec![match pending {
        0 => Check::ok(NAME, "0 pending"),
        _ => Check::warning(
            NAME,
            format!("{pending} pending"),
            "run `clstash cache warm --recorded`",
        ),
    }];
    let remedy = "`clstash cache warm --recorded` tries again, and shows what the compiler said";
    checks.extend(failed.iter().map(|job| Check::warning("failed job", job, remedy)));
    checks
}
