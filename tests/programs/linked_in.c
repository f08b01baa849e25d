/* A library in the shape of LightGBM's: it has a loader linked in, which takes no layers and whose
 * functions are exported, and it calls those itself. */
#include "plain_loader.c"

#define TABLE(object) (*(cl_icd_dispatch **)(object))

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void(CL_CALLBACK *done)(cl_program, void *), void *data) {
    return TABLE(program)->clBuildProgram(program, count, devices, options, done, data);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *sizes, cl_int *status) {
    return TABLE(context)->clCreateProgramWithSource(context, count, texts, sizes, status);
}

/* Builds one program, on the first platform. */
int train(void) {
    cl_platform_id platforms[16];
    cl_uint count;
    cl_device_id device;
    const char *source = "kernel void k(global int *out) { out[0] = 7; }";
    CHECK(clGetPlatformIDs(COUNT(platforms), platforms, &count));
    CHECK(TABLE(platforms[0])->clGetDeviceIDs(platforms[0], CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = TABLE(device)->clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    return 0;
}
