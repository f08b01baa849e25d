//! Turns an entry's PTX into machine code.
//!
//! That is the very code that the driver made for the source build, from the driver's cache.
//!
//! That `clCreateProgramWithBinary` takes machine code is undocumented. So the result is loaded and
//! compared with the source build before it is stored, and the PTX stays in the entry.

use opencl_sys::CL_KERNEL_LOCAL_MEM_SIZE;

use super::compute_cache;
use crate::drivers::vendor::{Target, Unfinished};
use crate::object::entry::{Answer, Answers, Artifact, Query, Verified};
use crate::opencl::answers;
use crate::opencl::entry_points::{self, until_nul};

/// A source build counts the padding before a `local` argument as used memory; machine code doesn't.
const LOCAL_PADDING: u64 = 128;

/// `plain`, whose binary is PTX, with the machine code that the driver has made of that, if its cache
/// has it.
pub fn from_cache(target: &Target, plain: &Artifact) -> Option<Artifact> {
    let options = assembler_options(&target.recipe.options.words())?;
    let dir = super::cache_in_use()?;
    let codes = compute_cache::machine_codes(&dir, until_nul(&plain.binary));
    codes
        .filter(|code| code.options == options)
        .find_map(|code| checked(target, plain, code.elf).ok())
}

/// The entry with machine code for its binary, or why it must stay PTX. The worker has just built or
/// loaded the program.
pub fn from_workers_cache(job: &Unfinished) -> Result<Artifact, String> {
    let Unfinished { ref target, artifact: plain, .. } = *job;
    if let Some(finished) = from_cache(target, plain) {
        return Ok(finished);
    }
    // Whatever its options, the only machine code of this PTX in a worker's cache is this program's.
    let dir = super::cache_in_use().unwrap_or_default();
    let codes = Vec::from_iter(compute_cache::machine_codes(&dir, until_nul(&plain.binary)));
    match <[_; 1]>::try_from(codes) {
        Ok([only]) => checked(target, plain, only.elf),
        Err(_) => Err("its machine code was not found in the driver's cache".to_owned()),
    }
}

/// `plain` with `binary`, if that loads and answers as the source build did.
fn checked(target: &Target, plain: &Artifact, binary: Vec<u8>) -> Result<Artifact, String> {
    #[allow(unsafe_code)]
    // SAFETY: the driver has made it, and its file was whole.
    let verified = unsafe { Verified::new(&binary[..]) };
    let loaded = target.load(verified).and_then(|it| answers::collect(&it, target.device));
    let loaded = loaded.map_err(|error| format!("the machine code does not load: {error}"))?;
    compare(&plain.answers, &loaded)?;
    Ok(Artifact { binary, fallback: plain.binary.clone(), ..plain.clone() })
}

/// What the driver tells its assembler, for a build with these options, unless that is not known.
fn assembler_options(options: &[Vec<u8>]) -> Option<String> {
    let mut words = Vec::new();
    for option in options.iter().map(|option| String::from_utf8_lossy(option)) {
        let (name, value) = option.split_once('=').unwrap_or((&option, ""));
        match name {
            "-cl-nv-maxrregcount" => words.push(format!("--maxrregcount {value}")),
            "-cl-nv-opt-level" => words.push(format!("--opt-level {value}")),
            "-cl-opt-disable" => words.push("--opt-level 0".to_owned()),
            "-cl-nv-verbose" => words.push("--verbose".to_owned()),
            "-cl-nv-arch" | "-cl-nv-cstd" | "-nv-line-info" => {}
            _ if ["-cl-nv-", "-nv-", "-G"].iter().any(|it| name.starts_with(it)) => return None,
            _ => {}
        }
    }
    Some(words.join(" "))
}

fn compare(source: &Answers, machine: &Answers) -> Result<(), String> {
    let only_in = |one: &Answers, other: &Answers| {
        one.kernels.keys().find(|name| !other.kernels.contains_key(*name)).cloned()
    };
    if let Some(name) = only_in(source, machine).or_else(|| only_in(machine, source)) {
        return Err(format!(
            "only one of the machine code and the source build has {name} as a kernel"
        ));
    }
    for ((kernel, expected), found) in source.kernels.iter().zip(machine.kernels.values()) {
        if let Some((query, answer)) =
            expected.iter().find(|(query, it)| !agrees(**query, it, found.get(query)))
        {
            let found = found.get(query);
            return Err(format!(
                "for {kernel}, {query:x?} is {found:?} from machine code and {answer:?} from source"
            ));
        }
    }
    Ok(())
}

fn agrees(query: Query, expected: &Answer, found: Option<&Answer>) -> bool {
    match (query, expected, found) {
        (Query::WorkGroup(CL_KERNEL_LOCAL_MEM_SIZE), Ok(expected), Some(Ok(found))) => {
            entry_points::number(expected)
                .checked_sub(entry_points::number(found))
                .is_some_and(|it| it <= LOCAL_PADDING)
        }
        _ => found == Some(expected),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recipe::Options;

    fn answers(kernel: &str, name: u32, value: u64) -> Answers {
        let answers = [(Query::WorkGroup(name), Ok(value.to_ne_bytes().to_vec().into()))];
        Answers { kernels: [(kernel.to_owned(), answers.into())].into(), ..Answers::default() }
    }

    #[test]
    fn a_builds_options_say_which_of_the_machine_codes_is_its_own() {
        let of = |text: &str| assembler_options(&Options::new(text).words());
        assert_eq!(of("-DN=1 -cl-fast-relaxed-math").unwrap(), "");
        let both = of("-cl-nv-opt-level=2 -cl-nv-maxrregcount=40");
        assert_eq!(both.unwrap(), "--opt-level 2 --maxrregcount 40");
        assert_eq!(of("-cl-nv-unheard-of"), None);
    }

    #[test]
    fn only_local_padding_may_differ_from_the_source_build() {
        let (local, group) = (CL_KERNEL_LOCAL_MEM_SIZE, opencl_sys::CL_KERNEL_WORK_GROUP_SIZE);
        assert_eq!(compare(&answers("k", local, 516), &answers("k", local, 512)), Ok(()));
        assert!(compare(&answers("k", local, 512), &answers("k", local, 516)).is_err());
        assert!(compare(&answers("k", local, 1024), &answers("k", local, 512)).is_err());
        assert!(compare(&answers("k", group, 256), &answers("k", group, 255)).is_err());
        assert!(compare(&answers("k", group, 256), &answers("helper", group, 256)).is_err());
    }
}
