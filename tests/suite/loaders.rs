//! Applications whose loader takes no layers: the system's, one named by an RPATH, or one linked in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::app::source;
use crate::common::fake::unshare_flags;
use crate::common::{Driver, Run, Sandbox, assert_has, dependency, executable};
use crate::programs::{Line, file};

const MISS: [u64; 4] = [0, 1, 0, 0];
const HIT: [u64; 4] = [1, 0, 0, 0];

fn system_loader() -> PathBuf {
    let path = Command::new("cc").arg("-print-file-name=libOpenCL.so.1").ok().stdout;
    Path::new(path.trim()).canonicalize().unwrap()
}

/// `NAME.c`, built so that it loads the loader in `dir` whatever the search path is.
fn with_rpath(sandbox: &Sandbox, name: &str, dir: &Path) -> Line {
    let (path, rpath) =
        (sandbox.path(name), format!("-Wl,--disable-new-dtags,-rpath,{}", dir.display()));
    let mut cc = Command::new("cc");
    cc.arg(file(&format!("{name}.c")))
        .arg("-o")
        .arg(&path)
        .args(["-lOpenCL", "-pthread", &rpath])
        .ok();
    vec![path.into()]
}

/// A copy of the loader of the conda environment `name`, whose own directory of drivers is now the
/// sandbox's, and lists `drivers`. Gives the directory of the copy.
fn relocated(sandbox: &Sandbox, name: &str, drivers: &[&str]) -> PathBuf {
    let mut bytes = fs::read(dependency(name).join("lib/libOpenCL.so.1")).unwrap();
    let vendors = sandbox.path("etc/OpenCL/vendors");
    let end = memchr::memmem::find(&bytes, b"/etc/OpenCL/vendors\0").unwrap();
    let start = memchr::memrchr(0, &bytes[..end]).unwrap() + 1;
    let text = format!("{}\0", vendors.display());
    bytes[start..start + text.len()].copy_from_slice(text.as_bytes());
    for driver in drivers {
        let listed = fs::read(Path::new("/etc/OpenCL/vendors").join(driver)).unwrap();
        sandbox.write(vendors.join(driver), listed);
    }
    sandbox.write(format!("{name}/libOpenCL.so.1"), bytes);
    sandbox.path(name)
}

#[test]
fn where_the_only_loader_is_old_the_advice_works_and_a_carried_one_serves() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let app = sandbox.program("app", &["source", &source("", "7"), "build", "", "launch", "1"]);
    let clstash = sandbox.path("pre fix/bin/clstash");
    fs::create_dir_all(clstash.parent().unwrap()).unwrap();
    Command::new("cp").arg(executable()).arg(&clstash).ok();
    let on_old_system = |arguments: &[&str]| {
        let script = r#"mount --bind "$0" "$1" && shift && exec "$@""#;
        let mut command = sandbox.command("unshare");
        command.args([unshare_flags(), "sh", "-c", script]);
        command.arg(dependency("old-loader/lib/libOpenCL.so.1")).arg(system_loader());
        command.arg(&clstash).args(arguments);
        command
    };
    let strict = || {
        let mut command = on_old_system(&["run", "--strict", "--"]);
        command.args(&app);
        command
    };
    assert_has(&strict().exits(1).stderr, "or later to lib/clstash, beside clstash's bin");

    let capable = fs::read(dependency("conda/lib/libOpenCL.so.1")).unwrap();
    sandbox.write("pre fix/lib/clstash/libOpenCL.so.1", capable);
    assert_has(&strict().exits(1).stderr, "1 miss");
    assert_has(&strict().ok().stdout, "value 7");

    // As OpenCV opens it.
    let script = "import ctypes, os\nctypes.CDLL('libOpenCL.so').clGetPlatformIDs(0, None, b'    ')\n\
                  assert 'LD_PRELOAD' not in os.environ";
    on_old_system(&["run", "--require-hits", "--", "/usr/bin/python3", "-c", script]).ok();
    assert_has(&on_old_system(&["enable"]).ok().stderr, "only under `clstash run`");
}

