//! Names all that the crate's root exported in release 0.1.0, with its type. A program written
//! against that release compiles for as long as this file does, so only ever add to it.
#![allow(clippy::type_complexity, reason = "the types are the point")]

use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clstash::opencl3::context::Context;
use clstash::opencl3::device::Device;
use clstash::opencl3::kernel::Kernel;
use clstash::opencl3::program::Program;
use clstash::opencl3::types::{cl_device_id, cl_program};
use clstash::{
    BuiltProgram, BypassReason, Cache, Config, DeviceInfo, DeviceLog, DeviceType, Error, ErrorCode,
    Explanation, Hold, Key, Launch, LogLevel, MissReason, Mode, Outcome, ProgramBuilder, Result,
    Secret, Selector, Size, StoreKind, Tier, create_and_build_from_source, devices,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Compiles if each type has the traits.
macro_rules! implement {
    ($($type:ty),+ => $($traits:tt)+) => {
        const _: () = {
            const fn has<T: $($traits)+>() {}
            $(has::<$type>();)+
        };
    };
}

implement!(Cache => Clone + Debug + Send + Sync);
implement!(BuiltProgram => Debug + Send + Sync);
implement!(Error, MissReason, BypassReason => std::error::Error + Send + Sync);
implement!(Config => Clone + Debug + Default + PartialEq + Send + Sync);
implement!(DeviceInfo => Clone + Debug + Display + Send + Sync);
implement!(DeviceLog, Explanation, Secret, Selector, Launch => Clone + Debug + Eq + Send + Sync);
implement!(Outcome, MissReason, BypassReason => Clone + Debug + Display + Eq);
implement!(Mode, StoreKind, DeviceType, ErrorCode, Size, Key => Copy + Debug + Display + Eq);
implement!(LogLevel, Tier => Copy + Debug + Eq);
implement!(Explanation => Display);
implement!(LogLevel, Size => Ord);
implement!(Key, Launch => Ord + Hash);
implement!(Key, Launch, Outcome, MissReason, BypassReason, Tier => Serialize + DeserializeOwned);
implement!(Key, Size => FromStr<Err: Display>);
implement!(Selector => Default + FromStr<Err = Error>);
implement!(Secret => From<&'static str> + From<String>);

#[expect(dead_code, reason = "it only has to compile")]
fn functions() {
    let _: fn() -> Result<Vec<DeviceInfo>> = devices;
    let _: fn(&Context, &str, &str) -> Result<Program, String> = create_and_build_from_source;

    let _: fn() -> Result<Cache> = Cache::from_env;
    let _: [Result<Cache>; 2] = [Cache::open("dir"), Cache::open(PathBuf::new())];
    let _: fn(Config) -> Result<Cache> = Cache::new;
    let _: fn(&Cache) -> &Config = Cache::config;
    let _: fn(&Cache) -> Option<&str> = Cache::fault;
    let _: fn(&Cache) -> Result<Hold> = Cache::hold;
    let _: for<'a> fn(&'a Cache, &'a Context) -> ProgramBuilder<'a> = Cache::program;
    let _: fn(&Cache, &Context, &str, &str) -> Result<Program> =
        Cache::create_and_build_from_source;

    let _: unsafe fn(&Context, &[(cl_device_id, &[u8])], &str) -> Result<BuiltProgram> =
        BuiltProgram::from_binaries;
    let _: fn(&BuiltProgram) -> cl_program = BuiltProgram::get;
    let _: fn(&BuiltProgram) -> Vec<cl_device_id> = BuiltProgram::devices;
    let _: fn(&BuiltProgram) -> &Outcome = BuiltProgram::outcome;
    let _: fn(&BuiltProgram) -> Vec<&Outcome> = BuiltProgram::outcomes;
    let _: fn(&BuiltProgram) -> Vec<Option<Key>> = BuiltProgram::keys;
    let _: fn(&BuiltProgram) -> Option<Explanation> = BuiltProgram::explain;
    let _: fn(&BuiltProgram) -> Vec<DeviceLog> = BuiltProgram::logs;
    let _: fn(&BuiltProgram) -> Result<Vec<Vec<u8>>> = BuiltProgram::binaries;
    let _: fn(&BuiltProgram) -> Result<Vec<String>> = BuiltProgram::kernel_names;
    let _: fn(&BuiltProgram, &str) -> Result<Kernel> = BuiltProgram::kernel;
    let _: fn(&BuiltProgram) -> Result<HashMap<String, Kernel>> = BuiltProgram::kernels;

    let _: fn() -> Result<Config> = Config::from_env;
    let _: fn() -> Option<PathBuf> = Config::file;
    let _: fn(Mode) -> bool = Mode::writes;
    let _: fn(&Secret) -> &str = Secret::expose;

    let _: fn(&DeviceInfo) -> Result<Context> = DeviceInfo::context;
    let _: fn(&Selector, &DeviceInfo) -> bool = Selector::matches;
    let _: fn(&Selector) -> Result<Vec<DeviceInfo>> = Selector::devices;
    let _: fn(&Selector) -> Result<Context> = Selector::context;
    let _: fn(&[Selector]) -> Result<Vec<DeviceInfo>> = Selector::any_of;

    let _: fn(String, &[usize], Option<&[usize]>) -> Launch = Launch::new;
    let _: fn(Launch, &[usize]) -> Launch = Launch::with_offset;
    let _: fn(&Launch) -> Option<[usize; 3]> = Launch::local;
    let _: fn(&Launch) -> &str = Launch::kernel;

    let _: fn(&Error) -> Option<ErrorCode> = Error::code;
    let _: fn(&Error) -> &[DeviceLog] = Error::logs;
    let _: [fn(&Outcome) -> bool; 3] = [Outcome::is_hit, Outcome::is_miss, Outcome::is_bypass];
    let _: fn(&Outcome) -> Option<String> = Outcome::reason;
}

#[expect(dead_code, reason = "it only has to compile")]
fn the_builder<'a>(start: impl Fn() -> ProgramBuilder<'a>, object: &'a BuiltProgram) {
    let described: ProgramBuilder<'a> = start()
        .source("text")
        .source(b"bytes")
        .sources(["a", "b"])
        .file("path")
        .il(vec![0])
        .specialization_constant(0_u32, [0])
        .header("name", "text")
        .link(object)
        .options(String::new())
        .devices(&object.devices())
        .name("name")
        .launch(Launch::new("k", &[1], None))
        .caching(false)
        .on_complete(|_: Result<&BuiltProgram, &Error>| ());
    let _: [Result<BuiltProgram>; 2] = [described.build(), start().compile()];
    let _: Result<Kernel> = start().kernel("k");
    let _: Result<HashMap<String, Kernel>> = start().kernels();
}

#[expect(dead_code, reason = "it only has to compile")]
fn fields(config: Config, device: DeviceInfo, explanation: Explanation, key: Key) {
    let _: [Option<PathBuf>; 3] = [config.dir, config.ca_file, config.signing_key];
    let _: [Vec<PathBuf>; 2] = [config.read_dirs, config.trusted_keys];
    let _: [Size; 3] = [config.max_size, config.memory_size, Size(0_u64)];
    let _: [bool; 4] = [config.shared, config.record, config.machine_code, config.remote_write];
    let _: [Duration; 2] = [config.lock_timeout, config.remote_timeout];
    let _: [Option<Secret>; 3] = [config.remote, config.token, config.read_token];
    let _: (StoreKind, Mode, Option<LogLevel>) = (config.store, config.mode, config.log);

    let _: [String; 3] = [device.platform, device.name, device.driver];
    let _: (usize, DeviceType, Device) = (device.index, device.device_type, device.device);
    let _: (Option<Key>, Vec<String>) = (explanation.nearest, explanation.differences);
    let _ = Key(key.0);

    let code = ErrorCode { value: 0_i32, name: "" };
    let logs = vec![DeviceLog { device: String::new(), log: String::new() }];
    let source = std::io::Error::other("");
    let _ = [
        Error::Build { code, logs },
        Error::OpenCl { call: "", code },
        Error::NoKernel { name: String::new(), available: vec![String::new()] },
        Error::NoLoader(String::new()),
        Error::NoDevice,
        Error::NoMatch { selector: String::new(), available: vec![String::new()] },
        Error::Invalid { origin: String::new(), problem: String::new() },
        Error::Io { action: "", path: PathBuf::new(), source },
        Error::Store { store: String::new(), problem: String::new() },
    ];
}

/// Callers may match these with no catch-all, so they can gain no variant.
#[expect(dead_code, reason = "it only has to compile")]
fn exhaustive(outcome: Outcome, level: LogLevel) {
    let (Outcome::Hit(_) | Outcome::Miss(_) | Outcome::Bypass(_)) = outcome;
    let (LogLevel::Off | LogLevel::Warn | LogLevel::Info | LogLevel::Debug) = level;
}

fn joined(words: &[impl ToString]) -> String {
    words.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn variants_keep_the_words_that_they_are_shown_and_counted_by() {
    let modes = [Mode::ReadWrite, Mode::ReadOnly, Mode::Refresh, Mode::Off];
    assert_eq!(joined(&modes), "read-write read-only refresh off");
    assert_eq!(joined(&[StoreKind::Dir, StoreKind::Sled]), "dir sled");
    let types = [DeviceType::Cpu, DeviceType::Gpu, DeviceType::Accelerator, DeviceType::Custom];
    assert_eq!(joined(&types), "cpu gpu accelerator custom");
    let tiers = [Tier::Memory, Tier::Local, Tier::ReadOnly, Tier::Remote];
    assert_eq!(joined(&tiers.map(Tier::code)), "memory local read-only remote");

    let misses = [
        MissReason::Absent,
        MissReason::Damaged(String::new()),
        MissReason::Refused(String::new()),
        MissReason::NewerFormat(2_u16),
        MissReason::Untrusted(String::new()),
        MissReason::Unavailable(String::new()),
        MissReason::Refresh,
    ];
    assert_eq!(
        joined(&misses.map(|reason| reason.code())),
        "absent damaged refused newer-format untrusted unavailable refresh"
    );
    let bypasses = [
        BypassReason::Off,
        BypassReason::TimeMacro(String::new()),
        BypassReason::UncertainInclude(String::new()),
        BypassReason::UncertainOption(String::new()),
        BypassReason::TooLarge(String::new()),
        BypassReason::ChangedDuringBuild(String::new()),
        BypassReason::UnknownDevice(String::new()),
        BypassReason::NotReloadable(String::new()),
        BypassReason::CallerBinaries,
    ];
    assert_eq!(
        joined(&bypasses.map(|reason| reason.code())),
        "off time-macro uncertain-include uncertain-option too-large changed-during-build \
         unknown-device not-reloadable caller-binaries"
    );
}
