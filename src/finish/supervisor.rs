//! The background process that drains one identity's jobs, through a pool of workers.
//!
//! It opens no driver itself. It has the environment of the application that started it, which is
//! how its workers come to see that application's device.

pub(super) mod plans;

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use self::plans::Plans;
use super::report::Verdict;
use super::slots::{self, Slot};
use super::watch::Watches;
use super::{Done, Goal, Job, Pool, Trouble};
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::cache::Cache;
use crate::store::queue::{Failure, FailureKind, Note, Queue, Queued, Stage};
use crate::sys::background;

/// The argument that has [`run`] called.
pub(super) const ROLE: &str = "drain";

/// What it writes to its stdout once it, or another, is draining the jobs.
pub(super) const AT_WORK: u8 = b'+';
/// What it writes if the machine has as many supervisors as it may.
pub(super) const NO_SLOT: u8 = b'-';

/// How long it and its workers stay for the next program of an application that is still running.
const LINGER: Duration = Duration::from_secs(2);
/// How long it goes on looking for new launches, once none has come.
const WATCH_LIMIT: Duration = Duration::from_secs(60);
/// A job whose worker is killed this often, perhaps for its memory, is left to the next supervisor.
const MAX_KILLS: u32 = 3;

/// Drains the jobs for the identity with this digest. `starter` is the process that started this.
pub(super) fn run(cache: &Cache, identity: Key, starter: u32) -> Result<()> {
    background::detach();
    let root = cache.root().ok_or_else(|| Error::invalid("CLSTASH_DIR", "it is not set"))?;
    let queue = Queue(root);
    let answer = |byte| {
        let mut stdout = std::io::stdout();
        // The application may have gone.
        let _ = stdout.write_all(&[byte]).and_then(|()| stdout.flush());
    };
    let Some(_slot) = slots::for_supervisor()? else {
        answer(NO_SLOT);
        return Ok(());
    };
    let mut supervisor = Supervisor::new(cache, queue, identity, starter);
    let mut claim = queue.claim(identity)?;
    answer(AT_WORK);
    background::lower_priority();

    while let Some(held) = claim {
        queue.sweep();
        supervisor.drain()?;
        drop(held);
        // An application that added a job just now may have seen the lock still held.
        let has_more =
            queue.has_plans(identity) || supervisor.jobs().iter().any(|job| supervisor.is_due(job));
        claim = if has_more { queue.claim(identity)? } else { None };
    }
    Ok(())
}

/// A job that a worker has.
struct Running {
    /// Its entry's key.
    key: Key,
    /// As it was when the worker got it. A program that is compiled ahead is in no queue.
    job: Option<Queued>,
    _slot: Slot,
}

struct Supervisor<'a> {
    cache: &'a Cache,
    queue: Queue<'a>,
    identity: Key,
    starter: u32,
    pool: Pool<Running>,
    watches: Watches,
    plans: Plans,
    /// How often each job's worker has been killed.
    kills: BTreeMap<Key, u32>,
    /// Whether the device has had no room for a worker, so that only one at a time is tried.
    is_crowded: bool,
    /// The last job that ended, and when.
    last: Option<(Queued, Instant)>,
}

impl<'a> Supervisor<'a> {
    fn new(cache: &'a Cache, queue: Queue<'a>, identity: Key, starter: u32) -> Self {
        Self {
            cache,
            queue,
            identity,
            starter,
            pool: Pool::new(cache.config()),
            watches: Watches::default(),
            plans: Plans::default(),
            kills: BTreeMap::new(),
            is_crowded: false,
            last: None,
        }
    }

    fn jobs(&self) -> Vec<Queued> {
        let mut jobs = self.queue.list();
        jobs.retain(|job| Key(job.description.identity.digest()) == self.identity);
        jobs
    }

    /// Whether `job` has work for this supervisor, now or once an application has ended.
    fn is_due(&self, job: &Queued) -> bool {
        let kills = self.kills.get(&job.description.key()).copied().unwrap_or(0);
        matches!(job.stage(), Stage::Pending | Stage::Held) && kills < MAX_KILLS
    }

    /// Works until there is nothing to do or to wait for, or the cache is deleted.
    fn drain(&mut self) -> Result<()> {
        let mut busy_at = Instant::now();
        while self.queue.exists() {
            self.compile_ahead()?;
            let start = Instant::now();
            let jobs = self.jobs();
            for job in &jobs {
                self.advance(job)?;
            }

            let is_working = self.pool.running().len() > 0;
            if is_working {
                busy_at = Instant::now();
            }
            let expects_more = self.expects_more();
            if !expects_more {
                self.pool.end_idle();
            }
            let is_watching = busy_at.elapsed() < WATCH_LIMIT
                && jobs.iter().any(|it| it.stage() == Stage::Watched);
            let has_work =
                is_working || !self.plans.is_empty() || jobs.iter().any(|job| self.is_due(job));
            if !(has_work || expects_more || is_watching || background::is_child_of(self.starter)) {
                break;
            }

            // Reading a long queue, or one in which nothing happens, takes little of the machine.
            let pause = (busy_at.elapsed() / 20)
                .clamp(Duration::from_millis(10), Duration::from_millis(250));
            for (running, done) in self.wait(pause.max(start.elapsed() * 10)) {
                match (running.job, done.trouble) {
                    (Some(job), _) => self.conclude(job, &done)?,
                    (None, Some(Trouble::NoRoom | Trouble::NoDevice | Trouble::Killed)) => {
                        self.plans.clear()
                    }
                    // Whatever else went wrong, the application compiles the program if it wants it.
                    (None, _) => {}
                }
            }
        }
        Ok(())
    }

