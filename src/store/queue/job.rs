//! A job's file is a list of notes. This is what they come to.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::recipe::Launch;
use crate::recipe::explain::Description;
use crate::store::records::{self, Mark};
use crate::sys::background::Process;

pub(super) const MARK: &Mark = b"\0clq";

/// A fault may pass, so a job that failed is tried again after this long.
const RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
const MAX_FAILURES: usize = 3;

/// One thing that is said of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "notes are written or folded one at a time")]
pub enum Note {
    /// What the job is for. The first note, and the only one of its kind.
    Entry(Description),
    /// This application has built the program.
    Application(Process),
    /// The job is to wait until this application has ended.
    After(Process),
    /// This application is waiting for the job, so the job waits for it no longer.
    Released(Process),
    /// This application's launches are to be learnt from the driver's cache in this directory.
    Watch(Process, OsString),
    /// These launches need code.
    Launches(Vec<Launch>),
    /// An application with no worker is about to take the binary, which may crash it.
    Taking,

    /// It has taken it.
    Taken,
    /// A worker has done what the notes before this ask for.
    Done,
    /// A worker could not.
    Failed(Failure),
}

/// Why a worker could not do a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What follows from it.
    pub kind: FailureKind,
    /// What happened.
    pub reason: String,
    /// When.
    pub time: SystemTime,
}

/// What a failure means for applications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// The compiler crashed or hung, and would do so in an application too.
    Crashed,
    /// The worker could not repeat the build, so an application had better take the binary itself.
    NotReproduced,
}

/// A job in the queue: one entry to make or finish.
#[derive(Clone, Debug)]
pub struct Queued {
    /// The recipe's key and the identity, among the rest.
    pub description: Description,
    /// The applications that have built the program, by what they asked for.
    pub applications: BTreeMap<Process, Interest>,
    /// The launches that the entry is to have code for.
    pub launches: BTreeSet<Launch>,
    /// Whether an application began to take the binary, and never said that it had.
    pub was_taking: bool,
    /// Every failure, the latest last.
    pub failures: Vec<Failure>,
    is_done: bool,
    /// How long its file was, which tells whether a note has been added since.
    pub(super) length: u64,
}

/// What one application has asked of a job.
#[derive(Clone, Debug, Default)]
pub struct Interest {
    /// Whether the job waits for it to end.
    pub after: bool,
    /// Whether it waits for the job.
    pub is_waiting: bool,
    /// The driver's cache that shows its launches, if nothing else reports them.
    pub watch: Option<OsString>,
}

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage<'a> {
    /// There is work to do, or under way.
    Pending,
    /// There is work to do once an application has ended.
    Held,
    /// The work is done, but a running application may yet launch a new size.
    Watched,
    /// It is not to be tried for now.
    Failed(&'a Failure),
}

impl Queued {
    /// The job whose file holds `bytes`, unless they don't say what it is for.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut notes = records::read(MARK, bytes).map(|(note, _)| note);
        let Some(Note::Entry(description)) = notes.next() else { return None };
        let mut job = Self {
            description,
            applications: BTreeMap::new(),
            launches: BTreeSet::new(),
            was_taking: false,
            failures: Vec::new(),
            is_done: false,
            length: bytes.len() as u64,
        };
        notes.for_each(|note| job.apply(note));
        Some(job)
    }

    fn apply(&mut self, note: Note) {
        match note {
            Note::Entry(_) => {}
            Note::Application(process) => {
                self.applications.entry(process).or_default();
                self.is_done = false;
            }
            Note::After(process) => self.applications.entry(process).or_default().after = true,
            Note::Released(process) => {
                let interest = self.applications.entry(process).or_default();
                interest.after = false;
                interest.is_waiting = true;
            }
            Note::Watch(process, dir) => {
                self.applications.entry(process).or_default().watch = Some(dir)
            }
            Note::Launches(launches) => {
                self.launches.extend(launches);
                self.is_done = false;
            }
            Note::Taking => self.was_taking = true,
            Note::Taken => self.was_taking = false,
            Note::Done => {
                self.is_done = true;
                self.failures.clear();
            }
            Note::Failed(failure) => self.failures.push(failure),
        }
    }

    /// Where it stands now.
    pub fn stage(&self) -> Stage<'_> {
        if let Some(failure) = self.failures.last() {
            let is_recent = failure.time.elapsed().unwrap_or_default() < RETRY_AFTER;
            if is_recent || self.failures.len() >= MAX_FAILURES {
                return Stage::Failed(failure);
            }
        }
        // Once the applications have ended, their last launches are still to be looked for.
        if self.is_done && self.is_watched() {
            Stage::Watched
        } else if self.running().any(|(_, interest)| interest.after) {
            Stage::Held
        } else {
            Stage::Pending
        }
    }

    /// Whether a worker has done all that has been noted.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether a running application's launches are to be learnt from the driver's cache.
    pub fn is_watched(&self) -> bool {
        self.running().any(|(_, interest)| interest.watch.is_some())
    }

    /// Whether each of its applications has ended, or is waiting for it, and so needs no room.
    pub fn may_crowd(&self) -> bool {
        self.running().all(|(_, interest)| interest.is_waiting)
    }

    /// Those of its applications that have not ended.
    pub fn running(&self) -> impl Iterator<Item = (&Process, &Interest)> {
        self.applications.iter().filter(|(process, _)| process.is_running())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::key::{Digest, Key};
    use crate::recipe::{Code, Options, Recipe, Step};

    fn job(notes: &[Note]) -> Queued {
        let recipe = Recipe::new(Code::Source(Vec::new()), Step::Build, Options::default());
        let first =
            Note::Entry(Description::new(&recipe, Key(Digest::default()), &Default::default()));
        let framed = [&first].into_iter().chain(notes).flat_map(|note| records::frame(MARK, note));
        Queued::parse(&framed.collect::<Vec<_>>()).unwrap()
    }

    fn failed(days_ago: u32) -> Note {
        let time = SystemTime::now() - RETRY_AFTER * days_ago;
        Note::Failed(Failure { kind: FailureKind::Crashed, reason: String::new(), time })
    }

    #[test]
    fn a_job_follows_its_running_applications() {
        let me = Process::this;
        let watch = || Note::Watch(me(), "dir".into());
        for (notes, stage) in [
            (vec![Note::Application(me())], Stage::Pending),
            (vec![Note::After(me())], Stage::Held),
            (vec![Note::After(me()), Note::Released(me())], Stage::Pending),
            (vec![watch(), Note::Done], Stage::Watched),
            (vec![watch(), Note::Done, Note::Launches(Vec::new())], Stage::Pending),
        ] {
            assert_eq!(job(&notes).stage(), stage, "{notes:?}");
        }
    }

    #[test]
    fn a_failed_job_is_tried_again_after_a_day_but_not_for_ever() {
        assert!(matches!(job(&[failed(0)]).stage(), Stage::Failed(_)));
        assert_eq!(job(&[failed(4), failed(2)]).stage(), Stage::Pending);
        assert!(matches!(job(&[failed(6), failed(4), failed(2)]).stage(), Stage::Failed(_)));
    }
}
