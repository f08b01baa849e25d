/* builds [FILE OPTIONS]...: builds each file, and prints the status.
 *
 * Before each build it seeks the path "/building/FILE", to mark the place in a trace of its calls.
 */
#include "common.h"

int main(int argc, char **argv) {
    static char source[1 << 20];
    cl_int status;
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    for (int i = 1; i + 1 < argc; i += 2) {
        FILE *file = fopen(argv[i], "rb");
        CHECK(!file);
        size_t size = fread(source, 1, sizeof source, file);
        CHECK(!feof(file));
        fclose(file);
        const char *text = source;
        cl_program program = clCreateProgramWithSource(context, 1, &text, &size, &status);
        CHECK(status);

        char mark[4096];
        snprintf(mark, sizeof mark, "/building/%s", argv[i]);
        access(mark, F_OK);
        printf("build %d\n", clBuildProgram(program, 0, NULL, argv[i + 1], NULL, NULL));
        access("/building/", F_OK);
        CHECK(clReleaseProgram(program));
    }
    return 0;
}
