//! Real drivers judge the scanner. Whatever one opens or seeks in a build must be covered by the
//! key, or belong to the driver, unless the build is a bypass.
//!
//! A file that is read is covered if an edit changes the key. A path that is sought in vain is covered
//! if clstash seeks it too. `CLSTASH_TEST_SEEDS` sets how many programs are made up.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::generated::seeds;
use super::packages;
use crate::common::{Driver, Run, Sandbox, dependency, executable};

/// Where the headers are put, from the working directory. Only the first is given by `-I`.
const PLACES: [&str; 7] =
    ["inc", ".", "include", "include/gpu-none-llvm", "lib/clang/17/include", "cpath", "cinclude"];

/// Lines that may or may not open a comment or a literal, depending on the compiler.
const ODD_LINES: [&str; 10] = [
    "#pragma mark kernels/*.cl",
    "#pragma mark it's a \"/*",
    "#pragma region a/*",
    "#pragma message(\"a/*\")",
    "#pragma unheard \" /*",
    "#warning see kernels/*.cl",
    "#if 0\nit's /*\n#endif",
    "#if 0\n#include <a/*.h>\n#endif",
    "// continued??/",
    "// continued \\ ",
];

/// What some compiler takes for white space.
const SPACES: [&str; 8] =
    ["", "/**/", "\x0b", "\u{85}", "\u{a0}", "\u{2003}", "\u{3000}", "\\u00a0"];

/// Conditions that the scanner takes for certain.
const CONDITIONS: [&str; 7] = [
    "#ifndef __OPENCL_VERSION__",
    "#ifndef __OPENCL_C_VERSION__",
    "#ifdef __cplusplus",
    "#if defined(__CUDACC__) || defined(__HIPCC__) || defined(__CUDACC_RTC__)",
    "#ifndef B",
    "#ifndef _GIVEN",
    "#ifdef NOBODYS",
];

/// Has the scanner rule out what it can.
const DEAD_CLOCK: &str = "#if 0\n__DATE__\n#endif\n";
const OPTIONS: &str = "-I inc -DB=1 -D_GIVEN";

/// `HEADER` in its source stands for a name of its own, which has a file in `place`, if any.
#[derive(Debug)]
struct Case {
    source: String,
    options: String,
    place: Option<&'static str>,
}

fn case(source: &str, place: Option<&'static str>) -> Case {
    Case { source: source.to_owned(), options: OPTIONS.to_owned(), place }
}

/// Each odd thing once, by itself.
fn plain_cases() -> Vec<Case> {
    let include = "#include \"HEADER\"";
    let mut cases =
        vec![case("#if __has_include(<HEADER>) || __has_include(\"HEADER\")\n#endif", None)];
    cases.extend(PLACES.map(|place| case("#include <HEADER>", Some(place))));
    cases.extend(ODD_LINES.map(|line| case(&format!("{line}\n{include}\n// */"), Some("inc"))));
    cases.push(case("#\u{a0}include \"HEADER\"", Some("inc")));
    let under = |condition| format!("{DEAD_CLOCK}{condition}\n{include}\n#endif");
    cases.extend(CONDITIONS.map(|condition| case(&under(condition), Some("inc"))));
    let options = "-I inc -DA=/* -DB=1 -DC=*/".to_owned();
    cases.push(Case { options, ..case(&under("#ifndef B"), Some("inc")) });
    cases
}

fn seeded_case(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let [before, between] = [pick(&SPACES), pick(&SPACES)];
    let (hash, name) = (pick(&["#", "%:", "#\\\n"]), pick(&["include", "include_next", "import"]));
    let operand = pick(&["\"HEADER\"", "<HEADER>", "NAME"]);
    let source = [
        pick(&["", DEAD_CLOCK]),
        pick(&[ODD_LINES.as_slice(), &[""; 5]].concat()),
        &format!("#{}define NAME <HEADER>", pick(&SPACES)),
        pick(&CONDITIONS),
        "#else",
        &format!("{before}{hash}{between}{name} {operand}"),
        "#endif // */",
    ];
    case(&source.join("\n"), Some(pick(&[PLACES.as_slice(), &["inc"; 7]].concat())))
}

