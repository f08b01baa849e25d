//! Judges what a command built: warns of what is amiss, and says whether that fails the run.

use crate::cli::commands::output::err;
use crate::cli::run::Reported;
use crate::finish::report::{Report, Verdict};

/// How many builds or entries are named.
const SHOWN: usize = 20;

const OWN_CACHE: &str = "Turn its own cache off or empty it, and run it again. For OpenCV, set \
    OPENCV_OPENCL_CACHE_ENABLE=0; darktable and hashcat keep theirs in ~/.cache";

/// What is asked of the command's builds.
#[derive(clap::Args)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("demand").multiple(true)))]
pub struct Demands {
    /// Fail unless every build was seen, and was a hit
    #[arg(long, group = "demand")]
    require_hits: bool,
    /// As --require-hits, and fail also if a launch had to compile, or if nothing was built
    #[arg(long, group = "demand")]
    strict: bool,
    /// Let builds that the compiler rejects pass either check, as when an application probes
    #[arg(long, requires = "demand")]
    allow_failed_builds: bool,
}

impl Demands {
    /// The flag that makes this run a check, if one does.
    pub fn flag(&self) -> Option<&'static str> {
        match (self.strict, self.require_hits) {
            (true, _) => Some("--strict"),
            (false, true) => Some("--require-hits"),
            (false, false) => None,
        }
    }

    /// Warns of all that is amiss, and says whether the demands are met.
    pub fn judge(&self, reported: &Reported, report: &Report) -> bool {
        let unseen = unseen(reported);
        let unproven = unproven(reported);
        unseen.iter().for_each(|problem| err!("clstash: warning: {problem}"));
        show(if self.strict { "clstash:" } else { "clstash: warning:" }, &unproven);
        let Some(flag) = self.flag() else { return true };

        let not_hits = self.not_hits(report);
        show("clstash:", &not_hits);
        let saw_all = reported.loaded && unseen.is_empty();
        let met = saw_all && not_hits.is_empty() && (!self.strict || unproven.is_empty());
        if !met {
            err!("clstash: {flag} is not met: {report}");
        }
        if report.failed > 0 && !self.allow_failed_builds {
            err!("clstash: if builds are meant to fail, as probes are, add --allow-failed-builds");
        }
        met
    }

    fn not_hits(&self, report: &Report) -> Vec<String> {
        let passes = |verdict| match verdict {
            Verdict::Hit => true,
            Verdict::Failed => self.allow_failed_builds,
            Verdict::Miss | Verdict::Bypass => false,
        };
        let rows = report.programs.iter().filter(|row| !passes(row.outcome));
        rows.map(|row| {
            let reason = row.reason.as_deref().unwrap_or_default();
            format!("{} on {}: {reason}", row.name, row.device)
        })
        .collect()
    }
}

/// Why there may have been builds that are not in the report.
fn unseen(reported: &Reported) -> Vec<String> {
    let mut problems = Vec::from_iter(reported.uncovered.iter().cloned());
    if reported.cut_short {
        problems.push(
            "some builds may have gone unreported; was the temporary directory emptied, or full?"
                .to_owned(),
        );
    } else if reported.under_way > 0 {
        problems.push(
            "a build never ended: its process was killed, or has outlived the command".to_owned(),
        );
    }
    if reported.switched_off {
        problems.push("CLSTASH_LAYER turned the layer off, so builds went unseen".to_owned());
    }
    problems
}

/// Why even a run without a miss doesn't show that nothing compiles.
fn unproven(reported: &Reported) -> Vec<String> {
    let mut problems = Vec::from_iter(reported.shortfalls.iter().cloned());
    let has_built = reported.rows.iter().any(|(row, _)| row.outcome != Verdict::Failed);
    let own = match reported.own_binaries {
        1 => "1 program from a binary of its own".to_owned(),
        count => format!("{count} programs from binaries of its own"),
    };
    match (has_built, reported.own_binaries) {
        (true, 0) => {}
        (true, _) => {
            problems.push(format!("the command loaded {own}, past the cache. {OWN_CACHE}"))
        }
        (false, 0) if !reported.loaded || reported.cut_short => {}
        (false, 0) => problems.push("the command built no program".to_owned()),
        (false, _) => {
            problems.push(format!("nothing was recorded: the command loaded {own}. {OWN_CACHE}"));
        }
    }
    problems
}

fn show(prefix: &str, lines: &[String]) {
    lines.iter().take(SHOWN).for_each(|line| err!("{prefix} {line}"));
    if lines.len() > SHOWN {
        err!("{prefix} and {} more like these", lines.len() - SHOWN);
    }
}
