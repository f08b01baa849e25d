// C = alpha * A * B for row-major matrices, one TILE x TILE block of C to a work-group.
//
// -D TILE  the block's side
// -D WORK  how many of its rows each work-item computes; divides TILE

#define ROWS (TILE / WORK)

// A is m x k, and B is k x n. Launch with a local size of TILE x ROWS.
kernel __attribute__((reqd_work_group_size(TILE, ROWS, 1)))
void gemm(global float *c, global const float *a, global const float *b,
          int m, int n, int k, float alpha) {
    local float a_tile[TILE][TILE];
    local float b_tile[TILE][TILE];
    const int x = get_local_id(0), y = get_local_id(1);
    const int column = get_group_id(0) * TILE + x, top = get_group_id(1) * TILE;

    float sums[WORK] = {0};
    for (int step = 0; step < k; step += TILE) {
        for (int w = 0; w < WORK; w++) {
            const int r = y + w * ROWS;
            a_tile[r][x] = top + r < m && step + x < k ? a[(top + r) * k + step + x] : 0;
            b_tile[r][x] = step + r < k && column < n ? b[(step + r) * n + column] : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < TILE; i++)
            for (int w = 0; w < WORK; w++)
                sums[w] = fma(a_tile[y + w * ROWS][i], b_tile[i][x], sums[w]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int w = 0; w < WORK; w++) {
        const int row = top + y + w * ROWS;
        if (row < m && column < n) c[row * n + column] = alpha * sums[w];
    }
}
