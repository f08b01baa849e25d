//! Splits a warm into disjoint parts, which need not know of each other.

use std::str::FromStr;

use crate::base::key::Key;
use crate::finish::{Origin, Program};

/// The variables that hold a process's rank and the number of ranks. `mpirun` may start its helpers
/// with `srun`, so MPI's come first. `SLURM_NTASKS` is no use: a batch script has it too, but runs once.
const RANKS: [[&str; 2]; 3] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

type ReadVariable<'a> = &'a dyn Fn(&str) -> Option<String>;

/// One of `count` parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    fn new(index: u32, count: u32) -> Result<Self, String> {
        if index >= count {
            return Err(format!("there is no part {index} of {count}; they count from 0"));
        }
        Ok(Self { index: index.into(), count: count.into() })
    }

    /// This part's programs. Those from files are the same for all parts, and are dealt out in turn.
    /// Machines differ in what they have recorded, so a recipe's part follows from its key alone.
    pub fn select(self, programs: Vec<Program>) -> Vec<Program> {
        let mut by_name = Vec::from_iter(programs.iter().enumerate());
        // A shell's wildcard lists files in the order of the machine's locale.
        by_name.sort_by_key(|(_, program)| &program.name);
        let mut is_ours = vec![false; programs.len()];
        let mut turn = 0;
        for (place, program) in by_name {
            if let Origin::Recorded(key) = program.origin {
                is_ours[place] = self.has_recipe(key);
            } else {
                is_ours[place] = turn % self.count == self.index;
                turn += 1;
            }
        }
        programs.into_iter().zip(is_ours).filter_map(|(it, ours)| ours.then_some(it)).collect()
    }

    /// Whether the recipe with this key is this part's.
    pub fn has_recipe(self, Key(digest): Key) -> bool {
        let start = u64::from_be_bytes(std::array::from_fn(|at| digest.0[at]));
        start % self.count == self.index
    }

    fn from_scheduler(variables: ReadVariable) -> Result<Self, String> {
        match (slurm_array(variables)?, rank(variables)?) {
            (Some(task), Some(rank)) => Ok(Self {
                index: task.index * rank.count + rank.index,
                count: task.count * rank.count,
            }),
            (Some(shard), None) | (None, Some(shard)) => Ok(shard),
            (None, None) => indexed_job(variables)?.ok_or_else(|| {
                "this is no task of a Slurm array, srun, mpirun or an indexed Job; give I/N".into()
            }),
        }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "auto" {
            return Self::from_scheduler(&|name| std::env::var(name).ok());
        }
        let (index, count) = text.split_once('/').unwrap_or_default();
        match (index.trim().parse(), count.trim().parse()) {
            (Ok(index), Ok(count)) => Self::new(index, count),
            _ => Err("write it like 0/4, or auto".to_owned()),
        }
    }
}

fn number(variables: ReadVariable, name: &str) -> Result<Option<u32>, String> {
    let Some(text) = variables(name).filter(|text| !text.is_empty()) else { return Ok(None) };
    text.trim().parse().map(Some).map_err(|_| format!("{name} is {text:?}, which is not a number"))
}

fn rank(variables: ReadVariable) -> Result<Option<Shard>, String> {
    for [index, count] in RANKS {
        if let (Some(index), Some(count)) = (number(variables, index)?, number(variables, count)?) {
            return Shard::new(index, count).map(Some);
        }
    }
    Ok(None)
}

fn slurm_array(variables: ReadVariable) -> Result<Option<Shard>, String> {
    let get = |name| number(variables, &format!("SLURM_ARRAY_TASK_{name}"));
    let Some(id) = get("ID")? else { return Ok(None) };
    let count = get("COUNT")?.ok_or("SLURM_ARRAY_TASK_COUNT is not set; give I/N")?;
    let first = get("MIN")?.unwrap_or(0);
    let step = get("STEP")?.unwrap_or(1).max(1);
    let place = |id: u32| id.checked_sub(first).map(|offset| offset / step);
    let is_even = get("MAX")?.is_none_or(|last| place(last) == count.checked_sub(1));
    match place(id) {
        Some(index) if is_even => Shard::new(index, count).map(Some),
        _ => Err("the array's indexes have gaps; give $SLURM_ARRAY_TASK_ID/N".to_owned()),
    }
}

