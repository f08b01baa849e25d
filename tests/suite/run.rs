//! `clstash run`: standing in for its command, finishing afterwards, and getting the layer loaded.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use crate::common::app::source;
use crate::common::{Ran, Run, Sandbox, assert_has, files_below, wait_until};
use crate::programs::Line;

const MISS: [u64; 4] = [0, 1, 0, 0];
const HIT: [u64; 4] = [1, 0, 0, 0];

/// The application, set to build and launch one kernel, and then to do `more`.
fn app(sandbox: &Sandbox, more: &[&str]) -> Line {
    let source = source("", "7");
    sandbox.program("app", &[&["source", &source, "build", "", "launch", "1"], more].concat())
}

/// `line`, after `prefix`.
fn after(prefix: &[&str], line: Line) -> Line {
    prefix.iter().map(Into::into).chain(line).collect()
}

fn send(signal: &str, child: &Child) {
    Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", child.id())).ok();
}

#[test]
fn arguments_stdio_and_the_exit_status_are_the_commands() {
    let sandbox = Sandbox::new();
    let line = ["sh", "-c", "cat; echo \"$1\" >&2; exit 42", "sh", "--json é $x"];
    let mut run = sandbox.under_run(&[], &line);
    let mut child =
        run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"input").unwrap();
    let ran = Ran::expect(child.wait_with_output().unwrap(), 42);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("input", "--json é $x\n"));
}

#[test]
fn a_command_that_cannot_start_exits_as_in_a_shell() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.under_run(&[], &["no-such-command"]).exits(127).stderr, "no-such-command");
    sandbox.under_run(&[], &[sandbox.write("text", "")]).exits(126);
    let ran = sandbox.under_run(&["--report", "no/dir"], &["touch", "ran"]).exits(2);
    assert_has(&ran.stderr, "--report no/dir");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn signals_reach_the_command_and_one_that_ends_it_ends_run() {
    let sandbox = Sandbox::new();
    let script = "trap 'touch got' USR1; touch ready; while :; do sleep 0.05; done";
    let mut child = sandbox.under_run(&[], &["sh", "-c", script]).spawn().unwrap();
    wait_until("it is ready", || sandbox.path("ready").exists());
    send("USR1", &child);
    wait_until("it has the signal", || sandbox.path("got").exists());
    send("TERM", &child);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn the_command_inherits_ignored_signals_and_no_blocked_ones() {
    let sandbox = Sandbox::new();
    let show = ["grep", "^Sig[BI]", "/proc/self/status"];
    let run = [crate::common::executable().into(), "run".into(), "--".into()];
    let under = after(&["nohup"], run.into_iter().chain(show.map(Into::into)).collect());
    let native = sandbox.native(&after(&["nohup"], show.map(Into::into).into())).ok();
    let own = |ran: Ran| -> Vec<u64> {
        // The C library keeps signals 32 and 33 for itself.
        let mask = |line: &str| u64::from_str_radix(line[7..].trim(), 16).unwrap() & !(3 << 31);
        ran.stdout.lines().map(mask).collect()
    };
    assert_eq!(own(sandbox.native(&under).ok()), own(native));
}

#[test]
fn require_hits_needs_the_layer_and_nothing_but_hits() {
    let sandbox = Sandbox::new();
    let strict = |line: &Line| sandbox.under_run(&["--require-hits"], line);
    assert_has(&strict(&app(&sandbox, &[])).exits(1).stderr, "k on ");
    strict(&app(&sandbox, &[])).ok();
    let timed = source("constant char t[] = __TIME__;", "1");
    assert_has(
        &strict(&app(&sandbox, &["source", &timed, "build", ""])).exits(1).stderr,
        "__TIME__",
    );
    let without = after(&["env", "-u", "OPENCL_LAYERS"], app(&sandbox, &[]));
    assert_has(&strict(&without).exits(1).stderr, "the layer was never loaded");
    strict(&after(&["sh", "-c", "exit 3"], Vec::new())).exits(3);
}

#[test]
fn a_hit_under_fakeroot_is_reported() {
    let sandbox = Sandbox::new();
    let line = app(&sandbox, &[]);
    sandbox.cached(&line);
    let run = sandbox.under_run(&["--require-hits"], &after(&["fakeroot"], line));
    // To root, fakeroot changes nothing.
    sandbox.through(&["unshare", "--map-user=1", "--map-group=1"], &run).ok();
}

#[test]
fn child_processes_keep_this_layer_and_the_users_but_no_second_clstash() {
    let sandbox = Sandbox::new();
    let users = sandbox.library("user_layer", "users.so", &[]);
    sandbox.clstash(["layer", "install", "installed.so"]).ok();
    let layers = format!("{}:{}", sandbox.path("installed.so").display(), users.display());
    let sandbox = sandbox.env("OPENCL_LAYERS", layers);
    let program = sandbox.program("app", &[]).remove(0);
    let child = format!("'{}' source '{}' build ''", program.display(), source("", "8"));
    let run = sandbox.cached(&app(&sandbox, &["system", &child]));
    assert_eq!(run.counts(), [0, 2, 0, 0]);
    assert_eq!(run.ran.stderr, "the user's layer is loaded\n".repeat(2));
}

#[test]
fn driver_variables_that_the_command_sets_itself_are_followed() {
    let sandbox = Sandbox::new().env("OCL_ICD_VENDORS", "/nonexistent");
    let own =
        ["env", "OCL_ICD_VENDORS=pocl.icd", "POCL_DEVICES=basic", "POCL_EXTRA_BUILD_FLAGS=-DX"];
    let line = after(&own, app(&sandbox, &[]));
    assert_eq!([(); 2].map(|()| sandbox.cached(&line).counts()), [MISS, HIT]);
}

#[test]
fn flags_and_relative_paths_reach_a_command_that_changes_directory() {
    let sandbox = Sandbox::new();
    let line = after(&["env", "-C", "/"], app(&sandbox, &[]));
    sandbox.under_run(&["--dir", "flagged", "--store", "sled"], &line).ok();
    let mut again = sandbox.under_run(&["--require-hits"], &line);
    again.env("CLSTASH_DIR", "flagged").env("CLSTASH_STORE", "sled").ok();
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn with_recording_off_the_entry_is_stored_at_once_and_no_source_is_kept() {
    let sandbox = Sandbox::new().env("CLSTASH_RECORD", "false");
    let runs = [(); 2].map(|()| sandbox.cached(&app(&sandbox, &[])));
    assert_eq!(
        runs.each_ref().map(|run| (run.counts(), &*run.ran.stderr)),
        [(MISS, ""), (HIT, "")]
    );
    assert_eq!(sandbox.stored(), [1, 0]);
}

#[test]
fn a_command_that_is_killed_is_still_finished() {
    let sandbox = Sandbox::new();
    let line = app(&sandbox, &["system", "kill -9 $PPID"]);
    let output = sandbox.under_run(&[], &line).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGKILL));
    assert_eq!(sandbox.cached(&app(&sandbox, &[])).counts(), HIT);
}

