//! The Python module, with Debian's PyOpenCL and with pip's, which bundles a loader.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::common::{Driver, Run, Sandbox, assert_has, dependency, executable, repository};

fn interpreters() -> [PathBuf; 2] {
    ["/usr/bin/python3".into(), dependency("python/bin/python")]
}

/// A sandbox in which Python finds the module, and the module finds the executable.
pub fn sandbox() -> Sandbox {
    let path = format!("{}:/usr/bin:/bin", executable().parent().unwrap().display());
    Sandbox::new()
        .env("PATH", path)
        .env("PYTHONPATH", repository().join("python"))
        .env("PYTHONDONTWRITEBYTECODE", "1")
}

/// `build` gives nothing, and `show` prints a value as JSON.
const PRELUDE: &str = "\
import clstash, dataclasses, json, os, warnings
def build(source='kernel void k() {}', options=''):
    import pyopencl
    pyopencl.Program(pyopencl.create_some_context(False), source).build(options)
def show(*values):
    print(json.dumps(values))
def verdicts():
    return [it.outcome for it in clstash.outcomes()]
";

fn line(interpreter: PathBuf, script: &str) -> [PathBuf; 3] {
    [interpreter, "-c".into(), format!("{PRELUDE}{script}").into()]
}

fn python(sandbox: &Sandbox, script: &str) -> Command {
    sandbox.native(&line("/usr/bin/python3".into(), script))
}

#[test]
fn the_example_misses_and_then_hits_with_nothing_left_to_compile() {
    for interpreter in interpreters() {
        let sandbox = sandbox();
        let example = repository().join("examples/notebook.py");
        let line = sandbox.traced(&[interpreter.into(), example.into()]);
        let first = sandbox.native(&line).ok();
        assert_eq!(first.stdout, "[0 3 6 9]\nscale: miss\n0 hits so far\n", "{}", first.stderr);
        assert!(sandbox.linker_ran());
        assert_eq!(sandbox.native(&line).ok().stdout, "[0 3 6 9]\nscale: hit\n1 hits so far\n");
        assert!(!sandbox.linker_ran());
    }
}

#[test]
fn outcomes_and_statistics_are_python_values() {
    // PyOpenCL would serve the second build itself.
    let sandbox = sandbox().driver(Driver::IntelCpu).env("PYOPENCL_NO_CACHE", "1");
    let script = "\
assert clstash.outcomes() == [] and clstash.enable()
for value in [1, 1, 2]:
    open('n.h', 'w').write(f'#define N {value}')
    build('#include \"n.h\"\\nkernel void k() {}', '-I .')
build('constant char t[] = __TIME__; kernel void k() {}')
try: build('no such thing')
except Exception: pass
if os.fork() == 0: os._exit(len(clstash.outcomes()))
assert os.wait()[1] == 0 and clstash.enable()
stats, builds = clstash.stats(), clstash.outcomes()
assert stats.dir.is_dir() and builds[0].key == builds[1].key != builds[2].key
show(verdicts(), builds[2].reason, builds[3].reason, stats.entries, stats.bypassed_by_reason)
";
    let shown = python(&sandbox, script).ok().json();
    assert_eq!(shown[0], json!(["miss", "hit", "miss", "bypass", "failed"]));
    assert_has(shown[1].as_str().unwrap(), "n.h changed");
    assert_has(shown[2].as_str().unwrap(), "__TIME__");
    assert_eq!([&shown[3], &shown[4]], [&json!(2), &json!({"time-macro": 1})]);
}

#[test]
fn called_after_opencl_has_started_it_says_so_and_changes_nothing() {
    let script = "\
import pyopencl
pyopencl.get_platforms()
before = dict(os.environ)
is_on = clstash.enable()
build()
show(is_on, before == dict(os.environ), verdicts())
";
    for interpreter in interpreters() {
        let sandbox = sandbox().driver(Driver::IntelCpu);
        let ran = sandbox.native(&line(interpreter, script)).ok();
        assert_eq!(ran.json(), json!([false, true, []]));
        assert_has(
            &ran.stderr,
            "RuntimeWarning: clstash caches nothing: OpenCL has already started",
        );
    }
}

#[test]
fn under_run_it_is_on_already() {
    let sandbox = sandbox().driver(Driver::IntelCpu);
    let script = "build()\nshow(clstash.enable(), verdicts())";
    let run = sandbox.cached(&line("/usr/bin/python3".into(), script));
    assert_eq!((run.ran.json(), run.counts()), (json!([true, ["miss"]]), [0, 1, 0, 0]));
}

#[test]
fn what_keeps_the_cache_from_working_is_a_warning_that_names_it() {
    let sandbox = sandbox();
    let cases = [
        ("CLSTASH_MAX_SIZE", "lots", "CLSTASH_MAX_SIZE: \"lots\" is not a size"),
        ("PATH", "/absent", "the clstash executable is neither"),
    ];
    for (name, value, cause) in cases {
        let script = "show(clstash.enable())\nclstash.stats()";
        let ran = python(&sandbox, script).env(name, value).exits(1);
        assert_eq!(ran.json(), json!([false]));
        assert_has(&ran.stderr, &format!("RuntimeWarning: clstash caches nothing: {cause}"));
        assert_has(&ran.stderr, &format!("Error: {cause}"));
    }
}

#[test]
fn a_loader_that_takes_no_layers_is_replaced_unless_it_is_loaded_already() {
    let sandbox = sandbox().driver(Driver::IntelCpu);
    sandbox.library("plain_loader", "cuda/libOpenCL.so.1", &["-Wl,-soname,libOpenCL.so.1"]);
    let cuda = sandbox.path("cuda");
    let sandbox = sandbox.libraries_from(&cuda);
    let ran = python(&sandbox, "clstash.enable()\nbuild()\nshow(verdicts())").ok();
    assert_eq!(ran.json(), json!([["miss"]]));

    let script = "import ctypes\nctypes.CDLL('libOpenCL.so.1')\nshow(clstash.enable())";
    let ran = python(&sandbox, script).ok();
    assert_eq!(ran.json(), json!([false]));
    assert_has(&ran.stderr, "an OpenCL loader that takes no layers");
}

#[test]
fn a_shell_can_take_the_same_variables() {
    let sandbox = sandbox().driver(Driver::IntelCpu);
    let home = sandbox.path("it's a $home é");
    std::fs::create_dir(&home).unwrap();
    let script = "eval \"$(clstash env)\" && exec \"$@\"";
    let mut shell = sandbox.native(&["sh", "-c", script, "sh"]);
    shell.args(line("/usr/bin/python3".into(), "build()\nshow(verdicts())")).env("HOME", home);
    assert_eq!(shell.ok().json(), json!([["miss"]]));
}
