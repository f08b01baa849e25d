// Has no #include: the application gives pixel.h as the first of two sources.

// Compresses highlights, then applies the sRGB curve.
kernel void tone_map(global float4 *out, global const float4 *in, int width, int height,
                     float stops) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    const float4 colour = pixel(in, width, height, x, y) * exp2(stops);
    const float3 linear = colour.xyz / (1 + luminance(colour));
    const float3 curved = 1.055f * powr(linear, (float3)(1 / 2.4f)) - 0.055f;
    out[y * width + x] = (float4)(select(curved, 12.92f * linear, linear < 0.0031308f), 1);
}
