/* An application with a cache of its own: own_cache SOURCE FILE
 *
 * It loads the binary in FILE if there is one. Otherwise it builds SOURCE, and saves the binary there.
 */
#include "common.h"

int main(int argc, char **argv) {
    static unsigned char buffer[1 << 22];
    const unsigned char *binary = buffer;
    CHECK(argc != 3);
    Gear gear = gear_for(first_device());
    FILE *saved = fopen(argv[2], "rb");
    size_t size = saved ? fread(buffer, 1, sizeof buffer, saved) : 0;

    cl_int status;
    cl_program program =
        saved ? clCreateProgramWithBinary(gear.context, 1, &gear.device, &size, &binary, NULL, &status)
              : clCreateProgramWithSource(gear.context, 1, (const char **)&argv[1], NULL, &status);
    CHECK(status);
    CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    if (saved) return 0;

    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    CHECK(size > sizeof buffer);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    saved = fopen(argv[2], "wb");
    CHECK(!saved || fwrite(buffer, 1, size, saved) != size || fclose(saved));
    return 0;
}
