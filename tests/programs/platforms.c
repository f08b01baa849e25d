/* Prints the platforms' names, in order. */
#include "common.h"

int main(void) {
    cl_platform_id platforms[16];
    cl_uint count;
    char name[256];
    CHECK(clGetPlatformIDs(COUNT(platforms), platforms, &count));
    for (cl_uint i = 0; i < count; i++) {
        CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        puts(name);
    }
    return 0;
}
