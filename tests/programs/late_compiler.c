/* A layer that says when kernels are made and when a binary is taken, as a driver that compiles at
 * clCreateKernel would care to know. */
#include "common.h"
#include <CL/cl_layer.h>

static cl_icd_dispatch own;
static const cl_icd_dispatch *below;

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status) {
    fprintf(stderr, "kernel\n");
    return below->clCreateKernel(program, name, status);
}

static cl_int create_kernels(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count) {
    if (kernels) fprintf(stderr, "kernel\n");
    return below->clCreateKernelsInProgram(program, room, kernels, count);
}

static cl_int program_info(cl_program program, cl_program_info name, size_t size, void *value,
                           size_t *size_ret) {
    if (name == CL_PROGRAM_BINARY_SIZES || name == CL_PROGRAM_BINARIES) fprintf(stderr, "binary\n");
    return below->clGetProgramInfo(program, name, size, value, size_ret);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    if (name != CL_LAYER_API_VERSION || size != sizeof(cl_layer_api_version)) return CL_INVALID_VALUE;
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (size_ret) *size_ret = size;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_ret,
                   const cl_icd_dispatch **table_ret) {
    (void)slots;
    below = target;
    own.clCreateKernel = create_kernel;
    own.clCreateKernelsInProgram = create_kernels;
    own.clGetProgramInfo = program_info;
    *slots_ret = sizeof own / sizeof(void *);
    *table_ret = &own;
    return CL_SUCCESS;
}
