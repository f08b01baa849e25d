//! How `cache warm` scales with the number of cores.

use std::fs;
use std::time::Instant;

use crate::Fallible;
use crate::columns::{Bench, output};
use crate::job::Job;

impl Bench {
    /// Times `cache warm` on copies of `jobs`, enough to give each core four.
    pub fn print_scaling(&self, jobs: &[Job]) -> Fallible<()> {
        let cores = std::thread::available_parallelism()?.get();
        let copies: Vec<_> = (0..(4 * cores).div_ceil(jobs.len()).max(2)).collect();
        let mut seconds = Vec::new();
        for parallel in [1, cores] {
            let home = tempfile::tempdir()?;
            let mut manifest = String::new();
            for job in jobs {
                fs::write(home.path().join(job.slug()), &job.source)?;
                manifest += &format!(
                    "[[program]]\nsources = [{:?}]\noptions = {:?}\nmatrix.COPY = {copies:?}\n",
                    job.slug(),
                    job.options
                );
            }
            fs::write(home.path().join("clstash.toml"), manifest)?;
            let mut warm = self.clstash(home.path(), &home.path().join("driver"))?;
            warm.args([
                "cache",
                "warm",
                ".",
                "--device",
                &self.device.index.to_string(),
                "--jobs",
                &parallel.to_string(),
            ]);
            let start = Instant::now();
            output(&mut warm)?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        let (programs, gain) = (jobs.len() * copies.len(), seconds[0] / seconds[1]);
        println!(
            "{programs} programs: {:.1} s with one job, {:.1} s with {cores}",
            seconds[0], seconds[1]
        );
        println!("{gain:.2} times as fast, or {:.2} N", gain / cores as f64);
        Ok(())
    }
}