/// A kernel of darktable and one of hashcat, with their headers copied to where they can be edited.
fn real_cases(sandbox: &Sandbox) -> [Case; 2] {
    let kernels = [
        (packages::darktable(), "basic.cl", ""),
        (packages::hashcat(), "m00000_a0-pure.cl", "inc_"),
    ];
    kernels.map(|(package, kernel, headers)| {
        let original = package.kernels[0].parent().unwrap();
        let copy = sandbox.path(original.file_name().unwrap());
        for file in original.read_dir().unwrap().map(|it| it.unwrap().file_name()) {
            let name = file.to_str().unwrap();
            if name.starts_with(headers) {
                sandbox.write(copy.join(name), fs::read(original.join(name)).unwrap());
            }
        }
        let options = package.options.replace(original.to_str().unwrap(), copy.to_str().unwrap());
        // Without any -I, Mesa's builds are a bypass.
        let options = options + " -I inc";
        Case { source: fs::read_to_string(original.join(kernel)).unwrap(), options, place: None }
    })
}

/// Writes the cases, their headers and a manifest. Gives the arguments that build them.
fn write(sandbox: &Sandbox, cases: &[Case]) -> Vec<String> {
    PLACES.iter().for_each(|place| fs::create_dir_all(sandbox.path(place)).unwrap());
    let mut manifest = String::new();
    let mut arguments = Vec::new();
    for (index, Case { source, options, place }) in cases.iter().enumerate() {
        let (file, header) = (format!("{index}.cl"), format!("header{index}.h"));
        // The error spares the driver all but its front end.
        sandbox.write(&file, source.replace("HEADER", &header) + "\n#error enough\n");
        if let Some(place) = place {
            sandbox.write(Path::new(place).join(header), "\n");
        }
        manifest += &format!("[[program]]\nsources = ['{file}']\noptions = '{options}'\n");
        arguments.extend([file, options.clone()]);
    }
    sandbox.write("clstash.toml", manifest);
    arguments
}

/// Runs `line`. Gives each path that it names to the kernel, and whether it opened a file there.
fn trace(sandbox: &Sandbox, line: &[OsString]) -> Vec<(PathBuf, bool)> {
    let mut strace = sandbox.command("strace");
    strace.args(["-f", "--seccomp-bpf", "-e", "trace=%file", "-o", "trace"]).args(line).ok();
    let trace = fs::read_to_string(sandbox.path("trace")).unwrap();
    let mut paths = Vec::new();
    // Where threads overlap, a call ends on a line of its own, whose strings are results.
    for call in trace.lines().filter(|line| !line.contains(" resumed>")) {
        let Some(name) = call.split('"').nth(1).filter(|name| !name.is_empty()) else { continue };
        let path: PathBuf = sandbox.path(name).components().collect();
        let is_read = call.contains(" open") && path.is_file();
        paths.push((path, is_read));
    }
    paths
}

/// What the driver touched in each build, by the index of the case.
fn trace_builds(
    sandbox: &Sandbox,
    arguments: &[String],
) -> BTreeMap<usize, BTreeSet<(PathBuf, bool)>> {
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let mut builds = BTreeMap::<_, BTreeSet<_>>::new();
    let mut building = None;
    for (path, is_read) in trace(sandbox, &sandbox.program("builds", &arguments)) {
        if let Ok(file) = path.strip_prefix("/building") {
            building = file.file_stem().map(|index| index.to_str().unwrap().parse().unwrap());
        } else if let Some(index) = building {
            builds.entry(index).or_default().insert((path, is_read));
        }
    }
    builds
}

/// Whether `path` is among the driver's own files, or is one that it looks at and makes no use of.
fn is_the_drivers(sandbox: &Sandbox, path: &Path) -> bool {
    const SYSTEM: &str = "/dev /etc /lib /opt /proc /share /sys /usr/bin /usr/lib /usr/share \
        /usr/local/bin /usr/local/nvidia /usr/local/share";
    // Its caches and temporary files; the names of files that it has in memory; and Clang's search
    // for a toolchain, of which OpenCL uses nothing.
    const LOCAL: &str = "machines tmp cl_cache input.cl <kernel> cl_kernel.h.pch modules.idx \
        amdgcn ../lib /usr/amdgcn /usr/local/amdgcn lib/clang/share \
        lib/clang/17/amdgcn lib/clang/17/bin lib/clang/17/lib lib/clang/17/share";
    let listed = SYSTEM.split(' ').chain(LOCAL.split(' ')).map(|it| sandbox.path(it));
    // A driver that loads its compiler in the first build seeks it where libraries are sought.
    let libraries = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let libraries = std::env::split_paths(&libraries).filter(|dir| dir.is_absolute());
    listed.chain(libraries).chain([dependency("")]).any(|own| path.starts_with(own))
}

