#include "pixel.h"

// The Sobel gradient of the luminance, as magnitude and direction.
kernel void sobel(global float2 *out, global const float4 *in, int width, int height) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    float2 gradient = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) {
            const float weight = dx == 0 || dy == 0 ? 2 : 1;
            gradient += weight * (float2)(dx, dy) * luminance(pixel(in, width, height, x + dx, y + dy));
        }
    out[y * width + x] = (float2)(length(gradient), atan2(gradient.y, gradient.x));
}
