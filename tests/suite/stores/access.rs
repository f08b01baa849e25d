//! Entries are executable code, so it matters who can write them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use crate::common::fake::{self, Fake};
use crate::common::{Run, Sandbox, assert_has, executable, files_below};

/// The role is a source, and the outcome is printed.
fn build_and_tell() {
    fake::act(|cache, source| println!("{}", Fake::padded(20_000).build(cache, source)));
}

fn mode(path: impl AsRef<std::path::Path>) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

fn chmod(sandbox: &Sandbox, name: &str, mode: u32) {
    fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
}

fn with_umask(sandbox: &Sandbox, umask: &str, inner: &Command) -> Command {
    sandbox.through(&["sh", "-c", r#"umask "$0" && exec "$@""#, umask], inner)
}

/// What runs its arguments as root.
fn as_root(sandbox: &Sandbox) -> Command {
    sandbox.command(if fake::is_root() { "env" } else { "sudo" })
}

/// Builds `source` as `user`, in group 4000. Other users may not be able to reach the executable.
fn build_as(sandbox: &Sandbox, user: u32, source: &str) -> String {
    let (actor, copy) = (sandbox.actor(source), sandbox.path("test"));
    if !copy.exists() {
        sandbox.command("cp").arg(actor.get_program()).arg(&copy).ok();
        chmod(sandbox, "", 0o755);
    }
    let variables = actor.get_envs().filter(|(name, _)| name.to_string_lossy().contains("CLSTASH"));
    let mut command = as_root(sandbox);
    command.args(["setpriv", &format!("--reuid={user}"), "--regid=4000", "--clear-groups", "env"]);
    command.args(variables.map(|(name, value)| [name, value.unwrap()].join("=".as_ref())));
    command.arg(copy).args(actor.get_args()).ok().stdout
}

#[test]
fn a_new_cache_is_private_whatever_the_umask() {
    build_and_tell();
    for sandbox in Sandbox::each_store() {
        with_umask(&sandbox, "000", &sandbox.actor("a")).ok();
        assert_eq!(mode(sandbox.path("cache")), 0o700);
        assert_has(&sandbox.actor("a").ok().stdout, "hit");
    }
}

#[test]
fn files_in_a_readable_cache_are_readable_and_not_writable_whatever_the_umask() {
    build_and_tell();
    for umask in ["000", "077"] {
        for sandbox in Sandbox::each_store() {
            fs::create_dir(sandbox.path("cache")).unwrap();
            chmod(&sandbox, "cache", 0o755);
            with_umask(&sandbox, umask, &sandbox.actor("a")).ok();
            for file in files_below(&sandbox.path("cache")) {
                assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o644, 0o755), "{file:?}");
            }
        }
    }
}

#[test]
fn a_cache_that_others_can_write_is_refused_unless_shared() {
    build_and_tell();
    for sandbox in Sandbox::each_store() {
        sandbox.actor("a").ok();
        chmod(&sandbox, "cache", 0o777);
        let refused = sandbox.actor("a").env("CLSTASH_LOG", "warn").ok();
        assert_has(&refused.stdout, "miss: ");
        assert_has(&refused.stderr, "can be written by every user");
        assert_has(&refused.stderr, "CLSTASH_SHARED=1");
        assert_has(&sandbox.actor("a").env("CLSTASH_SHARED", "1").ok().stdout, "hit");

        chmod(&sandbox, "cache", 0o755);
        sandbox.command("chmod").args(["-R", "go-w,go+rX", "cache"]).ok();
        assert_has(&sandbox.actor("a").ok().stdout, "hit");
        sandbox.command("chmod").arg("o+w").args(files_below(&sandbox.path("cache"))).ok();
        assert_has(&sandbox.actor("a").ok().stdout, "can be written by every user");
    }
}

#[test]
fn two_users_of_a_shared_cache_hit_each_others_entries() {
    build_and_tell();
    for sandbox in Sandbox::each_store() {
        let sandbox = sandbox.env("CLSTASH_SHARED", "1");
        fs::create_dir(sandbox.path("cache")).unwrap();
        chmod(&sandbox, "cache", 0o777);
        for (user, source, outcome) in
            [(4001, "a", "not in"), (4002, "a", "hit"), (4002, "b", "not in"), (4001, "b", "hit")]
        {
            assert_has(&build_as(&sandbox, user, source), outcome);
        }
    }
}

