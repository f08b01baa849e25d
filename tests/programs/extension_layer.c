/* A layer that, below clstash's, stands for a driver with an extension that clstash doesn't know,
 * and that gives core functions by address too. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>

static cl_icd_dispatch below, own;

/* How many kernels the program has, or the driver's error. */
static cl_int count_kernels(cl_program program) {
    cl_uint count;
    cl_int status = below.clCreateKernelsInProgram(program, 0, NULL, &count);
    return status ? status : (cl_int)count;
}

static void *fetch(cl_platform_id platform, const char *name) {
    if (!strcmp(name, "clCountKernelsTEST")) return count_kernels;
#define GIVE(function) if (!strcmp(name, #function)) return below.function
    GIVE(clBuildProgram);
    GIVE(clCompileProgram);
    GIVE(clCreateKernel);
    GIVE(clCreateProgramWithSource);
    GIVE(clGetProgramInfo);
    GIVE(clLinkProgram);
    GIVE(clReleaseProgram);
    return below.clGetExtensionFunctionAddressForPlatform(platform, name);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (size_ret) *size_ret = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_ret,
                   const cl_icd_dispatch **table_ret) {
    own = below = *target;
    own.clGetExtensionFunctionAddressForPlatform = fetch;
    *slots_ret = sizeof own / sizeof(void *);
    *table_ret = &own;
    return CL_SUCCESS;
}