fn indexed_job(variables: ReadVariable) -> Result<Option<Shard>, String> {
    let Some(index) = number(variables, "JOB_COMPLETION_INDEX")? else { return Ok(None) };
    let count = number(variables, "JOB_COMPLETIONS")?.ok_or(
        "Kubernetes doesn't tell a pod how many there are; set JOB_COMPLETIONS to `completions`",
    )?;
    Shard::new(index, count).map(Some)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::base::key::Digest;

    /// `A_` stands for `SLURM_ARRAY_TASK_`.
    fn auto(variables: &str) -> Result<Shard, String> {
        let variables = variables.replace("A_", "SLURM_ARRAY_TASK_");
        let variables =
            BTreeMap::from_iter(variables.split(' ').filter_map(|it| it.split_once('=')));
        Shard::from_scheduler(&|name| variables.get(name).map(|it| it.to_string()))
    }

    #[test]
    fn auto_reads_each_scheduler() {
        for (variables, shard) in [
            ("A_ID=1 A_MIN=1 A_MAX=4 A_COUNT=4 SLURM_PROCID=0 SLURM_NTASKS=64", "0/4"),
            ("A_ID=30 A_MIN=10 A_MAX=40 A_STEP=10 A_COUNT=4", "2/4"),
            ("A_ID=2 A_MIN=2 A_MAX=2 A_COUNT=1", "0/1"),
            ("A_ID=1 A_COUNT=2 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3", "5/6"),
            ("PMI_RANK=5 PMI_SIZE=8 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", "5/8"),
            ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 JOB_COMPLETION_INDEX=0", "1/3"),
            ("JOB_COMPLETION_INDEX=3 JOB_COMPLETIONS=5", "3/5"),
        ] {
            assert_eq!(auto(variables).unwrap(), shard.parse().unwrap(), "{variables}");
        }
    }

    #[test]
    fn auto_refuses_what_would_leave_programs_out() {
        for (variables, said) in [
            ("SLURM_PROCID=0 SLURM_NTASKS=64", "no task of"),
            ("A_ID=1 A_MIN=1 A_MAX=7 A_COUNT=3", "gaps"),
            ("JOB_COMPLETION_INDEX=3", "JOB_COMPLETIONS"),
            ("JOB_COMPLETION_INDEX=3 JOB_COMPLETIONS=3", "no part 3 of 3"),
            ("PMI_RANK=one PMI_SIZE=2", "PMI_RANK"),
        ] {
            assert!(auto(variables).unwrap_err().contains(said), "{variables}");
        }
    }

    #[test]
    fn every_program_is_in_one_part_whatever_each_machine_has_recorded() {
        let program = |number: u64| {
            let origin = match number % 2 {
                0 => Origin::Recorded(Key(Digest::of(&number.to_le_bytes()))),
                _ => Origin::Files {
                    paths: Vec::new(),
                    directory: None,
                    options: Default::default(),
                    launches: Vec::new(),
                },
            };
            Program { name: number.to_string(), origin, devices: Vec::new() }
        };
        for count in 1..8 {
            let mut taken = Vec::new();
            for index in 0..count {
                let only_here = (0..index).map(|more| 100 + 2 * more);
                let mut programs = Vec::from_iter((0..40).chain(only_here).map(program));
                fastrand::Rng::with_seed(index).shuffle(&mut programs);
                let part = Shard { index, count }.select(programs);
                let numbers = Vec::from_iter(part.iter().map(|it| it.name.parse::<u64>().unwrap()));
                let files = numbers.iter().filter(|it| *it % 2 == 1).count() as u64;
                assert!(files.abs_diff(20 / count) <= 1);
                taken.extend(numbers.into_iter().filter(|it| *it < 40));
            }
            taken.sort();
            assert_eq!(taken, Vec::from_iter(0..40));
        }
    }
}
