/* reopen LOADER...: opens each loader in turn, builds and runs a program of its own through it,
 * prints "value N" where N counts from 1, and closes the loader again. */
#include "common.h"
#include <dlfcn.h>

#define CALL(name, ...) ((__typeof__(name) *)dlsym(loader, #name))(__VA_ARGS__)

static int build_and_run(void *loader, int number) {
    const char *source = "kernel void k(global int *out) { out[0] = N; }";
    char options[32];
    cl_platform_id platform;
    cl_device_id device;
    cl_int status, value = 0;
    size_t one = 1;
    snprintf(options, sizeof options, "-DN=%d", number);

    CHECK(CALL(clGetPlatformIDs, 1, &platform, NULL));
    CHECK(CALL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = CALL(clCreateContext, NULL, 1, &device, NULL, NULL, &status);
    cl_command_queue queue = CALL(clCreateCommandQueue, context, device, 0, &status);
    cl_mem out = CALL(clCreateBuffer, context, 0, sizeof value, NULL, &status);
    cl_program program = CALL(clCreateProgramWithSource, context, 1, &source, NULL, &status);
    CHECK(CALL(clBuildProgram, program, 0, NULL, options, NULL, NULL));
    cl_kernel kernel = CALL(clCreateKernel, program, "k", &status);
    CHECK(CALL(clSetKernelArg, kernel, 0, sizeof out, &out));
    CHECK(CALL(clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
    CHECK(CALL(clEnqueueReadBuffer, queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    CHECK(CALL(clReleaseKernel, kernel));
    CHECK(CALL(clReleaseProgram, program));
    return value;
}

int main(int argc, char **argv) {
    /* Were a loader linked in, closing it would show nothing. */
    CHECK(dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL);
    for (int i = 1; i < argc; i++) {
        void *loader = dlopen(argv[i], RTLD_NOW);
        CHECK(!loader);
        printf("value %d\n", build_and_run(loader, i));
        CHECK(dlclose(loader));
    }
    return 0;
}