    /// Starts as many of the programs that applications are expected to build as there is room for.
    fn compile_ahead(&mut self) -> Result<()> {
        self.plans.update(self.cache, self.queue, self.identity);
        if self.is_crowded {
            self.plans.clear();
        }
        while !self.pool.is_full()
            && self.plans.wants_worker(self.pool.running().filter(|it| it.job.is_none()).count())
            && let Some(slot) = slots::for_worker()?
            && let Some((key, job)) = self.plans.next(self.cache, self.queue)
        {
            if !self.is_running(key) {
                self.pool.start(Running { key, job: None, _slot: slot }, &job, Goal::Ahead)?;
            }
        }
        Ok(())
    }

    fn is_running(&self, key: Key) -> bool {
        self.pool.running().any(|running| running.key == key)
    }

    /// Whether the application whose job ended last may be about to add another.
    fn expects_more(&self) -> bool {
        self.last
            .as_ref()
            .is_some_and(|(job, ended)| ended.elapsed() < LINGER && job.running().next().is_some())
    }

    /// Takes `job` one step further, if it can be.
    fn advance(&mut self, job: &Queued) -> Result<()> {
        let key = job.description.key();
        if self.is_running(key) {
            return Ok(());
        }
        match job.stage() {
            Stage::Failed(_) | Stage::Held => Ok(()),
            Stage::Watched => self.watches.look(self.cache, self.queue, job),
            Stage::Pending if job.is_done() => {
                // Its applications have ended. If this finds a launch, the job is not removed.
                self.watches.look(self.cache, self.queue, job)?;
                self.watches.forget(key);
                self.queue.remove(job)
            }
            Stage::Pending if self.is_due(job) => self.start(job),
            Stage::Pending => Ok(()),
        }
    }

    fn start(&mut self, job: &Queued) -> Result<()> {
        if self.pool.is_full() || (self.is_crowded && self.pool.running().len() > 0) {
            return Ok(());
        }
        let Some(slot) = slots::for_worker()? else { return Ok(()) };
        if self.cache.recipe(job.description.recipe).is_none() {
            // It has been evicted or cleared, and the next miss records it again.
            return self.queue.remove(job);
        }
        let goal =
            if self.is_crowded && job.may_crowd() { Goal::Queued } else { Goal::QueuedIfRoom };
        let key = job.description.key();
        self.watches.forget(key);
        self.pool.start(Running { key, job: Some(job.clone()), _slot: slot }, &Job::from(job), goal)
    }

    /// The jobs that have ended, as soon as there are any, or none after `pause`.
    fn wait(&mut self, pause: Duration) -> Vec<(Running, Done)> {
        let start = Instant::now();
        loop {
            let ended = self.pool.poll();
            if !ended.is_empty() || start.elapsed() >= pause {
                return ended;
            }
            std::thread::sleep(if self.pool.running().len() > 0 {
                Duration::from_millis(2)
            } else {
                pause
            });
        }
    }

    /// Notes what came of `job`.
    fn conclude(&mut self, job: Queued, done: &Done) -> Result<()> {
        if !self.queue.exists() {
            return Ok(());
        }
        let key = job.description.key();
        let failed = |kind| {
            let reason = done.row.reason.clone().unwrap_or_default();
            vec![Note::Failed(Failure { kind, reason, time: SystemTime::now() })]
        };
        let notes = match (done.trouble, done.row.outcome) {
            (Some(Trouble::Killed), _) => {
                *self.kills.entry(key).or_default() += 1;
                Vec::new()
            }
            (Some(Trouble::NoRoom), _) => {
                self.is_crowded = true;
                let using = job.running().filter(|(_, interest)| !interest.is_waiting);
                using.map(|(process, _)| Note::After(process.clone())).collect()
            }
            (Some(Trouble::Crashed), _) => failed(FailureKind::Crashed),
            (Some(Trouble::NoDevice), _) | (None, Verdict::Failed | Verdict::Bypass) => {
                failed(FailureKind::NotReproduced)
            }
            (None, Verdict::Hit | Verdict::Miss) => {
                if self.is_crowded {
                    // Whoever waits for this job may start an application that needs the room.
                    self.pool.end_idle();
                }
                self.queue.complete(&job)?;
                Vec::new()
            }
        };
        self.last = Some((job, Instant::now()));
        self.queue.amend(key, &notes)
    }
}
