/* server KERNEL LOCAL SOURCE...
 *
 * Builds the joined sources with null options, launches KERNEL as one group of LOCAL, and prints
 * "value N". Then it serves until its input ends, releases the program, and prints all that could
 * show it another process: "signals N children N files N", the last being those it has gained.
 *
 * With SIZES=N in the environment it first launches N global sizes with no local size, and with
 * GROUPS=N as many work-group sizes. It waits for each.
 */
#include "common.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

static volatile sig_atomic_t signals;

/* The driver's own children, such as its linker, end before the call that started them. */
static void count_signal(int number) { signals += number == SIGCHLD; }

static int open_files(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void launch_and_wait(Gear gear, cl_kernel kernel, size_t global, const size_t *local) {
    CHECK(clEnqueueNDRangeKernel(gear.queue, kernel, 1, NULL, &global, local, 0, NULL, NULL));
    CHECK(clFinish(gear.queue));
}

static size_t count_in(const char *variable) { return atoi(getenv(variable) ?: "0"); }

int main(int argc, char **argv) {
    cl_int status, value = 0;
    Gear gear = gear_for(first_device());
    int files = open_files();
    signal(SIGCHLD, count_signal);

    const char **sources = (const char **)argv + 3;
    cl_program program = clCreateProgramWithSource(gear.context, argc - 3, sources, NULL, &status);
    CHECK(status);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    int signals_in_build = signals;
    cl_kernel kernel = clCreateKernel(program, argv[1], &status);
    CHECK(status);
    cl_mem out = buffer_of(gear.context, &value, sizeof value);
    CHECK(clSetKernelArg(kernel, 0, sizeof out, &out));
    for (size_t i = 1; i <= count_in("SIZES"); i++) launch_and_wait(gear, kernel, 4096 * (16 + i), NULL);
    for (size_t i = 1; i <= count_in("GROUPS"); i++) launch_and_wait(gear, kernel, i, &i);
    size_t local = atoi(argv[2]);
    CHECK(clEnqueueNDRangeKernel(gear.queue, kernel, 1, NULL, &local, &local, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(gear.queue, out, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    signals = signals_in_build;
    printf("value %d\n", value);
    fflush(stdout);

    while (getchar() != EOF) {}
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseProgram(program));
    int children = waitpid(-1, NULL, WNOHANG | __WALL) >= 0;
    printf("signals %d children %d files %d\n", signals, children, open_files() - files);
    return 0;
}
