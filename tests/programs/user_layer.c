/* A layer of the user's own, which says that it was loaded and changes nothing. */
#include "common.h"
#include <CL/cl_layer.h>

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version)) return CL_INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (size_ret) *size_ret = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_ret,
                   const cl_icd_dispatch **table_ret) {
    fprintf(stderr, "the user's layer is loaded\n");
    *slots_ret = slots;
    *table_ret = target;
    return CL_SUCCESS;
}
