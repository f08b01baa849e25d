//! Runs the commands in `docs/deployment.md`, each example as if on a machine of its own.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::servers::{S3_KEY, S3_SECRET, Server};
use crate::common::app::source;
use crate::common::{Run, Sandbox, counts, executable, repository};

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

/// The first block of code under `heading`, and its language.
fn block<'a>(page: &'a str, heading: &str) -> (&'a str, &'a str) {
    let below = page.split_once(&format!("# {heading}\n")).unwrap().1;
    below.split("```").nth(1).unwrap().split_once('\n').unwrap()
}

fn quoted(list: &str) -> String {
    let words: Vec<String> = serde_json::from_str(list).unwrap();
    words.iter().map(|word| format!("'{word}' ")).collect()
}

/// The shell's equal of one line of a Dockerfile or of YAML, if it sets or runs something.
fn translate(line: &str) -> Option<String> {
    let line = line.trim().trim_start_matches("- ");
    let (word, rest) = line.split_once(' ')?;
    match word {
        "ENV" => Some(format!("export {rest}")),
        "RUN" if rest.contains("clstash") => Some(rest.to_owned()),
        "run:" => Some(rest.to_owned()),
        "CMD" | "HEALTHCHECK" | "command:" => Some(quoted(rest.trim_start_matches("CMD "))),
        // What a container sets ends with it.
        "name:" => Some("unset CLSTASH_REMOTE CLSTASH_TRUSTED_KEYS".to_owned()),
        "{" if rest.starts_with("name: CLSTASH_") => {
            let (name, value) = rest["name: ".len()..].split_once(", value: ")?;
            Some(format!("export {name}={}", value.trim_end_matches(" }")))
        }
        _ if word.starts_with("CLSTASH_") => {
            Some(format!("export {}={rest}", word.trim_end_matches(':')))
        }
        _ => None,
    }
}

fn script((language, text): (&str, &str)) -> String {
    if language == "sh" {
        return text.to_owned();
    }
    // A container's variables come after its command, and apply to it.
    let parts = text.split_inclusive("resources:").map(|part| {
        let mut lines: Vec<_> = part.lines().filter_map(translate).collect();
        if language == "yaml" {
            lines.sort_by_key(|line| (!line.starts_with("unset"), !line.starts_with("export")));
        }
        lines.join("\n") + "\n"
    });
    parts.collect()
}

#[test]
fn the_deployment_pages_examples_start_warm() {
    let sandbox = Sandbox::new();
    let page = fs::read_to_string(repository().join("docs/deployment.md")).unwrap();
    let minio = Server::minio(&sandbox, "acme-kernels");
    sandbox.write("app/kernels/k.cl", source("", "1"));
    for (name, text) in
        [("app/application", APPLICATION), ("bin/srun", "#!/bin/sh\nshift\nexec \"$@\"")]
    {
        fs::set_permissions(sandbox.write(name, text), fs::Permissions::from_mode(0o755)).unwrap();
    }
    symlink(executable(), sandbox.path("bin/clstash")).unwrap();
    let root = sandbox.path("").display().to_string();
    let run = |heading: &str| {
        let mut script = script(block(&page, heading));
        for dir in ["app/", "opt/", "cache/", "shared/", "scratch/"] {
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
        command.env("AWS_ENDPOINT_URL", &minio.url).env("CLSTASH_REMOTE_TIMEOUT", "60s").ok().stdout
    };
    let hits = |heading| {
        let said = run(heading);
        let report = fs::read(sandbox.path("app/report")).unwrap();
        assert_eq!(counts(&serde_json::from_slice(&report).unwrap()), [1, 0, 0, 0], "{heading}");
        fs::remove_file(sandbox.path("app/report")).unwrap();
        said
    };
    run("Examples");
    assert!(run("A CI job").contains("pushed 1 entry and 1 recipe"));
    assert!(run("A CI job").contains("1 hit, 0 missed"));
    assert!(hits("A Dockerfile").contains("1 of 1 entries fit"));
    let said = hits("A Kubernetes init container");
    assert!(
        said.contains("pulled 1 entry") && said.matches("1 hit, 0 missed").count() == 2,
        "{said}"
    );
    hits("A cluster with a shared file system");
}
