//! The machine's devices, and selectors that choose among them.

use std::fmt;
use std::ptr::null_mut;
use std::str::FromStr;

use opencl3::context::Context;
use opencl3::device::{self, Device};
use opencl3::platform::{self, Platform};
use opencl3::types::cl_device_id;

use super::entry_points::{Api, failure};
use super::handle::RawDevice;
use crate::base::error::{Error, Result};

/// What kind of processor a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceType {
    /// The host's processor.
    Cpu,
    /// A graphics processor.
    Gpu,
    /// A dedicated accelerator.
    Accelerator,
    /// Anything else.
    Custom,
}

impl DeviceType {
    const ALL: [Self; 4] = [Self::Gpu, Self::Cpu, Self::Accelerator, Self::Custom];

    fn word_and_bit(self) -> (&'static str, u64) {
        match self {
            Self::Cpu => ("cpu", device::CL_DEVICE_TYPE_CPU),
            Self::Gpu => ("gpu", device::CL_DEVICE_TYPE_GPU),
            Self::Accelerator => ("accelerator", device::CL_DEVICE_TYPE_ACCELERATOR),
            Self::Custom => ("custom", device::CL_DEVICE_TYPE_CUSTOM),
        }
    }

    fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| word.eq_ignore_ascii_case(it.word_and_bit().0))
    }
}

impl fmt::Display for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word_and_bit().0)
    }
}

/// One of the machine's devices.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its place in [`devices`], from 0.
    pub index: usize,
    /// Its platform's name.
    pub platform: String,
    /// Its name.
    pub name: String,
    /// What kind it is.
    pub device_type: DeviceType,
    /// Its driver's version.
    pub driver: String,
    /// The device, for opencl3.
    pub device: Device,
    /// A caller can put any pointer in `device`, so this is the one that the driver is given.
    id: usize,
    platform_id: usize,
}

impl DeviceInfo {
    #[allow(unsafe_code)]
    pub(crate) fn raw(&self) -> Result<RawDevice> {
        // SAFETY: a platform's own devices live as long as the process.
        Ok(unsafe { RawDevice::new(Api::system()?, self.id as cl_device_id) })
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({}, {})", self.index, self.name, self.device_type, self.platform)
    }
}

/// Every device of every platform. Platforms without devices are passed over.
///
/// # Errors
/// [`Error::NoLoader`] or [`Error::NoDevice`], which say what to install.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    // PoCL sets its devices up on the first call, and tells a second thread that it has none.
    static FIRST_CALL: std::sync::Once = std::sync::Once::new();
    Api::system()?;
    super::environment::note_before_loader();
    FIRST_CALL.call_once(|| drop(enumerate()));
    Some(enumerate()).filter(|found| !found.is_empty()).ok_or(Error::NoDevice)
}

fn enumerate() -> Vec<DeviceInfo> {
    let platforms = platform::get_platforms().unwrap_or_default();
    let of = |platform: Platform| {
        let ids = platform.get_devices(device::CL_DEVICE_TYPE_ALL).unwrap_or_default();
        ids.into_iter().map(move |id| (platform, Device::new(id)))
    };
    let text = |answer: opencl3::Result<String>| answer.unwrap_or_default().trim().to_owned();
    let describe = |(index, (platform, device)): (usize, (Platform, Device))| {
        let bits = device.dev_type().unwrap_or_default();
        let device_type = DeviceType::ALL.into_iter().find(|it| bits & it.word_and_bit().1 != 0);
        DeviceInfo {
            index,
            platform: text(platform.name()),
            name: text(device.name()),
            device_type: device_type.unwrap_or(DeviceType::Custom),
            driver: text(device.driver_version()),
            device,
            id: device.id() as usize,
            platform_id: platform.id() as usize,
        }
    };
    platforms.into_iter().flat_map(of).enumerate().map(describe).collect()
}

/// A context for those of `devices` that share the first one's platform.
pub fn context_for(devices: &[DeviceInfo]) -> Result<Context> {
    let platform = devices[0].platform_id;
    let same_platform = devices.iter().filter(|it| it.platform_id == platform);
    let ids: Vec<_> = same_platform.map(|it| it.id as cl_device_id).collect();
    let properties = [opencl3::context::context::CL_CONTEXT_PLATFORM, platform as isize, 0];
    Context::from_devices(&ids, &properties, None, null_mut())
        .map_err(|it| failure("clCreateContext", it.0))
}

