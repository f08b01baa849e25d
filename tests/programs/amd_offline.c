/* A driver that is AMD's own, but lists one of its offline devices: the one that OFFLINE_DEVICE names.
 * Such a device compiles and loads programs, and makes their kernels, with no GPU. It has no queues
 * or memory, so here those are stand-ins, and a launch does nothing. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static cl_icd_dispatch amd;

/* An offline device has no text for these two, and crashes when asked. */
static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret) {
    if (name == CL_DEVICE_PROFILE || name == CL_DEVICE_BUILT_IN_KERNELS) name = CL_DEVICE_VENDOR;
    return amd.clGetDeviceInfo(device, name, size, value, size_ret);
}

static cl_int device_ids(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
    cl_context_properties offline[] = {
        CL_CONTEXT_PLATFORM, (cl_context_properties)platform, CL_CONTEXT_OFFLINE_DEVICES_AMD, 1, 0};
    cl_context context = amd.clCreateContextFromType(offline, type, NULL, NULL, NULL);
    cl_device_id all[256];
    size_t size = 0;
    amd.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof all, all, &size);
    for (size_t i = 0; i < size / sizeof all[0]; i++) {
        char name[128] = "";
        device_info(all[i], CL_DEVICE_NAME, sizeof name, name, NULL);
        if (strcmp(name, getenv("OFFLINE_DEVICE"))) continue;
        if (room) ids[0] = all[i];
        if (count) *count = 1;
        return CL_SUCCESS;
    }
    return CL_DEVICE_NOT_FOUND;
}

/* All that a loader needs of a handle. */
static struct {
    cl_icd_dispatch *table;
} stand_in;

static cl_int succeed(void) { return CL_SUCCESS; }

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_bitfield properties, cl_int *status) {
    if (status) *status = CL_SUCCESS;
    return (cl_command_queue)&stand_in;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *contents, cl_int *status) {
    if (status) *status = CL_SUCCESS;
    return (cl_mem)&stand_in;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *list, cl_event *event) {
    if (event) *event = (cl_event)&stand_in;
    return CL_SUCCESS;
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                          void *data, cl_uint waits, const cl_event *list, cl_event *event) {
    if (event) *event = (cl_event)&stand_in;
    return CL_SUCCESS;
}

static void stand_in_for_a_gpu(cl_icd_dispatch *table) {
    stand_in.table = table;
    table->clGetDeviceInfo = device_info;
    table->clGetDeviceIDs = device_ids;
    table->clCreateCommandQueue = create_queue;
    table->clCreateBuffer = create_buffer;
    table->clSetKernelArg = (void *)succeed;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueReadBuffer = read_buffer;
    table->clFinish = (void *)succeed;
    table->clReleaseEvent = (void *)succeed;
    table->clReleaseMemObject = (void *)succeed;
    table->clReleaseCommandQueue = (void *)succeed;
}

/* The loader's first call. Every object of the driver shares the table that is changed here. */
void *clGetExtensionFunctionAddress(const char *name) {
    void *(*address_of)(const char *) = dlsym(dlopen("libamdocl64.so", RTLD_NOW), __func__);
    if (!amd.clGetDeviceInfo) {
        cl_icd_dispatch **platform;
        clIcdGetPlatformIDsKHR_fn platform_ids = address_of("clIcdGetPlatformIDsKHR");
        platform_ids(1, (cl_platform_id *)&platform, NULL);
        amd = **platform;
        stand_in_for_a_gpu(*platform);
    }
    return address_of(name);
}
