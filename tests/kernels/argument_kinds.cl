// One kernel for each kind of argument and feature whose machine code might differ from a source
// build's. Each writes one float for each of 64 work-items.

#define ME (get_global_id(0) - get_global_offset(0))

typedef struct { char tag; float scale; int4 steps; } Settings;

constant float TABLE[4] = {1.5f, 2.5f, 3.5f, 4.5f};
constant sampler_t NEAREST = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

float helper(float x) { return sin(x) * exp(x / 64) / (1 + x); }

kernel void scalars(global float *out, char c, long l, float4 v) {
    out[ME] = c + l + v.w * helper(ME);
}

kernel void constants(global float *out, constant float *values) {
    out[ME] = values[ME] * TABLE[ME % 4];
}

kernel void structure(global float *out, Settings settings) {
    out[ME] = settings.tag + settings.scale * ME + settings.steps.z;
}

kernel void locals(global float *out, local float *given, local float4 *wide) {
    local float own[128];
    const size_t me = get_local_id(0);
    own[me] = me, given[me] = 100 * me, wide[me] = 10000 * me;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ME] = own[63 - me] + given[(me + 1) % 64] + wide[(me + 2) % 64].y;
}

kernel void images(global float *out, read_only image2d_t image, sampler_t linear) {
    out[ME] = read_imagef(image, NEAREST, (int2)(ME, 0)).x + read_imagef(image, linear, (float2)(ME / 4.0f, 0.5f)).y;
}

kernel __attribute__((reqd_work_group_size(64, 1, 1))) void offsets(global float *out) {
    out[ME] = get_global_id(0) + 1000 * get_global_offset(0) + get_work_dim() + get_num_groups(0);
}

kernel void prints(global float *out) {
    if (ME == 3) printf("printed %d %.2f %s\n", (int)ME, helper(2), "text");
    out[ME] = ME;
}

// Needs more registers than -cl-nv-maxrregcount allows, so its work-group size shows the limit.
kernel void hungry(global float *out, constant float *values) {
    float state[96];
    #pragma unroll
    for (int i = 0; i < 96; i++) state[i] = values[i % 64] + ME;
    for (int round = 0; round < values[5]; round++) {
        #pragma unroll
        for (int i = 0; i < 96; i++) state[i] = fma(state[(i + 7) % 96], 0.25f, state[i] / 2);
    }
    float sum = 0;
    #pragma unroll
    for (int i = 0; i < 96; i++) sum += state[i];
    out[ME] = sum;
}
