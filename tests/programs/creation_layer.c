/* A layer that prints a line for each program that is created. */
#include "common.h"
#include <CL/cl_layer.h>

static cl_icd_dispatch below, own;

static cl_program from_source(cl_context context, cl_uint count, const char **strings,
                              const size_t *lengths, cl_int *status) {
    fputs("created from source\n", stderr);
    return below.clCreateProgramWithSource(context, count, strings, lengths, status);
}

static cl_program from_binary(cl_context context, cl_uint count, const cl_device_id *devices, const size_t *lengths,
                              const unsigned char **binaries, cl_int *statuses, cl_int *status) {
    fputs("created from a binary\n", stderr);
    return below.clCreateProgramWithBinary(context, count, devices, lengths, binaries, statuses, status);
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
    own.clCreateProgramWithSource = from_source;
    own.clCreateProgramWithBinary = from_binary;
    *slots_ret = sizeof own / sizeof(void *);
    *table_ret = &own;
    return CL_SUCCESS;
}
