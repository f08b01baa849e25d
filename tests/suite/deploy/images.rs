//! A warmed cache in an image: read-only, at another path, used by an unprivileged user.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use clstash::{Outcome, Tier};

use crate::common::app::source;
use crate::common::{Run, Sandbox, files_below};

/// `command` with root's rights, and its own variables only.
pub fn as_root(command: &Command, wrapper: &[&str]) -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut outer = Command::new(if is_root { "env" } else { "sudo" });
    outer.args(["env", "-i"]).current_dir(command.get_current_dir().unwrap());
    for (name, value) in command.get_envs() {
        outer.arg(format!("{}={}", name.display(), value.unwrap_or_default().display()));
    }
    outer.args(wrapper);
    outer
}

/// `command` as the user `nobody`, from a copy of its executable that this user can reach.
fn as_nobody(sandbox: &Sandbox, command: &Command) -> Command {
    let copy = sandbox.path(std::path::Path::new(command.get_program()).file_name().unwrap());
    if !copy.exists() {
        sandbox.command("cp").arg(command.get_program()).arg(&copy).ok();
    }
    sandbox.command("chmod").args(["a+rx", "."]).arg(&copy).ok();
    root_does(sandbox, "chown -R 65534 machines/* && chmod a+rwx machines");
    let mut outer =
        as_root(command, &["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
    outer.arg(copy).args(command.get_args());
    outer
}

fn root_does(sandbox: &Sandbox, script: &str) {
    as_root(&sandbox.command("sh"), &["sh", "-c", script]).ok();
}

fn state(sandbox: &Sandbox) -> Vec<(PathBuf, SystemTime)> {
    let files = files_below(&sandbox.path("image")).into_iter();
    files.map(|file| (file.clone(), fs::metadata(file).unwrap().modified().unwrap())).collect()
}

#[test]
fn roots_cache_serves_another_user_alone_or_under_a_writable_one() {
    for sandbox in Sandbox::each_store() {
        let (baked, other) = (source("", "5"), source("", "6"));
        sandbox.write("baked.cl", &baked);
        sandbox.write("other.cl", &other);
        sandbox.node("build").clstash("cache warm baked.cl --pin").ok();
        root_does(
            &sandbox,
            "mv build image && chown -R 0:0 image && chmod -R a+rX image *.cl && install -d -o 65534 own",
        );
        let before = state(&sandbox);
        let nobody = |command: Command| as_nobody(&sandbox, &command);

        // Nothing says that the cache is read-only.
        let alone = sandbox.node("image").env("CLSTASH_LOG", "warn");
        let ran = nobody(alone.app(&baked)).ok();
        assert_eq!((ran.reply().outcome, ran.reply().value), (Outcome::Hit(Tier::Local), 5));
        assert_eq!(ran.stderr, "");
        nobody(alone.clstash("cache warm --check baked.cl")).ok();
        nobody(alone.clstash("cache warm --check other.cl")).exits(1);
        nobody(alone.clstash("cache export own/b.tar")).ok();

        let layered =
            sandbox.node("own").env("CLSTASH_STORE", "dir").env("CLSTASH_READ_DIRS", "image");
        let outcome = |text| nobody(layered.app(text)).ok().reply().outcome;
        assert_eq!(outcome(&baked), Outcome::Hit(Tier::ReadOnly));
        assert!(outcome(&other).is_miss());
        assert_eq!(outcome(&other), Outcome::Hit(Tier::Local));
        assert_eq!(state(&sandbox), before);
        root_does(&sandbox, "rm -rf image own machines/*");
    }
}
