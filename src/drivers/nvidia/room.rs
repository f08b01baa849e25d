//! Whether a GPU can take a worker's context, going by NVML, which needs no context itself.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use libloading::Library;

use crate::sys::library::NVML;

/// `NVML_COMPUTEMODE_DEFAULT`: any number of processes may have contexts.
const SHARED_MODE: c_int = 0;

/// A context takes some 530 MiB, and the application may not have asked for all its memory yet.
const MIN_FREE: u64 = 2 << 30;

/// `nvmlMemory_t`, in bytes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Memory {
    total: u64,
    free: u64,
    used: u64,
}

/// Whether the GPU with this UUID has room. If that can't be learnt, it is taken to have none.
pub fn has_room(uuid: &[u8]) -> bool {
    ask(uuid).is_some_and(|(mode, memory)| is_roomy(mode, memory))
}

/// In an exclusive mode, even an idle GPU is left alone: the application may want it back.
fn is_roomy(mode: c_int, memory: Memory) -> bool {
    mode == SHARED_MODE && memory.free >= MIN_FREE.max(memory.total / 8)
}

/// A UUID as NVML spells it after `GPU-`.
fn spell(uuid: &[u8]) -> Option<String> {
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| uuid.get(range).map(hex::encode));
    Some(groups.into_iter().collect::<Option<Vec<_>>>()?.join("-"))
}

/// The GPU's compute mode and memory.
fn ask(uuid: &[u8]) -> Option<(c_int, Memory)> {
    type Device = *mut c_void;
    type Plain = unsafe extern "C" fn() -> c_int;
    type Find = unsafe extern "C" fn(*const c_char, *mut Device) -> c_int;
    type Get<T> = unsafe extern "C" fn(Device, *mut T) -> c_int;

    let name = CString::new(format!("GPU-{}", spell(uuid)?)).ok()?;
    let mut device = null_mut();
    let mut mode = 0;
    let mut memory = Memory::default();
    // SAFETY: the signatures are nvml.h's, and each pointer leads to a local of its type.
    unsafe {
        // It may start threads, so it must never be unloaded.
        let nvml = Box::leak(Box::new(Library::new(NVML).ok()?));
        let start = nvml.get::<Plain>("nvmlInit_v2").ok()?;
        let find = nvml.get::<Find>("nvmlDeviceGetHandleByUUID").ok()?;
        let get_mode = nvml.get::<Get<c_int>>("nvmlDeviceGetComputeMode").ok()?;
        let get_memory = nvml.get::<Get<Memory>>("nvmlDeviceGetMemoryInfo").ok()?;
        let succeeded = start() == 0
            && find(name.as_ptr(), &raw mut device) == 0
            && get_mode(device, &raw mut mode) == 0
            && get_memory(device, &raw mut memory) == 0;
        succeeded.then_some((mode, memory))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_room_only_on_a_shared_gpu_with_memory_to_spare() {
        const EXCLUSIVE_PROCESS: c_int = 3;
        for (mode, total, free, expected) in [
            (SHARED_MODE, 80, 79, true),
            (SHARED_MODE, 80, 9, false),
            (SHARED_MODE, 4, 3, true),
            (SHARED_MODE, 4, 1, false),
            (EXCLUSIVE_PROCESS, 80, 80, false),
        ] {
            let memory =
                Memory { total: total << 30, free: free << 30, used: (total - free) << 30 };
            assert_eq!(is_roomy(mode, memory), expected, "{mode}: {free} of {total} GiB");
        }
    }
}
