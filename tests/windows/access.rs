//! Access lists.

use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;

use windows_sys::Win32::Security::Authorization::{
    ConvertSecurityDescriptorToStringSecurityDescriptorW,
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetFileSecurityW, SetFileSecurityW};

use crate::sandbox::{Run, Sandbox, Way, assert_has, source};

/// How an entry of an access list ends if it is for every user.
const FOR_EVERYONE: &str = ";WD)";

fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

fn access_list(path: &Path) -> String {
    let mut descriptor = [0_u64; 512];
    let (start, part) = (descriptor.as_mut_ptr().cast(), DACL_SECURITY_INFORMATION);
    let (mut text, mut length) = (null_mut(), 0);
    // SAFETY: the buffer has that size, and the text has that length.
    unsafe {
        assert_ne!(GetFileSecurityW(wide(path).as_ptr(), part, start, 4096, &raw mut length), 0);
        let convert = ConvertSecurityDescriptorToStringSecurityDescriptorW;
        assert_ne!(convert(start, SDDL_REVISION_1, part, &raw mut text, &raw mut length), 0);
        String::from_utf16_lossy(std::slice::from_raw_parts(text, length as usize))
    }
}

/// Lets every user do anything to `path`.
pub fn open_to_everyone(path: &Path) {
    let list = wide("D:(A;OICI;FA;;;WD)".as_ref());
    let mut descriptor = null_mut();
    // SAFETY: both texts have terminators.
    unsafe {
        let convert = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        assert_ne!(convert(list.as_ptr(), SDDL_REVISION_1, &raw mut descriptor, null_mut()), 0);
        assert_ne!(SetFileSecurityW(wide(path).as_ptr(), DACL_SECURITY_INFORMATION, descriptor), 0);
    }
}

#[test]
fn a_new_cache_and_a_signing_key_are_private_even_in_an_open_directory() {
    let sandbox = Sandbox::new();
    open_to_everyone(&sandbox.path("LOCALAPPDATA"));
    assert_has(&access_list(&sandbox.path("LOCALAPPDATA")), FOR_EVERYONE);
    assert_eq!(sandbox.build(&source("", "1"), ""), ("miss", 1));
    sandbox.clstash(r"keygen LOCALAPPDATA\ci.key").ok();
    for path in [sandbox.cache(), sandbox.path(r"LOCALAPPDATA\ci.key")] {
        let list = access_list(&path);
        assert!(list.contains("(A;") && !list.contains(FOR_EVERYONE), "{list}");
    }
}

#[test]
fn a_bundle_that_is_exported_again_keeps_its_access_list() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.build(&source("", "1"), ""), ("miss", 1));
    // That is a way to have a private file.
    sandbox.clstash("keygen old.tar").ok();
    for (name, is_open) in [("old.tar", false), ("new.tar", true)] {
        sandbox.clstash(&format!("cache export {name}")).ok();
        let list = access_list(&sandbox.path(name));
        assert_eq!(list.contains(FOR_EVERYONE), is_open, "{list}");
    }
}

#[test]
fn a_cache_that_others_can_write_serves_only_if_it_is_shared() {
    let mut sandbox = Sandbox::new();
    let text = source("", "2");
    assert_eq!(sandbox.build(&text, ""), ("miss", 2));
    open_to_everyone(&sandbox.cache());
    let ran = sandbox.application(Way::Library, &text, "").env("CLSTASH_LOG", "warn").ok();
    assert!(!ran.reply().outcome.unwrap().is_hit());
    assert_has(&ran.stderr, "every user");
    sandbox.set("CLSTASH_SHARED", "1");
    assert_eq!(sandbox.build(&text, ""), ("hit", 2));
}

#[test]
fn a_machines_configuration_that_others_can_write_or_replace_is_ignored() {
    for open in [r"ProgramData\clstash\config.toml", r"ProgramData\clstash", "ProgramData"] {
        let sandbox = Sandbox::new();
        sandbox.write(r"ProgramData\clstash\config.toml", r"dir = 'C:\elsewhere'");
        open_to_everyone(&sandbox.path(open));
        let printed = sandbox.clstash("cache dir").ok().stdout;
        assert_eq!(printed.trim(), sandbox.cache().to_str().unwrap(), "{open}");
    }
}

/// `inner` as after "Run as administrator", by way of `linked.c`. The layer is on in it.
pub fn elevated(inner: &Command) -> Command {
    let mut command = Command::new("linked");
    command.arg(inner.get_program()).args(inner.get_args());
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env_remove("CLSTASH_CONFIG").env_remove("CLSTASH_LAYER");
    command.current_dir(inner.get_current_dir().unwrap());
    command
}

#[test]
fn an_elevated_command_takes_no_setting_or_cache_that_its_user_can_write() {
    let sandbox = Sandbox::new();
    for dir in ["APPDATA", "ProgramData"] {
        sandbox.write(&format!(r"{dir}\clstash\config.toml"), r"dir = 'C:\elsewhere'");
    }
    let command = |line| elevated(&sandbox.clstash(line));
    let dir = command("cache dir").ok().stdout;
    assert_eq!(dir.trim(), sandbox.path(r"ProgramData\clstash-elevated").to_str().unwrap());

    let ran = command("cache dir").env("CLSTASH_SHARED", "1").ran();
    assert_has(&ran.stderr, "CLSTASH_SHARED: an elevated process takes no setting");
    sandbox.write(r"own\v1\CACHEDIR.TAG", "");
    sandbox.clstash("cache list --dir own").ok();
    assert_has(&command("cache list --dir own").ran().stderr, "this user without elevation");
}
