//! Asks a device who it is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use opencl_sys::*;

use super::installation::Installation;
use super::processor;
use super::variables::Setting;
use super::vendor::Vendor;
use crate::base::error::Result;
use crate::base::outcome::BypassReason;
use crate::base::sync::locked;
use crate::config::Config;
use crate::opencl::DeviceInfo;
use crate::opencl::entry_points::{number, text};
use crate::opencl::environment::{self, Environment};
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;
use crate::recipe::includes::Compiler;

const TEXTS: [(&str, cl_device_info); 6] = [
    (Identity::DEVICE, CL_DEVICE_NAME),
    (Identity::DRIVER, CL_DRIVER_VERSION),
    ("device vendor", CL_DEVICE_VENDOR),
    (Identity::DEVICE_VERSION, CL_DEVICE_VERSION),
    ("device profile", CL_DEVICE_PROFILE),
    ("the list of extensions", CL_DEVICE_EXTENSIONS),
];

/// Nothing that varies with a machine's size: a sub-device, or a node with more cores, matches.
/// Nor the vendor id, which PoCL 3.1 counts up from one device to the next.
const NUMBERS: [(&str, cl_device_info); 3] = [
    ("device address width", CL_DEVICE_ADDRESS_BITS),
    ("little-endian", CL_DEVICE_ENDIAN_LITTLE),
    ("image support", CL_DEVICE_IMAGE_SUPPORT),
];

/// What this process knows of one driver.
struct Known {
    installation: Installation,
    /// The environment from before the driver started.
    environment: Environment,
    /// What its configuration files said at the first look.
    configuration: Vec<Setting>,
    /// A setting that has changed since. Even if it changes back, the driver may have kept it.
    changed: OnceLock<String>,
}

/// By an address in the driver's code.
static KNOWN: Mutex<BTreeMap<usize, Arc<Known>>> = Mutex::new(BTreeMap::new());

/// The identity of one of the machine's devices, but for the variables that the user has keyed. That
/// is enough to tell which entries fit it. Needs no context.
pub fn identify(device: &DeviceInfo) -> Result<Identity> {
    Ok(examine(device.raw()?, &[], &[])?.identity)
}

/// The identity that keys the entries of one of the machine's devices. Needs no context.
pub fn identify_with(device: &DeviceInfo, config: &Config) -> Result<Identity> {
    Ok(examine(device.raw()?, &config.key_variables, &config.ignore_variables)?.identity)
}

/// The identity of `device`, unless this process's environment rules caching out.
pub fn identity_for_build(device: RawDevice, config: &Config) -> Result<Identity, BypassReason> {
    if let Some(why) = crate::sys::UNSUPPORTED {
        return Err(BypassReason::UnknownDevice(why.to_owned()));
    }
    match examine(device, &config.key_variables, &config.ignore_variables) {
        Ok(Examined { identity, obstacle: None }) => Ok(identity),
        Ok(Examined { obstacle: Some(reason), .. }) => Err(reason),
        Err(error) => Err(BypassReason::UnknownDevice(error.to_string())),
    }
}

/// Takes note of the driver's variables as they are now, ahead of a call in which it may read them.
pub fn note_variables(device: RawDevice) {
    // A device that can't be examined now is a bypass when it comes to a build.
    let _ = examine(device, &[], &[]);
}

/// The compiler of the device that has `identity`, as the include scanner needs to know it.
pub fn compiler(identity: &Identity) -> Compiler {
    Compiler { options: identity.driver_options.clone(), search: super::of(identity).search() }
}

struct Examined {
    identity: Identity,
    obstacle: Option<BypassReason>,
}

fn examine(device: RawDevice, key_variables: &[String], ignored: &[String]) -> Result<Examined> {
    let mut identity = reported_identity(device)?;
    let vendor = super::of(&identity);
    let known = known(device, vendor)?;
    if let Some(build) = &known.installation.build {
        identity.set("driver build", build);
    }

    let variables = vendor.variables();
    let environment: Environment = std::env::vars_os().collect();
    let mut settings = variables.among(&environment, key_variables);
    settings.extend(known.installation.settings(vendor));
    let mut before = variables.among(&known.environment, key_variables);
    before.extend_from_slice(&known.configuration);
    for list in [&mut before, &mut settings] {
        list.retain(|setting| !variables.is_ignored(setting, ignored));
    }
    if let Some(setting) = first_difference(&before, &settings) {
        known.changed.get_or_init(|| setting.label.clone());
    }
    variables.add_to(&mut identity, &settings);

    for (name, build) in &known.installation.compilers {
        identity.set(&format!("{name} build"), build);
    }
    if number(&device.info(CL_DEVICE_TYPE)?) & CL_DEVICE_TYPE_CPU != 0 {
        identity.set("the instruction set", &processor::instruction_set());
    }
    vendor.refine(device, &mut identity);

    let changed = known.changed.get().cloned().map(BypassReason::ChangedVariable);
    let uncacheable = variables.uncacheable(&settings).map(|setting| {
        let why = format!("{} has the compiler read or write files of its own", setting.label);
        BypassReason::NeedsSourceBuild(why)
    });
    Ok(Examined { identity, obstacle: changed.or(uncacheable) })
}

/// What the device and its platform say of themselves.
fn reported_identity(device: RawDevice) -> Result<Identity> {
    let mut identity = Identity::default();
    identity.set(Identity::PLATFORM, &text(&device.platform_info(CL_PLATFORM_NAME)?));
    identity.set("platform version", &text(&device.platform_info(CL_PLATFORM_VERSION)?));
    identity.set("pointer width", &usize::BITS.to_string());
    for (fact, name) in TEXTS {
        identity.set(fact, &text(&device.info(name)?));
    }
    for (fact, name) in NUMBERS {
        identity.set(fact, &number(&device.info(name)?).to_string());
    }
    Ok(identity)
}

fn known(device: RawDevice, vendor: &dyn Vendor) -> Result<Arc<Known>> {
    // Only such a driver's objects lead to its code.
    let is_icd = text(&device.platform_info(CL_PLATFORM_EXTENSIONS)?).contains("cl_khr_icd");
    let address = is_icd.then(|| device.driver_address());
    let index = address.unwrap_or_default();
    if let Some(known) = locked(&KNOWN).get(&index) {
        return Ok(known.clone());
    }
    let installation = address.map(|it| Installation::find(vendor, it)).unwrap_or_default();
    let first_look = Known {
        configuration: installation.settings(vendor),
        installation,
        environment: environment::before_driver(address),
        changed: OnceLock::new(),
    };
    Ok(locked(&KNOWN).entry(index).or_insert(Arc::new(first_look)).clone())
}

fn first_difference<'a>(before: &'a [Setting], now: &'a [Setting]) -> Option<&'a Setting> {
    before.iter().chain(now).find(|it| !(before.contains(it) && now.contains(it)))
}
