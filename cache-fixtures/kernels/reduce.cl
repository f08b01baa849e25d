// Reduces `count` values to one for each work-group, whose size is a power of two up to 256.

#define REDUCTION(name, neutral, combine)                                            \
    kernel void name(global float *partial, global const float *values, int count) { \
        local float shared[256];                                                     \
        const int me = get_local_id(0);                                              \
        float mine = neutral;                                                        \
        for (int i = get_global_id(0); i < count; i += get_global_size(0))           \
            mine = combine(mine, values[i]);                                         \
        shared[me] = mine;                                                           \
        for (int span = get_local_size(0) / 2; span > 0; span /= 2) {                \
            barrier(CLK_LOCAL_MEM_FENCE);                                            \
            if (me < span) shared[me] = combine(shared[me], shared[me + span]);      \
        }                                                                            \
        if (me == 0) partial[get_group_id(0)] = shared[0];                           \
    }

#define ADD(a, b) ((a) + (b))

REDUCTION(sum, 0.0f, ADD)
REDUCTION(maximum, -INFINITY, fmax)
