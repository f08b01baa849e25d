// What the imaging kernels share. An image is width x height linear RGBA pixels, row by row.
#ifndef PIXEL_H
#define PIXEL_H

// The pixel at (x, y), or the nearest one inside the image.
static float4 pixel(global const float4 *image, int width, int height, int x, int y) {
    return image[clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)];
}

static float luminance(float4 colour) {
    return dot(colour.xyz, (float3)(0.2126f, 0.7152f, 0.0722f));
}

#endif
