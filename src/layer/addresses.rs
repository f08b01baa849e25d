//! Functions that an application fetches by address, and so calls past the loader's table.

use std::ffi::{CStr, c_char, c_void};

use super::call::Call;
use super::{aside, hooks, retreat};
use crate::opencl::aside::{SWITCH, Switch};

/// `clGetExtensionFunctionAddress`, with or without a platform.
pub unsafe fn fetch(call: &Call<(), *mut c_void>, name: *const c_char) -> *mut c_void {
    if name.is_null() {
        return call.make();
    }
    // SAFETY: a name ends in a NUL.
    let name = unsafe { CStr::from_ptr(name) };
    if name == SWITCH {
        return aside::switch as Switch as *mut c_void;
    }
    let address = call.make();
    if address.is_null() {
        return address;
    }
    let name = name.to_string_lossy();
    // SAFETY: the driver has given the address for this name.
    if let Some(hook) = unsafe { hooks::wrap(&name, address) } {
        return hook;
    }
    if !is_harmless(&name) {
        retreat::begin(format!("the application fetched {name}, which the layer doesn't know"));
    }
    address
}

/// Whether the function neither builds a program nor needs one that is built. Kernels are the
/// driver's own on a hit too, so any function may take those.
fn is_harmless(name: &str) -> bool {
    let Some(name) = name.strip_prefix("cl") else { return false };
    // Several vendors may have a function, each under its own suffix.
    let stem = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    HARMLESS.iter().flat_map(|family| family.split_whitespace()).any(|known| known == stem)
}

const SUFFIXES: [&str; 13] = [
    "KHR", "EXT", "EXP", "AMD", "APPLE", "ARM", "IMG", "INTEL", "NV", "OCLICD", "POCL", "PoCL",
    "QCOM",
];

/// By family, without `cl` and the suffix.
const HARMLESS: [&str; 9] = [
    // Loaders, platforms, devices, contexts and queues.
    "IcdGetPlatformIDs GetICDLoaderInfo GetPlatformInfo GetDeviceInfo CreateSubDevices RetainDevice
     ReleaseDevice GetDeviceImageInfo TerminateContext SetPerfHint CancelCommands
     CreateCommandQueueWithProperties CreatePerfCountersCommandQueue SetPerformanceConfiguration
     LogMessagesToStderr LogMessagesToStdout LogMessagesToSystemLog",
    // Programs that the layer doesn't follow, and kernels.
    "CreateProgramWithDefinedBuiltInKernels SetProgramReleaseCallback GetKernelSubGroupInfo
     GetKernelSuggestedLocalWorkSize GetKernelMaxConcurrentWorkGroupCount EnqueueNDCountKernel
     SetKernelArgDevicePointer SetKernelArgMemPointer SetKernelArgSVMPointer SetKernelExecInfo",
    // Buffers, images and pipes.
    "CreateBuffer CreateBufferWithProperties CreateImageWithProperties CreatePipe ImportMemory
     GetImageRequirementsInfo GetImageParams SetContentSizeBuffer SetMemObjectDestructor
     EnqueueMigrateMemObject EnqueueGenerateMipmap EnqueueVerifyMemory EnqueueWaitSignal
     EnqueueWriteSignal EnqueueMakeBuffersResident",
    // Shared and unified memory.
    "HostMemAlloc DeviceMemAlloc SharedMemAlloc MemFree MemBlockingFree GetMemAllocInfo
     EnqueueMemAdvise EnqueueMemFill EnqueueMemcpy EnqueueMemset EnqueueMigrateMem SVMAlloc SVMFree
     SVMAllocWithProperties SVMFreeWithProperties GetSVMPointerInfo GetSVMSuggestedTypeIndex
     EnqueueSVMFree EnqueueSVMMap EnqueueSVMUnmap EnqueueSVMMemFill EnqueueSVMMemcpy
     EnqueueSVMMemFillRect EnqueueSVMMemcpyRect",
    // Command buffers.
    "CreateCommandBuffer RetainCommandBuffer ReleaseCommandBuffer FinalizeCommandBuffer
     EnqueueCommandBuffer RemapCommandBuffer GetCommandBufferInfo GetMutableCommandInfo
     UpdateMutableCommands CommandBarrierWithWaitList CommandNDRangeKernel CommandCopyBuffer
     CommandCopyBufferRect CommandCopyBufferToImage CommandCopyImage CommandCopyImageToBuffer
     CommandFillBuffer CommandFillImage CommandReadBuffer CommandReadBufferRect CommandReadImage
     CommandWriteBuffer CommandWriteBufferRect CommandWriteImage CommandSVMMemFill CommandSVMMemcpy
     CommandSVMMemcpyRect CommandSVMMemfill CommandSVMMemfillRect",
    // Semaphores and external memory.
    "CreateSemaphoreWithProperties RetainSemaphore ReleaseSemaphore GetSemaphoreInfo
     GetSemaphoreHandleForType ReImportSemaphoreSyncFd EnqueueSignalSemaphores EnqueueWaitSemaphores
     EnqueueAcquireExternalMemObjects EnqueueReleaseExternalMemObjects",
    // Sharing with OpenGL, EGL and video decoders.
    "GetGLContextInfo GetGLObjectInfo GetGLTextureInfo GetSupportedGLTextureFormats
     CreateFromGLBuffer CreateFromGLRenderbuffer CreateFromGLTexture CreateFromGLTexture2D
     CreateFromGLTexture3D CreateEventFromGLsync EnqueueAcquireGLObjects EnqueueReleaseGLObjects
     CreateFromEGLImage CreateEventFromEGLSync EnqueueAcquireEGLObjects EnqueueReleaseEGLObjects
     EnqueueAcquireGrallocObjects EnqueueReleaseGrallocObjects GetDeviceIDsFromVA_APIMediaAdapter
     GetSupportedVA_APIMediaSurfaceFormats CreateFromVA_APIMediaSurface
     EnqueueAcquireVA_APIMediaSurfaces EnqueueReleaseVA_APIMediaSurfaces",
    // Sharing with Direct3D.
    "GetDeviceIDsFromD3D10 CreateFromD3D10Buffer CreateFromD3D10Texture2D CreateFromD3D10Texture3D
     EnqueueAcquireD3D10Objects EnqueueReleaseD3D10Objects GetSupportedD3D10TextureFormats
     GetDeviceIDsFromD3D11 CreateFromD3D11Buffer CreateFromD3D11Texture2D CreateFromD3D11Texture3D
     EnqueueAcquireD3D11Objects EnqueueReleaseD3D11Objects GetSupportedD3D11TextureFormats
     GetDeviceIDsFromDX9 GetDeviceIDsFromDX9MediaAdapter CreateFromDX9MediaSurface
     EnqueueAcquireDX9Objects EnqueueReleaseDX9Objects EnqueueAcquireDX9MediaSurfaces
     EnqueueReleaseDX9MediaSurfaces GetSupportedDX9MediaSurfaceFormats",
    // Intel's accelerators and tracing.
    "CreateAccelerator RetainAccelerator ReleaseAccelerator GetAcceleratorInfo CreateTracingHandle
     DestroyTracingHandle EnableTracing DisableTracing GetTracingState SetTracingPoint
     AddComment",
];
