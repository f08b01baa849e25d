//! `clstash enable` and `disable`, and a layer that is in every process.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::app::source;
use crate::common::fake::{is_root, unshare_flags};
use crate::common::{Driver, Ran, Run, Sandbox, assert_has, dependency, executable};
use crate::programs::Line;

fn with_home(name: &str) -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu).env("CLSTASH_LOG", "info");
    let home = sandbox.path(name);
    fs::create_dir(&home).unwrap();
    (sandbox.env("HOME", &home), home)
}

fn app(sandbox: &Sandbox) -> Line {
    sandbox.program("app", &["source", &source("", "7"), "build", "", "launch", "1"])
}

/// The outcomes that the layer has logged.
fn outcomes(ran: Ran) -> Vec<&'static str> {
    assert_has(&ran.stdout, "value 7");
    let outcome =
        |line: &str| ["hit (", "miss: ", "bypass: "].into_iter().find(|it| line.contains(it));
    ran.stderr.lines().filter_map(outcome).map(|it| it.trim_end_matches([' ', '(', ':'])).collect()
}

/// Everything below `dir`, with its mode and contents.
fn snapshot(dir: &Path) -> BTreeMap<PathBuf, (u32, Option<Vec<u8>>)> {
    let paths = walkdir::WalkDir::new(dir).into_iter().map(|it| it.unwrap().into_path());
    let mode = |path: &Path| path.symlink_metadata().unwrap().permissions().mode();
    paths.map(|path| (path.clone(), (mode(&path), fs::read(path).ok()))).collect()
}

fn after_login(sandbox: &Sandbox, shell: &str, line: &Line) -> Command {
    let mut command = sandbox.native(&[shell, "-l", "-c", "exec \"$@\"", shell]);
    command.args(line);
    command
}

#[test]
fn after_the_next_login_applications_hit_and_disable_restores_every_byte() {
    let (sandbox, home) = with_home("it's a $home é");
    let dotfile = sandbox.write(home.join("dotfiles/bash"), b"# \xff\r\nexport EDITOR=ed");
    fs::set_permissions(&dotfile, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&dotfile, home.join(".bash_profile")).unwrap();
    let (before, app) = (snapshot(&home), app(&sandbox));

    let said = sandbox.clstash(["enable"]).ok().stdout;
    assert_has(&said, ".bash_profile\n");
    assert_has(&said, "from the next login");
    let enabled = snapshot(&home);
    assert_eq!(sandbox.clstash(["enable", "--json"]).ok().json()["changed"], serde_json::json!([]));
    assert!(snapshot(&home) == enabled);

    // The driver writes in its home too.
    let elsewhere = ["env".into(), "HOME=/nonexistent".into()];
    let line = elsewhere.into_iter().chain(app).collect();
    assert_eq!(outcomes(after_login(&sandbox, "sh", &line).ok()), ["miss"]);
    assert_eq!(outcomes(after_login(&sandbox, "bash", &line).ok()), ["hit"]);

    sandbox.clstash(["disable"]).ok();
    assert!(snapshot(&home) == before, "{:?}", snapshot(&home).keys());
    assert_has(&sandbox.clstash(["disable"]).ok().stdout, "was not enabled");
}

#[test]
fn the_users_own_layers_and_later_edits_stay() {
    let (sandbox, home) = with_home("home");
    let profile = sandbox.write(home.join(".profile"), "export OPENCL_LAYERS=/theirs.so");
    sandbox.clstash(["enable"]).ok();
    let layer = home.join(".local/lib/clstash/libclstash_layer.so");
    let twice = ". ~/.profile && eval \"$(tail -n 1 ~/.profile)\" && printenv OPENCL_LAYERS";
    let listed = sandbox.native(&["sh", "-c", twice]).ok().stdout;
    assert_eq!(listed, format!("{}:/theirs.so\n", layer.display()));

    sandbox.write(&profile, fs::read_to_string(&profile).unwrap() + "umask 077\n");
    fs::remove_dir_all(home.join(".local")).unwrap();
    sandbox.clstash(["disable"]).ok();
    assert_eq!(
        fs::read_to_string(profile).unwrap(),
        "export OPENCL_LAYERS=/theirs.so\numask 077\n"
    );
}

#[test]
fn a_failure_names_the_file_and_leaves_nothing() {
    let (sandbox, home) = with_home("home");
    sandbox.write(home.join(".config"), "not a directory");
    let before = snapshot(&home);
    assert_has(&sandbox.clstash(["enable"]).exits(1).stderr, "60-clstash.conf");
    assert!(snapshot(&home) == before, "{:?}", snapshot(&home).keys());
}

#[test]
fn the_doctor_reports_it_and_enabling_again_brings_the_new_layer() {
    let (sandbox, home) = with_home("home");
    sandbox.clstash(["enable"]).ok();
    let layer = home.join(".local/lib/clstash/libclstash_layer.so");
    sandbox.write(&layer, [fs::read(&layer).unwrap(), b"an earlier release".into()].concat());
    let doctor = || sandbox.clstash(["doctor"]).env("OCL_ICD_VENDORS", "/none").exits(1).stdout;
    assert_has(&doctor(), "libclstash_layer.so is from another clstash");
    assert_has(&sandbox.clstash(["enable"]).ok().stdout, "libclstash_layer.so");
    assert_has(&doctor(), "enabled for this user: from the next login");
}

