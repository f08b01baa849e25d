#include "pixel.h"

#define RADIUS 3

// Smooths an image but keeps its edges: a neighbour counts less the more its colour differs.
kernel void bilateral(global float4 *out, global const float4 *in, int width, int height,
                      float sigma) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    const float4 centre = pixel(in, width, height, x, y);
    float4 sum = 0;
    float total = 0;
    for (int dy = -RADIUS; dy <= RADIUS; dy++)
        for (int dx = -RADIUS; dx <= RADIUS; dx++) {
            const float4 other = pixel(in, width, height, x + dx, y + dy);
            const float difference = distance(other.xyz, centre.xyz) / sigma;
            const float weight = exp(-(dx * dx + dy * dy) / 8.0f - difference * difference / 2);
            sum += weight * other;
            total += weight;
        }
    out[y * width + x] = sum / total;
}
