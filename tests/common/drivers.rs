//! The real drivers that tests run on.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::fake::unshare_flags;
use super::{Run, assert_has, dependency};

/// A real OpenCL driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// The distribution's PoCL.
    Pocl,
    /// PoCL 7.1, which takes SPIR-V.
    Pocl7,
    /// Mesa's rusticl, on the CPU.
    Rusticl,
    /// Intel's CPU runtime, which takes SPIR-V.
    IntelCpu,
    /// Intel's GPU driver, simulating a GPU. It builds, loads and checks launches, but runs nothing.
    IntelGpu,
    /// Oclgrind, a debugger.
    Oclgrind,
    /// An NVIDIA GPU.
    Nvidia,
    /// AMD's ROCm 5.7, on an offline device. It builds and loads, but runs nothing. It needs
    /// [`Driver::provide`].
    Amd,
    /// Mesa 25's rusticl, on radeonsi with a simulated GPU that runs nothing. It needs
    /// [`Driver::provide`].
    Radeonsi,
}

impl Driver {
    /// Runs `test`, which is all of the calling test, where this driver can be used.
    ///
    /// Debian 13's drivers need its packages laid over `/usr`. For them the calling test runs again,
    /// in a mount namespace of its own.
    pub fn provide(self, test: impl FnOnce(Self)) {
        if !matches!(self, Self::Amd | Self::Radeonsi)
            || Path::new("/usr/clstash-debian-13").exists()
        {
            return test(self);
        }
        let script = r#"mount -t overlay overlay -o "lowerdir=$0:/usr" /usr && exec "$@""#;
        let mut again = Command::new("unshare");
        again.args([unshare_flags(), "sh", "-c", script]).arg(dependency("debian-13/usr"));
        again.arg(env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
        assert_has(&again.arg("--exact").ok().stdout, " 1 passed");
    }

    /// The variables under which a process sees this driver alone.
    pub fn variables(self) -> Vec<(&'static str, OsString)> {
        let system = |name: &str| OsString::from(format!("/etc/OpenCL/vendors/{name}.icd"));
        match self {
            Self::Pocl => vec![("OCL_ICD_VENDORS", system("pocl"))],
            Self::Pocl7 => vec![("OCL_ICD_VENDORS", dependency("conda/etc/OpenCL/vendors").into())],
            Self::Rusticl => {
                vec![("OCL_ICD_VENDORS", system("rusticl")), ("RUSTICL_ENABLE", "llvmpipe".into())]
            }
            Self::IntelCpu => vec![
                ("OCL_ICD_VENDORS", dependency("intel/vendors").into()),
                ("LD_LIBRARY_PATH", dependency("intel/cxx").into()),
            ],
            Self::IntelGpu => vec![
                ("OCL_ICD_VENDORS", dependency("intel-gpu/vendors").into()),
                ("LD_LIBRARY_PATH", dependency("intel-gpu/usr/lib/x86_64-linux-gnu").into()),
                ("NEOReadDebugKeys", "1".into()),
                // This receiver writes a file. The others connect to a server.
                ("SetCommandStreamReceiver", "1".into()),
                ("ProductFamilyOverride", "tgllp".into()),
            ],
            Self::Oclgrind => {
                let libraries = dependency("oclgrind/usr/lib/x86_64-linux-gnu");
                vec![
                    ("OCL_ICD_VENDORS", dependency("oclgrind/vendors").into()),
                    ("OCLGRIND_PCH_DIR", libraries.join("oclgrind/21.10").into()),
                    ("LD_LIBRARY_PATH", libraries.into()),
                ]
            }
            Self::Amd => vec![
                ("OCL_ICD_VENDORS", dependency("debian-13/offline.icd").into()),
                ("OFFLINE_DEVICE", "gfx1030".into()),
            ],
            Self::Radeonsi => vec![
                ("OCL_ICD_VENDORS", dependency("debian-13/etc/OpenCL/vendors/rusticl.icd").into()),
                ("RUSTICL_ENABLE", "radeonsi".into()),
                ("AMDGPU_GPU_ID", "navi21".into()),
                ("LD_PRELOAD", "libamdgpu_noop_drm_shim.so".into()),
            ],
            // The CUDA toolkit's loader may be the one in use. It can't be limited to one driver,
            // and containers name NVIDIA's to it by a variable.
            Self::Nvidia => {
                let listed = env::var_os("OCL_ICD_FILENAMES").map(|it| ("OCL_ICD_FILENAMES", it));
                listed.into_iter().chain([("CLSTASH_TEST_DEVICE", "gpu".into())]).collect()
            }
        }
    }
}
