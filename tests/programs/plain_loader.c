/* Stands in for the CUDA toolkit's libOpenCL.so.1: it takes no layers, and it finds its driver
 * through OCL_ICD_FILENAMES. It has only the calls that `platforms.c` makes. */
#include "common.h"
#include <CL/cl_icd.h>
#include <dlfcn.h>

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    char *names = strdup(getenv("OCL_ICD_FILENAMES"));
    *count = 0;
    for (char *name = strtok(names, ":"); name && *count < room; name = strtok(NULL, ":")) {
        void *(*find)(const char *) = dlsym(dlopen(name, RTLD_NOW), "clGetExtensionFunctionAddress");
        clIcdGetPlatformIDsKHR_fn list = find("clIcdGetPlatformIDsKHR");
        CHECK(list(1, &platforms[(*count)++], NULL));
    }
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id id, cl_platform_info name, size_t size, void *value, size_t *ret) {
    return (*(cl_icd_dispatch **)id)->clGetPlatformInfo(id, name, size, value, ret);
}
