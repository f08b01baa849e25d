//! Every function that the layer stands in for.
//!
//! A row reads `clName(arguments) -> result, varying SOME => hook(others);`. The hook is an
//! ordinary function. It gets the application's [`Call`] first, which it can pass down as it is or
//! with other values for `SOME`. Only this file makes entry points, and each runs its hook under
//! [`Call::guard`], so no panic reaches the application.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;

use super::arguments::{BuildArguments, Callback};
use super::call::Call;
use super::{
    Reply, addresses, binaries, builds, contexts, kernels, launches, links, programs, queries,
    retreat,
};
use crate::sys;

/// How many loaders and drivers may each have a function of one name. C has no closures, so each
/// needs an entry point of its own, which knows by its number what to call.
const COPIES: usize = 8;

/// What a context reports its errors to.
type ContextCallback =
    Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;

/// Makes a module for one row. Its `wrap` gives an entry point that stands in for a function.
macro_rules! entry_point {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty,
     $varying:tt, $hook:path, $($given:expr),*) => {
        #[allow(non_snake_case, unused_unsafe, clippy::too_many_arguments)]
        mod $name {
            use super::*;

            pub type Function = unsafe extern "C" fn($($type),*) -> $result;
            static BELOW: [OnceLock<Function>; COPIES] = [const { OnceLock::new() }; COPIES];

            unsafe extern "C" fn entry<const COPY: usize>($($argument: $type),*) -> $result {
                let below = *BELOW[COPY].wait();
                // SAFETY: the application's own call, or one that `make_with`'s caller vouches for.
                let function = |$varying| unsafe { below($($argument),*) };
                // SAFETY: the hook has the contract that the application is bound by.
                Call::new($varying, &function).guard(|call| unsafe { $hook(call, $($given),*) })
            }

            pub fn wrap(below: Function) -> Function {
                const ENTRIES: [Function; COPIES] = [
                    entry::<0>, entry::<1>, entry::<2>, entry::<3>,
                    entry::<4>, entry::<5>, entry::<6>, entry::<7>,
                ];
                choose(below, &BELOW, &ENTRIES, |function| function as usize)
            }
        }
    };
}

/// The one of `entries` that leads to `below`. `taken` says where each leads.
fn choose<F: Copy>(below: F, taken: &[OnceLock<F>], entries: &[F], address: fn(F) -> usize) -> F {
    // A loader that lists the layer twice gives it its own entry points.
    if entries.iter().any(|entry| address(*entry) == address(below)) {
        return below;
    }
    for (slot, entry) in taken.iter().zip(entries) {
        let function = slot.get_or_init(|| {
            // The application may close the loader, and open it again.
            sys::library::keep_loaded(address(below));
            below
        });
        if address(*function) == address(below) {
            return *entry;
        }
    }
    retreat::begin(format!("the process has more than {COPIES} loaders and drivers"));
    below
}

macro_rules! hooks {
    (
        in_the_table {$(
            $core:ident $arguments:tt -> $result:ty, varying $varying:tt
                => $($hook:ident)::+($($given:expr),*);
        )*}
        only_by_address {$(
            $extension:ident $its_arguments:tt -> $its_result:ty, varying $its_varying:tt
                => $($its_hook:ident)::+($($its_given:expr),*);
        )*}
    ) => {
        $(entry_point!($core $arguments -> $result, $varying, $($hook)::+, $($given),*);)*
        $(entry_point!(
            $extension $its_arguments -> $its_result, $its_varying, $($its_hook)::+, $($its_given),*
        );)*

        /// Puts the hooks into a loader's table.
        pub fn install(table: &mut cl_icd_dispatch) {
            $(table.$core = table.$core.map($core::wrap);)*
        }

        /// The entry point that stands in for the function `name`, if the layer has one.
        ///
        /// # Safety
        /// `address` is that of a function of this name.
        pub unsafe fn wrap(name: &str, address: *mut c_void) -> Option<*mut c_void> {
            macro_rules! wrapped {
                ($module:ident) => {{
                    // SAFETY: the name settles the type.
                    let below = unsafe { std::mem::transmute::<*mut c_void, $module::Function>(address) };
                    Some($module::wrap(below) as *mut c_void)
                }};
            }
            match name {
                $(stringify!($core) => wrapped!($core),)*
                $(stringify!($extension) => wrapped!($extension),)*
                _ => None,
            }
        }
    };
}