#[test]
fn an_old_loader_that_an_rpath_names_is_replaced_and_its_own_drivers_stay() {
    let sandbox = Sandbox::new().env("OCL_ICD_VENDORS", "");
    let dir = relocated(&sandbox, "old-loader", &["rusticl.icd"]);
    let platforms = with_rpath(&sandbox, "platforms", &dir);
    assert_eq!(sandbox.native(&platforms).ok().stdout, "rusticl\n");
    let mut run = sandbox.under_run(&["--require-hits"], &["sh", "-c", "cd . && ./platforms"]);
    assert_eq!(run.ok().stdout, "rusticl\n");

    let sandbox = sandbox.driver(Driver::IntelCpu);
    let mut app = with_rpath(&sandbox, "app", &dir);
    app.extend(["source", &source("", "7"), "build", ""].map(Into::into));
    assert_eq!([(); 2].map(|()| sandbox.cached(&app).counts()), [MISS, HIT]);
}

#[test]
fn a_loader_of_its_own_that_takes_layers_is_not_displaced() {
    let sandbox = Sandbox::new().env("OCL_ICD_VENDORS", "");
    let platforms =
        with_rpath(&sandbox, "platforms", &relocated(&sandbox, "conda", &["rusticl.icd"]));
    let sandbox = sandbox.libraries_from(&dependency("old-loader/lib"));
    assert_eq!(sandbox.under_run(&["--require-hits"], &platforms).ok().stdout, "rusticl\n");
}

/// A sandbox with the Python package `booster`, whose library has a loader linked in.
fn with_booster() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.library("linked_in", "site/booster/lib/lib_booster.so", &[]);
    let module = "import ctypes\ntrain = ctypes.CDLL(__path__[0] + '/lib/lib_booster.so').train\n";
    sandbox.write("site/booster/__init__.py", module);
    let site = sandbox.path("site");
    sandbox.env("PYTHONPATH", site).env("OCL_ICD_FILENAMES", "libpocl.so.2")
}

#[test]
fn a_loader_that_is_linked_into_an_imported_package_is_replaced() {
    let sandbox = with_booster();
    sandbox.write("train.py", "import os, booster\nbooster.train()\n");
    let line = ["/usr/bin/python3", "train.py"];
    assert_eq!(sandbox.cached(&line).counts(), MISS);
    sandbox.under_run(&["--strict"], &line).ok();

    let unrelated = ["/usr/bin/python3", "-c", "import os; assert 'LD_PRELOAD' not in os.environ"];
    sandbox.under_run(&[], &unrelated).ok();
}

#[test]
fn a_check_fails_while_any_process_can_compile_unseen_and_names_the_remedy() {
    let sandbox = with_booster();
    sandbox.program("platforms", &[]);
    let script = "./platforms && /usr/bin/python3 -c \"__import__('boo' + 'ster').train()\"";
    let line = ["sh", "-c", script];
    let library = sandbox.path("site/booster/lib/lib_booster.so").display().to_string();
    let ran = sandbox.under_run(&["--require-hits"], &line).exits(1);
    assert_has(&ran.stderr, &format!("add --loader '{library}'"));
    sandbox.under_run(&["--loader", &library], &line).ok();
    sandbox.under_run(&["--loader", &library, "--strict"], &line).ok();
    assert_has(
        &sandbox.under_run(&["--loader", "platforms"], &line).exits(2).stderr,
        "not a library",
    );

    let app = sandbox.program("app", &["source", &source("", "7"), "build", ""]);
    let script = "./platforms && env -u OPENCL_LAYERS \"$@\"";
    let ran =
        sandbox.under_run(&["--require-hits"], &["sh", "-c", script, "sh"]).args(app).exits(1);
    assert_has(&ran.stderr, "it started a driver without the layer");
}