#[test]
fn the_unpacked_layer_is_private_and_replaced_if_changed() {
    let sandbox = Sandbox::new();
    let home = sandbox.path("home");
    fs::create_dir(&home).unwrap();
    let sandbox = sandbox.env("HOME", &home);
    let show =
        || sandbox.under_run(&[], &["printenv", "OPENCL_LAYERS"]).ok().stdout.trim().to_owned();
    let paths = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(show)).map(|it| it.join().unwrap())
    });
    let [layer] = &files_below(&home)[..] else { panic!("{paths:?}") };
    assert!(paths.iter().all(|path| layer.canonicalize().unwrap().as_os_str() == &**path));
    let (dir, whole) = (layer.parent().unwrap(), fs::read(layer).unwrap());
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    fs::remove_file(layer).unwrap();
    fs::write(layer, [&whole[1..], b"x"].concat()).unwrap();
    assert!(fs::read(show()).unwrap() == whole);

    fs::set_permissions(dir, fs::Permissions::from_mode(0o777)).unwrap();
    assert_ne!(show(), paths[0]);
}

#[test]
fn with_nowhere_to_write_a_read_only_cache_still_hits() {
    let sandbox = Sandbox::new();
    sandbox.cached(&app(&sandbox, &[]));
    let mut run =
        sandbox.under_run(&["--require-hits"], &app(&sandbox, &["system", "echo $OPENCL_LAYERS"]));
    run.env_remove("HOME").env("TMPDIR", "/proc/none").env("CLSTASH_MODE", "read-only");
    assert_has(&run.ok().stdout, "value 7\n/proc/");
}

#[test]
fn a_loader_without_layers_is_replaced_and_its_platforms_stay_in_order() {
    let sandbox = Sandbox::new();
    let loader =
        sandbox.library("plain_loader", "cuda/libOpenCL.so.1", &["-Wl,-soname,libOpenCL.so.1"]);
    fs::create_dir(sandbox.path("vendors")).unwrap();
    let vendors = sandbox.path("vendors");
    let (platforms, line) = (sandbox.program("platforms", &[]), app(&sandbox, &[]));
    let mut sandbox =
        sandbox.env("LD_LIBRARY_PATH", loader.parent().unwrap()).env("OCL_ICD_VENDORS", &vendors);
    fs::copy("/etc/OpenCL/vendors/pocl.icd", vendors.join("pocl.icd")).unwrap();
    for drivers in ["libpocl.so.2:libRusticlOpenCL.so.1", "libRusticlOpenCL.so.1:libpocl.so.2"] {
        sandbox = sandbox.env("OCL_ICD_FILENAMES", drivers);
        let native = sandbox.native(&platforms).ok().stdout;
        assert_eq!(sandbox.under_run(&["--require-hits"], &platforms).ok().stdout, native);
    }
    assert_eq!([(); 2].map(|()| sandbox.cached(&line).counts()), [MISS, HIT]);
    assert_has(&sandbox.clstash(["layer", "install"]).ok().stderr, "clstash env");
}

#[test]
fn the_doctor_fails_a_loader_that_does_not_load_the_layer() {
    let sandbox = Sandbox::new();
    // A loader that looks capable, but reads a variable of another name.
    let loader = Command::new("cc").arg("-print-file-name=libOpenCL.so.1").ok().stdout;
    let mut bytes = fs::read(loader.trim()).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, b"OPENCL_LAYERS").collect();
    places.into_iter().for_each(|at| bytes[at] = b'X');
    let deaf = sandbox.write("deaf/libOpenCL.so.1", [&bytes[..], b"OPENCL_LAYERS"].concat());
    let ran = sandbox.clstash(["doctor"]).env("LD_LIBRARY_PATH", deaf.parent().unwrap()).exits(1);
    assert_has(&ran.stdout, "deaf/libOpenCL.so.1 did not load it");
}