#[test]
fn for_a_machine_it_uses_the_loaders_directory_or_else_the_login() {
    // The machine's own directories are hidden, and whatever is written in `/etc` lands in `upper`.
    let script = r#"set -e
        mount -t tmpfs none private && mkdir private/upper private/work
        mount -t overlay overlay -o lowerdir=/etc,upperdir=private/upper,workdir=private/work /etc
        mount -t tmpfs -o mode=755 none /usr/local/lib
        (umask 077 && "$0" enable --system)
        test -z "$(find private/upper/* /usr/local/lib ! -perm -o=r)"
        sh $LOGIN -c '"$@"' sh "$@"
        "$0" run --require-hits -- "$@"
        "$0" disable --system
        test -z "$(find private/upper /usr/local/lib -name '*clstash*')"
        sh $LOGIN -c '"$@"' sh "$@""#;
    for (loader, login, file) in
        [(Some("conda/lib"), "", "clstash.lay"), (None, "-l", "clstash.sh")]
    {
        let (mut sandbox, _) = with_home("home");
        fs::create_dir(sandbox.path("private")).unwrap();
        if let Some(dir) = loader {
            let copy = fs::read(dependency(dir).join("libOpenCL.so.1")).unwrap();
            let copy = sandbox.write("loader/libOpenCL.so.1", copy);
            sandbox = sandbox.libraries_from(copy.parent().unwrap());
        }
        let mut command = sandbox.command("unshare");
        command.args([unshare_flags(), "sh", "-c", script]).arg(executable()).args(app(&sandbox));
        let ran = command.env("LOGIN", login).ok();
        assert_has(&ran.stdout, file);
        assert_eq!(outcomes(ran), ["miss", "hit"]);
    }
}

#[test]
fn two_copies_of_the_layer_act_once() {
    let (sandbox, _) = with_home("home");
    let copies =
        ["a.so", "b.so"].map(|name| sandbox.clstash(["layer", "install", name]).ok().stdout);
    let users = sandbox.library("user_layer", "users.so", &[]);
    let layers = format!("{}:{}:{}", copies[0].trim(), users.display(), copies[1].trim());
    let timed = source("constant char t[] = __TIME__;", "7");
    let app = sandbox.program("app", &["source", &timed, "build", "", "launch", "1"]);
    assert_eq!(outcomes(sandbox.native(&app).env("OPENCL_LAYERS", layers).ok()), ["bypass"]);
}

#[test]
fn with_no_home_or_a_denied_configuration_it_prints_nothing() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let app = app(&sandbox);
    let denied = sandbox.write("denied.toml", "");
    fs::set_permissions(&denied, fs::Permissions::from_mode(0o000)).unwrap();
    let cases = [None, Some(("HOME", "/proc/none".as_ref())), Some(("CLSTASH_CONFIG", &*denied))];
    for variable in cases {
        // Root could read the file.
        let mut command = sandbox.through(&["unshare", "--map-user=1"], &sandbox.layered(&app));
        for name in ["HOME", "CLSTASH_DIR", "CLSTASH_LOG"] {
            command.env_remove(name);
        }
        let ran = command.envs(variable).ok();
        assert_eq!((&*ran.stdout, &*ran.stderr), ("value 7\n", ""), "{variable:?}");
    }
}

#[test]
fn in_a_set_user_id_program_it_prints_and_writes_nothing() {
    let sandbox = Sandbox::new();
    fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.clstash(["layer", "install", "layer.so"]).ok();
    // It shows that the loader takes layers here.
    sandbox.library("user_layer", "users.so", &[]);
    // The copy exists only in a mount namespace, where it is user 4002's and is run by user 4001.
    // PoCL can't compile in such a process.
    let script = r#"set -e
        mkdir bin && mount -t tmpfs none bin && install -o 4002 -m 4755 "$0" bin/app
        setpriv --reuid=4001 --regid=4000 --clear-groups env -i PATH=/usr/bin:/bin \
            HOME="$PWD/bin/home" CLSTASH_DIR="$PWD/bin/cache" RUSTICL_ENABLE=llvmpipe \
            OCL_ICD_VENDORS=rusticl.icd OPENCL_LAYERS="$PWD/layer.so:$PWD/users.so" bin/app "$@"
        ls bin"#;
    let mut command = sandbox.command(if is_root() { "env" } else { "sudo" });
    let ran = command.args(["unshare", "-m", "sh", "-c", script]).args(app(&sandbox)).ok();
    assert_eq!((&*ran.stdout, &*ran.stderr), ("value 7\napp\n", "the user's layer is loaded\n"));
}

#[test]
fn a_process_that_builds_nothing_opens_no_file_for_the_layer() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let mut line: Line = ["strace", "-f", "-e", "trace=file", "-o", "trace"].map(Into::into).into();
    line.extend(sandbox.program("platforms", &[]));
    sandbox.layered(&line).env_remove("CLSTASH_CONFIG").ok();
    let trace = fs::read_to_string(sandbox.path("trace")).unwrap();
    let (_, afterwards) = trace.split_once("layer.so").expect("the layer is loaded");
    let own = ["clstash/", "/cache\"", "/cache/", "/proc/self/maps"];
    assert!(!own.iter().any(|name| afterwards.contains(name)), "{afterwards}");
}