/// Each case's key, or nothing where it is a bypass.
fn keys(sandbox: &Sandbox, explain: &[OsString]) -> Vec<Option<String>> {
    let report = sandbox.native(explain).ok().json();
    let rows = report["programs"].as_array().unwrap();
    rows.iter().map(|row| row["key"].as_str().map(str::to_owned)).collect()
}

fn judge(driver: Driver) {
    let sandbox =
        Sandbox::new().driver(driver).env("CPATH", "cpath").env("C_INCLUDE_PATH", "cinclude");
    // With an empty cache, Mesa takes seconds to start.
    let mesa_cache = sandbox.path("tmp/mesa");
    let sandbox = sandbox.env("MESA_SHADER_CACHE_DIR", mesa_cache);
    // With its cache on, NVIDIA's default directories are a bypass, and so would show nothing.
    let sandbox = sandbox.env("CUDA_CACHE_DISABLE", "1");
    let mut cases = Vec::from(real_cases(&sandbox));
    cases.extend(plain_cases());
    cases.extend(seeds(12).map(seeded_case));
    let builds = trace_builds(&sandbox, &write(&sandbox, &cases));
    let device = if driver == Driver::Nvidia { "gpu" } else { "all" };
    let mut explain = vec![executable().into_os_string()];
    explain.extend(["explain", "clstash.toml", "--json", "--device", device].map(OsString::from));
    let looked_at = trace(&sandbox, &explain);
    let looked_at: BTreeSet<_> = looked_at.iter().flat_map(|(path, _)| path.ancestors()).collect();
    let mut before = keys(&sandbox, &explain);
    assert!(before[0].is_some() && before[1].is_some(), "a real kernel is a bypass");

    let mut faults = Vec::new();
    let mut fault = |index: usize, what: &str, path: &Path| {
        let Case { source, options, .. } = &cases[index];
        faults.push(format!(
            "{what} {} for {options} {:?}",
            path.display(),
            &source[..source.len().min(200)]
        ));
    };
    let mut read = BTreeMap::<usize, Vec<&Path>>::new();
    for (&index, touched) in builds.iter().filter(|(index, _)| before[**index].is_some()) {
        for (path, is_read) in touched.iter().filter(|(path, _)| !is_the_drivers(&sandbox, path)) {
            // Headers are sought in all of these, so it shows if a driver makes use of one.
            let is_a_place = PLACES.iter().any(|place| sandbox.path(place).starts_with(path));
            if !is_a_place && !looked_at.contains(path.as_path()) {
                fault(index, "only the driver seeks", path);
            }
            if *is_read && path.starts_with(sandbox.path("")) {
                read.entry(index).or_default().push(path);
            }
        }
    }
    assert!(read.len() >= 8, "too few cases read a header to show anything: {read:?}");

    // No two cases share a file, so each round edits one of each. `real.rs` edits all of the kernels'.
    for _ in 0..2 {
        let edited: Vec<_> =
            read.iter_mut().filter_map(|(index, files)| Some((*index, files.pop()?))).collect();
        for (_, file) in &edited {
            fs::write(file, [&fs::read(file).unwrap()[..], b"\n"].concat()).unwrap();
        }
        let after = keys(&sandbox, &explain);
        for (index, file) in edited.into_iter().filter(|(index, _)| before[*index] == after[*index])
        {
            fault(index, "the key lacks", file);
        }
        before = after;
    }
    assert!(faults.is_empty(), "{driver:?}:\n{}", faults.join("\n"));
}

#[test]
fn keys_cover_what_pocl_reads() {
    Driver::Pocl.provide(judge);
}

#[test]
fn keys_cover_what_pocl_7_reads() {
    Driver::Pocl7.provide(judge);
}

#[test]
fn keys_cover_what_rusticl_reads() {
    Driver::Rusticl.provide(judge);
}

#[test]
fn keys_cover_what_rusticl_on_radeonsi_reads() {
    Driver::Radeonsi.provide(judge);
}

#[test]
fn keys_cover_what_intels_runtime_reads() {
    Driver::IntelCpu.provide(judge);
}

#[test]
fn keys_cover_what_intels_gpu_driver_reads() {
    Driver::IntelGpu.provide(judge);
}

#[test]
fn keys_cover_what_amd_reads() {
    Driver::Amd.provide(judge);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn keys_cover_what_nvidia_reads() {
    Driver::Nvidia.provide(judge);
}
