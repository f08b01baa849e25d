/* What the test programs share. CLSTASH_TEST_DEVICE=gpu or cpu chooses the kind of device. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_DEVICES 4
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Exits with 1 unless an OpenCL status is success. */
#define CHECK(status) check_at((status), __FILE__, __LINE__)
static inline void check_at(int status, const char *file, int line) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s:%d: OpenCL error %d\n", file, line, status);
        exit(1);
    }
}

/* The devices of the first platform that has any of the chosen kind. */
static inline cl_uint find_devices(cl_device_id devices[MAX_DEVICES]) {
    const char *kind = getenv("CLSTASH_TEST_DEVICE");
    cl_device_type type = CL_DEVICE_TYPE_ALL;
    if (kind && !strcmp(kind, "gpu")) type = CL_DEVICE_TYPE_GPU;
    if (kind && !strcmp(kind, "cpu")) type = CL_DEVICE_TYPE_CPU;
    cl_platform_id platforms[16];
    cl_uint platform_count = 0, count = 0;
    CHECK(clGetPlatformIDs(COUNT(platforms), platforms, &platform_count));
    for (cl_uint i = 0; i < platform_count && i < COUNT(platforms); i++)
        if (clGetDeviceIDs(platforms[i], type, MAX_DEVICES, devices, &count) == CL_SUCCESS && count)
            return count < MAX_DEVICES ? count : MAX_DEVICES;
    CHECK(CL_DEVICE_NOT_FOUND);
    return 0;
}

static inline cl_device_id first_device(void) {
    cl_device_id devices[MAX_DEVICES];
    find_devices(devices);
    return devices[0];
}

/* The function `name` of the device's platform, or NULL. */
static inline void *fetch(cl_device_id device, const char *name) {
    cl_platform_id platform;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    return clGetExtensionFunctionAddressForPlatform(platform, name);
}

typedef struct {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
} Gear;

/* A context and a queue for one device. */
static inline Gear gear_for(cl_device_id device) {
    cl_int status;
    Gear gear = {device, clCreateContext(NULL, 1, &device, NULL, NULL, &status), NULL};
    CHECK(status);
    gear.queue = clCreateCommandQueue(gear.context, device, 0, &status);
    CHECK(status);
    return gear;
}

static inline cl_mem buffer_of(cl_context context, void *contents, size_t size) {
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, contents, &status);
    CHECK(status);
    return buffer;
}

static inline double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Prints "device NAME" and "checksum HEX", each on a line. */
static inline void print_result(cl_device_id device, const void *bytes, size_t size) {
    char name[1024];
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    uint64_t hash = 0xcbf29ce484222325u;
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3u;
    printf("device %s\nchecksum %016llx\n", name, (unsigned long long)hash);
}