hooks! {
    in_the_table {
        clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void,
            varying () => addresses::fetch(name);
        clGetExtensionFunctionAddressForPlatform(platform: cl_platform_id, name: *const c_char)
            -> *mut c_void,
            varying () => addresses::fetch(name);

        clCreateContext(
            properties: *const cl_context_properties, count: cl_uint, devices: *const cl_device_id,
            callback: ContextCallback, user_data: *mut c_void, status: *mut cl_int
        ) -> cl_context,
            varying () => contexts::create(count, devices);
        clCreateContextFromType(
            properties: *const cl_context_properties, kind: cl_device_type,
            callback: ContextCallback, user_data: *mut c_void, status: *mut cl_int
        ) -> cl_context,
            varying () => contexts::create_from_type(properties, kind);

        clCreateProgramWithSource(
            context: cl_context, count: cl_uint, strings: *mut *const c_char, lengths: *const usize,
            status: *mut cl_int
        ) -> cl_program,
            varying () => programs::create_with_source(count, strings, lengths);
        clCreateProgramWithIL(
            context: cl_context, module: *const c_void, length: usize, status: *mut cl_int
        ) -> cl_program,
            varying () => programs::create_with_il(context, module, length);
        clCreateProgramWithBinary(
            context: cl_context, count: cl_uint, devices: *const cl_device_id,
            lengths: *const usize, binaries: *mut *const u8, statuses: *mut cl_int,
            status: *mut cl_int
        ) -> cl_program,
            varying () => binaries::create(count, lengths, binaries);
        clSetProgramSpecializationConstant(
            program: cl_program, id: cl_uint, size: usize, value: *const c_void
        ) -> cl_int,
            varying () => programs::set_constant(program, id, size, value);
        clRetainProgram(program: cl_program) -> cl_int,
            varying () => programs::retain(program);
        clReleaseProgram(program: cl_program) -> cl_int,
            varying () => programs::release(program);
        clGetContextInfo(
            context: cl_context, name: cl_context_info,
            size: usize, value: *mut c_void, size_ret: *mut usize
        ) -> cl_int,
            varying () => programs::context_info(context, name, Reply::new(size, value, size_ret));

        clBuildProgram(
            program: cl_program, device_count: cl_uint, devices: *const cl_device_id,
            options: *const c_char, callback: Callback, user_data: *mut c_void
        ) -> cl_int,
            varying (callback, user_data) => builds::build(
                program, &BuildArguments { device_count, devices, options, callback, user_data }
            );
        clCompileProgram(
            program: cl_program, device_count: cl_uint, devices: *const cl_device_id,
            options: *const c_char, count: cl_uint, headers: *const cl_program,
            names: *mut *const c_char, callback: Callback, user_data: *mut c_void
        ) -> cl_int,
            varying (callback, user_data) => builds::compile(
                program, &BuildArguments { device_count, devices, options, callback, user_data },
                count, headers, names
            );
        clLinkProgram(
            context: cl_context, device_count: cl_uint, devices: *const cl_device_id,
            options: *const c_char, count: cl_uint, inputs: *const cl_program,
            callback: Callback, user_data: *mut c_void, status: *mut cl_int
        ) -> cl_program,
            varying (inputs, callback, user_data, status) => links::link(
                context, &BuildArguments { device_count, devices, options, callback, user_data }, count
            );
        clGetProgramInfo(
            program: cl_program, name: cl_program_info,
            size: usize, value: *mut c_void, size_ret: *mut usize
        ) -> cl_int,
            varying program => queries::program_info(name, Reply::new(size, value, size_ret));
        clGetProgramBuildInfo(
            program: cl_program, device: cl_device_id, name: cl_program_build_info,
            size: usize, value: *mut c_void, size_ret: *mut usize
        ) -> cl_int,
            varying program => queries::build_info(device, name, Reply::new(size, value, size_ret));

        clCreateKernel(program: cl_program, name: *const c_char, status: *mut cl_int) -> cl_kernel,
            varying program => kernels::create(name);
        clCreateKernelsInProgram(
            program: cl_program, room: cl_uint, made: *mut cl_kernel, count_ret: *mut cl_uint
        ) -> cl_int,
            varying (program, count_ret) => kernels::create_all(room, made);
        clCloneKernel(kernel: cl_kernel, status: *mut cl_int) -> cl_kernel,
            varying () => kernels::clone(kernel);
        clRetainKernel(kernel: cl_kernel) -> cl_int,
            varying () => kernels::retain(kernel);
        clReleaseKernel(kernel: cl_kernel) -> cl_int,
            varying () => kernels::release(kernel);
        clGetKernelInfo(
            kernel: cl_kernel, name: cl_kernel_info,
            size: usize, value: *mut c_void, size_ret: *mut usize
        ) -> cl_int,
            varying () => kernels::info(kernel, name, Reply::new(size, value, size_ret));
        clGetKernelArgInfo(
            kernel: cl_kernel, index: cl_uint, name: cl_kernel_arg_info,
            size: usize, value: *mut c_void, size_ret: *mut usize
        ) -> cl_int,
            varying () => kernels::argument_info(
                kernel, index, name, Reply::new(size, value, size_ret)
            );
        clGetKernelWorkGroupInfo(
            kernel: cl_kernel, device: cl_device_id, name: cl_kernel_work_group_info,
            size: usize, value: *mut c_void, size_ret: *mut usize
        ) -> cl_int,
            varying (size, value, size_ret) => kernels::work_group_info(kernel, device, name);

        clEnqueueNDRangeKernel(
            queue: cl_command_queue, kernel: cl_kernel, dimensions: cl_uint,
            offset: *const usize, global: *const usize, local: *const usize,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying event => launches::enqueue(kernel, dimensions, [offset, global, local]);
        clEnqueueTask(
            queue: cl_command_queue, kernel: cl_kernel,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying event => launches::enqueue_task(kernel);
        clFinish(queue: cl_command_queue) -> cl_int,
            varying () => launches::wait();
        clWaitForEvents(count: cl_uint, events: *const cl_event) -> cl_int,
            varying () => launches::wait();
        clEnqueueReadBuffer(
            queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool,
            offset: usize, size: usize, data: *mut c_void,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying () => launches::wait();
        clEnqueueReadImage(
            queue: cl_command_queue, image: cl_mem, blocking: cl_bool,
            origin: *const usize, region: *const usize, row_pitch: usize, slice_pitch: usize,
            data: *mut c_void, waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying () => launches::wait();
        clEnqueueMapBuffer(
            queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool, flags: cl_map_flags,
            offset: usize, size: usize,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event, status: *mut cl_int
        ) -> *mut c_void,
            varying () => launches::wait();
        clEnqueueReadBufferRect(
            queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool,
            origin: *const usize, host_origin: *const usize, region: *const usize,
            row_pitch: usize, slice_pitch: usize, host_row_pitch: usize, host_slice_pitch: usize,
            data: *mut c_void, waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying () => launches::wait();
        clEnqueueMapImage(
            queue: cl_command_queue, image: cl_mem, blocking: cl_bool, flags: cl_map_flags,
            origin: *const usize, region: *const usize, row_pitch: *mut usize, slice_pitch: *mut usize,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event, status: *mut cl_int
        ) -> *mut c_void,
            varying () => launches::wait();
        clEnqueueSVMMap(
            queue: cl_command_queue, blocking: cl_bool, flags: cl_map_flags,
            data: *mut c_void, size: usize,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying () => launches::wait();
    }

    only_by_address {
        clCreateProgramWithILKHR(
            context: cl_context, module: *const c_void, length: usize, status: *mut cl_int
        ) -> cl_program,
            varying () => programs::create_with_il(context, module, length);

        clGetDeviceGlobalVariablePointerINTEL(
            device: cl_device_id, program: cl_program, name: *const c_char,
            size_ret: *mut usize, pointer_ret: *mut *mut c_void
        ) -> cl_int,
            varying program => programs::where_the_code_is();
        clGetDeviceFunctionPointerINTEL(
            device: cl_device_id, program: cl_program, name: *const c_char,
            pointer_ret: *mut cl_ulong
        ) -> cl_int,
            varying program => programs::where_the_code_is();
        clEnqueueReadGlobalVariableINTEL(
            queue: cl_command_queue, program: cl_program, name: *const c_char, blocking: cl_bool,
            size: usize, offset: usize, data: *mut c_void,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying program => programs::where_the_code_is();
        clEnqueueWriteGlobalVariableINTEL(
            queue: cl_command_queue, program: cl_program, name: *const c_char, blocking: cl_bool,
            size: usize, offset: usize, data: *const c_void,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying program => programs::where_the_code_is();
        clEnqueueReadHostPipeINTEL(
            queue: cl_command_queue, program: cl_program, name: *const c_char, blocking: cl_bool,
            data: *mut c_void, size: usize,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying program => programs::where_the_code_is();
        clEnqueueWriteHostPipeINTEL(
            queue: cl_command_queue, program: cl_program, name: *const c_char, blocking: cl_bool,
            data: *const c_void, size: usize,
            waits: cl_uint, wait_list: *const cl_event, event: *mut cl_event
        ) -> cl_int,
            varying program => programs::where_the_code_is();
    }
}