/// Chooses devices, with the syntax of `--device`. The default chooses all.
///
/// Conditions are separated by commas, and all must hold: `platform=TEXT`, `name=TEXT`,
/// `type=cpu|gpu|accelerator|custom` and `index=N`. Text matches any part of a name, in any case.
/// A bare type or number means `type=` or `index=`, `all` is no condition, and any other bare text
/// may match either the device's name or its platform's.
///
/// ```no_run
/// let context = "gpu,platform=nvidia".parse::<clstash::Selector>()?.context()?;
/// # Ok::<(), clstash::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    text: String,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Condition {
    Platform(String),
    Name(String),
    Either(String),
    Type(DeviceType),
    Index(usize),
}

impl Condition {
    fn parse(text: &str) -> Option<Self> {
        let Some((name, value)) = text.split_once('=') else {
            let known =
                DeviceType::parse(text).map(Self::Type).or(text.parse().ok().map(Self::Index));
            return known.or_else(|| (!text.is_empty()).then(|| Self::Either(text.into())));
        };
        match (name.trim(), value.trim()) {
            (_, "") => None,
            ("platform", value) => Some(Self::Platform(value.into())),
            ("name", value) => Some(Self::Name(value.into())),
            ("type", value) => DeviceType::parse(value).map(Self::Type),
            ("index", value) => value.parse().ok().map(Self::Index),
            _ => None,
        }
    }

    /// Only a `device` of this machine has a type and an index.
    fn holds(&self, platform: &str, name: &str, device: Option<&DeviceInfo>) -> bool {
        let named = |text: &str| name.to_lowercase().contains(text);
        // PoCL is known by a name that its platform doesn't give.
        let platform = platform
            .to_lowercase()
            .replace("portable computing language", "portable computing language pocl");
        match self {
            Self::Platform(text) => platform.contains(text),
            Self::Name(text) => named(text),
            Self::Either(text) => named(text) || platform.contains(text),
            Self::Type(kind) => device.is_some_and(|it| it.device_type == *kind),
            Self::Index(index) => device.is_some_and(|it| it.index == *index),
        }
    }
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        let parts = lower.split(',').map(str::trim).filter(|part| *part != "all");
        let conditions = parts.map(Condition::parse).collect::<Option<_>>().ok_or_else(|| {
            let expected = "expected platform=TEXT, name=TEXT, type=cpu|gpu|accelerator|custom or \
                            index=N, separated by commas";
            Error::invalid(format_args!("device selector {text:?}"), expected)
        })?;
        Ok(Self { text: text.to_owned(), conditions })
    }
}

impl Selector {
    /// Whether it chooses `device`.
    pub fn matches(&self, device: &DeviceInfo) -> bool {
        self.conditions.iter().all(|it| it.holds(&device.platform, &device.name, Some(device)))
    }

    /// Whether it chooses, by names alone, a device that this machine need not have.
    #[doc(hidden)]
    pub fn matches_names(&self, platform: &str, name: &str) -> bool {
        self.conditions.iter().all(|it| it.holds(platform, name, None))
    }

    /// The machine's devices that it chooses.
    ///
    /// # Errors
    /// [`Error::NoMatch`] if there are none, or as for [`devices`].
    pub fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Self::any_of(std::slice::from_ref(self))
    }

    /// The devices that any of `selectors` chooses; all of them if there are no selectors.
    ///
    /// # Errors
    /// [`Error::NoMatch`] if one of the selectors chooses nothing, or as for [`devices`].
    pub fn any_of(selectors: &[Self]) -> Result<Vec<DeviceInfo>> {
        let mut all = devices()?;
        if let Some(idle) = selectors.iter().find(|it| !all.iter().any(|device| it.matches(device)))
        {
            let available = all.iter().map(ToString::to_string).collect();
            return Err(Error::NoMatch { selector: idle.text.clone(), available });
        }
        all.retain(|device| selectors.is_empty() || selectors.iter().any(|it| it.matches(device)));
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_condition_must_hold() {
        let device = DeviceInfo {
            index: 1,
            platform: "NVIDIA CUDA".into(),
            name: "NVIDIA H100".into(),
            device_type: DeviceType::Gpu,
            driver: String::new(),
            device: Device::new(null_mut()),
            id: 0,
            platform_id: 0,
        };
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&device);
        for text in
            ["all", "GPU", "1", "cuda", "h100", "type=gpu, name = H100,index=1", "platform=nvidia"]
        {
            assert!(matches(text), "{text}");
        }
        for text in ["cpu", "0", "pocl", "name=cuda", "platform=h100", "gpu,index=0"] {
            assert!(!matches(text), "{text}");
        }
        for text in ["", "type=fast", "index=x", "colour=red", "name=", "gpu,"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