#[test]
fn a_world_readable_cache_of_roots_serves_any_user() {
    build_and_tell();
    for sandbox in Sandbox::each_store() {
        fs::create_dir(sandbox.path("image")).unwrap();
        chmod(&sandbox, "image", 0o777);
        let cache = sandbox.path("image/cache");
        let sandbox = sandbox.env("CLSTASH_DIR", &cache);
        let as_root = |arguments: &[&str]| as_root(&sandbox).args(arguments).ok();
        as_root(&["install", "-d", "-m755", "image/cache"]);
        assert_has(&build_as(&sandbox, 0, "a"), "not in");
        assert_has(&build_as(&sandbox, 4001, "a"), "hit");
        assert_has(&build_as(&sandbox, 4001, "b"), "not in");
        as_root(&["rm", "-r", "image/cache"]);
    }
}

#[test]
fn a_set_user_id_program_takes_no_setting_or_directory_from_its_caller() {
    let sandbox = Sandbox::new();
    chmod(&sandbox, "", 0o755);
    // The copy exists only in a mount namespace, where it is user 4002's and is run by user 4001.
    let script = r#"mkdir -p bin && mount -t tmpfs -o mode=755 none bin &&
        install -o 4002 -m 4755 "$0" bin/clstash &&
        exec setpriv --reuid=4001 --regid=4000 --clear-groups env -i HOME=/tmp $1 bin/clstash cache dir"#;
    let run = |variable| {
        let mut command = as_root(&sandbox);
        command.args(["unshare", "-m", "sh", "-c", script]).arg(executable()).arg(variable);
        command.exits(2).stderr
    };
    assert_has(&run("CLSTASH_SHARED=1"), "CLSTASH_SHARED: an elevated process takes no setting");
    assert_has(&run(""), "there is no home directory");
}

#[test]
fn root_makes_nothing_in_the_home_that_sudo_has_kept() {
    build_and_tell();
    let sandbox = Sandbox::new();
    as_root(&sandbox).args(["install", "-d", "-o", "4001", "-m", "755", "home"]).ok();
    let under_sudo = |inner: Command| {
        let mut command = as_root(&sandbox);
        command.args(["env", "CLSTASH_TEST_ROLE=a", "CLSTASH_LOG=warn", "CLSTASH_CONFIG=none"]);
        command.arg(format!("HOME={}", sandbox.path("home").display())).env_remove("CLSTASH_DIR");
        command.arg(inner.get_program()).args(inner.get_args());
        command
    };
    let built = under_sudo(sandbox.actor("a")).ok();
    assert_has(&built.stdout, "miss: ");
    let installed = under_sudo(sandbox.clstash(["layer", "install"])).exits(1);
    for said in [built.stderr, installed.stderr] {
        assert_has(&said, "user 4001, who would be locked out");
    }
    assert_eq!(fs::read_dir(sandbox.path("home")).unwrap().count(), 0);
}

#[test]
fn enable_and_disable_under_sudo_leave_the_users_files_their_own() {
    let sandbox = Sandbox::new();
    // The user has enabled it before, and has since changed to zsh, whose file is yet to be made.
    let script = r#"set -e
        mkdir home && mount -t tmpfs none home && export HOME="$PWD/home"
        unset XDG_CONFIG_HOME ZDOTDIR
        echo 'umask 077' >home/.profile && chmod 640 home/.profile
        SHELL=sh "$0" enable >&2 && chown -R 4001:4000 home
        SHELL=zsh "$0" enable >&2 || echo refused
        "$0" disable >&2
        find home -mindepth 1 -printf '%P %U:%G %m\n' && cat home/.profile"#;
    let ran = as_root(&sandbox).args(["unshare", "-m", "sh", "-c", script]).arg(executable()).ok();
    assert_eq!(ran.stdout, "refused\n.profile 4001:4000 640\numask 077\n");
    assert_has(&ran.stderr, ".zprofile: root has the HOME of user 4001");
}

#[test]
fn clearing_a_cache_that_cannot_be_read_fails() {
    build_and_tell();
    for sandbox in Sandbox::each_store() {
        sandbox.actor("a").ok();
        for closed in ["cache", "cache/v1"] {
            chmod(&sandbox, closed, 0);
            // With no capabilities, even root is kept out.
            let powerless = ["setpriv", "--bounding-set=-all"];
            let wrapper = if fake::is_root() { &powerless[..] } else { &["env"] };
            let ran = sandbox.through(wrapper, &sandbox.clstash(["cache", "clear"])).exits(1);
            chmod(&sandbox, closed, 0o700);
            assert_has(&ran.stderr, "Permission denied");
        }
    }
}
