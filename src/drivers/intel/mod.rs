//! Intel's two drivers. Their binaries are machine code, and each silently compiles again one that
//! doesn't fit the device.

mod cpu;
mod gpu;

pub use cpu::IntelCpu;
pub use gpu::IntelGpu;

use crate::opencl::entry_points::number;
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;
use crate::recipe::includes::Search;

/// Both have Clang's directories, and only OpenCL's among its headers.
const SEARCH: Search = Search { own_headers: &["opencl-c.h", "opencl-c-base.h"], ..Search::CLANG };

/// The queries of `cl_intel_device_attribute_query` that tell chips of one name apart.
const CHIP: [(&str, u32); 2] = [("IP version", 0x4250), ("device id", 0x4251)];

fn add_chip(device: RawDevice, identity: &mut Identity) {
    for (fact, name) in CHIP {
        if let Ok(answer) = device.info(name) {
            identity.set(fact, &format!("{:#x}", number(&answer)));
        }
    }
}
