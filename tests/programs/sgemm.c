/* sgemm [N]: CLBlast's product of two N x N matrices.
 *
 *     cc -O2 sgemm.c -lclblast -lOpenCL
 */
#include "common.h"
#include <clblast_c.h>

int main(int argc, char **argv) {
    size_t n = argc > 1 ? strtoul(argv[1], NULL, 10) : 64, size = n * n * sizeof(float);
    float *a = malloc(size), *b = malloc(size), *c = calloc(1, size);
    /* Small whole numbers keep every sum exact. */
    for (size_t i = 0; i < n * n; i++) a[i] = i % 7, b[i] = i % 5;
    cl_device_id device = first_device();

    Gear gear = gear_for(device);
    cl_mem on_a = buffer_of(gear.context, a, size), on_b = buffer_of(gear.context, b, size);
    cl_mem on_c = buffer_of(gear.context, c, size);
    CHECK(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, n, n, n, 1,
                       on_a, 0, n, on_b, 0, n, 0, on_c, 0, n, &gear.queue, NULL));
    CHECK(clEnqueueReadBuffer(gear.queue, on_c, CL_TRUE, 0, size, c, 0, NULL, NULL));
    print_result(device, c, size);

    float last = 0;
    for (size_t k = 0; k < n; k++) last += a[(n - 1) * n + k] * b[k * n + n - 1];
    return c[n * n - 1] != last;
}
