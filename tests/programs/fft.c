/* fft [N]: clFFT's transform of N complex numbers.
 *
 *     cc -O2 fft.c -lclFFT -lOpenCL
 */
#include "common.h"
#include <clFFT.h>

int main(int argc, char **argv) {
    size_t n = argc > 1 ? strtoul(argv[1], NULL, 10) : 256, size = 2 * n * sizeof(float);
    float *data = calloc(1, size), sum = 0;
    for (size_t i = 0; i < n; i++) sum += data[2 * i] = i % 7;
    cl_device_id device = first_device();

    Gear gear = gear_for(device);
    cl_mem buffer = buffer_of(gear.context, data, size);
    clfftSetupData setup;
    clfftPlanHandle plan;
    CHECK(clfftInitSetupData(&setup));
    CHECK(clfftSetup(&setup));
    CHECK(clfftCreateDefaultPlan(&plan, gear.context, CLFFT_1D, &n));
    CHECK(clfftBakePlan(plan, 1, &gear.queue, NULL, NULL));
    CHECK(clfftEnqueueTransform(plan, CLFFT_FORWARD, 1, &gear.queue, 0, NULL, NULL, &buffer, NULL,
                                NULL));
    CHECK(clEnqueueReadBuffer(gear.queue, buffer, CL_TRUE, 0, size, data, 0, NULL, NULL));
    print_result(device, data, size);

    CHECK(clfftDestroyPlan(&plan));
    CHECK(clfftTeardown());
    /* The first coefficient is the sum of the input. */
    return data[0] < sum * 0.999 || data[0] > sum * 1.001;
}
