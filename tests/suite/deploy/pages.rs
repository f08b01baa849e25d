//! Runs the commands in `docs/deployment.md`, `deploy/Dockerfile` and `deploy/slurm`, each example as
//! if on a machine of its own.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::servers::{S3_KEY, S3_SECRET, Server};
use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox, assert_has, counts, executable, repository};

/// Builds `kernels/k.cl` with OpenCL's C interface.
const APPLICATION: &str = r#"#!/usr/bin/python3
from ctypes import *
cl, platform, device = CDLL("libOpenCL.so.1"), c_void_p(), c_void_p()
cl.clCreateContext.restype = cl.clCreateProgramWithSource.restype = c_void_p
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None)
context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
text = c_char_p(open("kernels/k.cl", "rb").read())
program = c_void_p(cl.clCreateProgramWithSource(context, 1, byref(text), None, None))
assert cl.clBuildProgram(program, 0, None, None, None, None) == 0
"#;

/// Makes `app`, with the application and its kernel, and `bin`, with `clstash` and a stand-in `srun`.
pub fn install_application(sandbox: &Sandbox) {
    sandbox.write("app/kernels/k.cl", source("", "1"));
    for (name, text) in
        [("app/application", APPLICATION), ("bin/srun", "#!/bin/sh\nshift\nexec \"$@\"")]
    {
        fs::set_permissions(sandbox.write(name, text), fs::Permissions::from_mode(0o755)).unwrap();
    }
    symlink(executable(), sandbox.path("bin/clstash")).unwrap();
}

/// The first block of code under `heading`, and its language.
fn block<'a>(page: &'a str, heading: &str) -> (&'a str, &'a str) {
    let below = page.split_once(&format!("# {heading}\n")).unwrap().1;
    below.split("```").nth(1).unwrap().split_once('\n').unwrap()
}

fn quoted(list: &str) -> String {
    let words: Vec<String> = serde_json::from_str(list).unwrap();
    words.iter().map(|word| format!("'{word}' ")).collect()
}

/// The shell's equal of one line of a Dockerfile or of a CI job, if it sets or runs something.
fn translate(line: &str) -> Option<String> {
    let line = line.trim().trim_start_matches("- ");
    let (word, rest) = line.split_once(' ')?;
    match word {
        "ENV" => Some(format!("export {rest}")),
        "RUN" if rest.contains("clstash") => Some(rest.to_owned()),
        "run:" => Some(rest.to_owned()),
        "CMD" | "HEALTHCHECK" => Some(quoted(rest.trim_start_matches("CMD "))),
        _ if word.starts_with("CLSTASH_") => {
            Some(format!("export {}={rest}", word.trim_end_matches(':')))
        }
        _ => None,
    }
}

fn script((language, text): (&str, &str)) -> String {
    match language {
        "sh" => text.to_owned(),
        _ => Vec::from_iter(text.lines().filter_map(translate)).join("\n"),
    }
}

#[test]
fn the_deployment_examples_start_warm() {
    let sandbox = Sandbox::new();
    let read = |name| fs::read_to_string(repository().join(name)).unwrap();
    let page = read("docs/deployment.md");
    let minio = Server::minio(&sandbox, "acme-kernels");
    install_application(&sandbox);
    let root = sandbox.path("").display().to_string();
    let command = |example| {
        let mut script = script(example);
        // The sandbox may itself be below /tmp, so that comes first.
        for dir in ["tmp", "app/", "opt/", "shared/", "scratch/"] {
            for before in [' ', '='] {
                script =
                    script.replace(&format!("{before}/{dir}"), &format!("{before}{root}{dir}"));
            }
        }
        let script =
            script.replace("'run' '--'", "run --").replace("run -- ", "run --report report -- ");
        let mut command = sandbox.command("sh");
        command.args(["-exc", &script]).current_dir(sandbox.path("app")).env_remove("CLSTASH_DIR");
        command.env("PATH", format!("{root}bin:/usr/bin:/bin")).env("USER", "someone");
        command.env("CI_KEY", fs::read_to_string(sandbox.path("app/ci.key")).unwrap_or_default());
        command.envs([("AWS_ACCESS_KEY_ID", S3_KEY), ("AWS_SECRET_ACCESS_KEY", S3_SECRET)]);
        command.env("AWS_ENDPOINT_URL", &minio.url).env("CLSTASH_REMOTE_TIMEOUT", "60s");
        command
    };
    let run = |example| command(example).ok().stdout;
    let reported = || {
        let report = fs::read(sandbox.path("app/report")).unwrap();
        fs::remove_file(sandbox.path("app/report")).unwrap();
        counts(&serde_json::from_slice(&report).unwrap())
    };
    run(block(&page, "Examples"));
    assert_has(&run(block(&page, "A CI job")), "pushed 1 entry and 1 recipe");
    assert_has(&run(block(&page, "A CI job")), "1 hit, 0 missed");

    let dockerfile = read("deploy/Dockerfile");
    assert_has(&run(("dockerfile", &dockerfile)), "1 of 1 entries fit");
    assert_eq!(reported(), [1, 0, 0, 0]);
    command(("dockerfile", &dockerfile)).envs(Driver::Rusticl.variables()).ok();
    assert_eq!(reported(), [0, 1, 0, 0], "with another driver, the image compiles and runs");

    run(block(&page, "A shared file system"));
    assert_eq!(reported(), [1, 0, 0, 0]);

    sandbox.write("app/kernels/new.cl", source("", "2"));
    let batch_script = read("deploy/slurm/warm.sbatch");
    for (id, said) in [("0", "1 hit, 0 missed"), ("1", "pushed 1 entry"), ("3", "0 hit, 0 missed")]
    {
        let mut task = command(("sh", &batch_script));
        task.envs([("SLURM_ARRAY_TASK_ID", id), ("SLURM_ARRAY_TASK_COUNT", "4")]);
        assert_has(&task.ok().stdout, said);
    }
}
